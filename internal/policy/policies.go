package policy

import (
	"cmp"
	"fmt"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// WorkspaceOf returns the path or the logical cluster name that a policy is for.
func WorkspaceOf(policy *workload.WorkspacePolicy) string {
	return cmp.Or(policy.Spec.Workspace, policy.Name)
}

// InForce returns the policy that applies to each logical cluster. Of several, that is the oldest.
func (p Paths) InForce(policies []workload.WorkspacePolicy) map[string]*workload.WorkspacePolicy {
	inForce := map[string]*workload.WorkspacePolicy{}
	for i := range policies {
		policy := &policies[i]
		cluster := p.Cluster(WorkspaceOf(policy))
		if known := inForce[cluster]; known == nil || compareAge(&policy.ObjectMeta, &known.ObjectMeta) < 0 {
			inForce[cluster] = policy
		}
	}
	delete(inForce, "")
	return inForce
}

// PolicyProblems says, by name, why each policy does not do what it seems to. It has "" for one that does.
func (p Paths) PolicyProblems(policies []workload.WorkspacePolicy) map[string]string {
	problems, inForce := map[string]string{}, p.InForce(policies)
	for i := range policies {
		policy := &policies[i]
		workspace := WorkspaceOf(policy)
		problem, applied := p.Problem(workspace), inForce[p.Cluster(workspace)]
		switch {
		case workspace == workload.AllWorkspaces:
			problem = "A policy is for one workspace. Set spec.workspace to its path."
		case p.IsAmbiguous(workspace) && policy.Spec.Workspace == "":
			problem = "The policy's name is taken for the logical cluster of a home workspace. Set spec.workspace to a path, such as root:" + policy.Name + " or user:NAME."
		case problem != "" && policy.Spec.Workspace == "":
			problem = fmt.Sprintf("The policy applies to no workspace, since its name is no logical cluster's. Set spec.workspace to a path, such as root:%s.", policy.Name)
		case problem == "" && applied != policy:
			problem = fmt.Sprintf("The older WorkspacePolicy %s is for the same workspace, and applies instead. Merge the two.", applied.Name)
		}
		problems[policy.Name] = problem
	}
	return problems
}

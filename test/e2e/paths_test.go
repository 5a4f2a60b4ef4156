package e2e

import (
	"fmt"
	"strings"
	"testing"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

const queueInGit = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: from-git
  annotations: {workload.kcp.io/granted-workspaces: %q}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu, nominalQuota: 1}]}]}]
`

// The hub may read the Workspaces in root, as everyone may, and not those below a team's.
func namesWorkspacesByPath(t *testing.T, team *harness.Tenant) {
	compute := team.Compute
	child, err := team.Workspace.CreateWorkspace(t.Context(), "child")
	harness.Must(t, err)
	manifest := fmt.Sprintf(queueInGit, child.Path)
	compute.Apply(t, manifest)
	queue := &kueue.ClusterQueue{ObjectMeta: named("from-git")}
	waitUntilSays(t, compute.Session, queue, "Open=False", child.Path+" is not resolved", "paths resolve")
	requirePluginSays(t, compute.Plugin(t, "paths", "resolve"), child.Path+" is the logical cluster "+child.Cluster)

	t.Log("The grant survives kubectl replace")
	harness.Must(t, compute.TryKubectl(t, manifest, "replace", "--filename=-").Err)
	nested := compute.Onboard(t, child, "")
	job := harness.Job("job")
	nested.Create(t, harness.LocalQueue("default", queue.Name), job)
	nested.WaitForCondition(t, job, "Complete")

	t.Log("The hub resolves a policy's path itself, and reports one that is named after a team")
	compute.Kubectl(t, "delete", "workspacepaths", "--all")
	strict := &workload.WorkspacePolicy{ObjectMeta: named("strict"), Spec: workload.WorkspacePolicySpec{Workspace: team.Workspace.Path, PodSecurity: workload.PodSecurityRestricted}}
	misnamed := &workload.WorkspacePolicy{ObjectMeta: named("team-a")}
	compute.Create(t, strict, misnamed)
	compute.WaitFor(t, misnamed, "show its problem", func() bool {
		return strings.Contains(misnamed.Annotations[workload.ProblemAnnotation], "such as root:team-a")
	})
	harness.Eventually(t, "the policy to apply", func() error {
		tried := team.TryKubectl(t, "", "create", "job", "tried", "--image=busybox", "--dry-run=server")
		if !strings.Contains(tried.Stderr, `violates PodSecurity "restricted`) {
			return fmt.Errorf("kubectl says: %s%s", tried.Stdout, tried.Stderr)
		}
		return nil
	})
	compute.Delete(t, strict)

	t.Log("A new workspace at the path inherits nothing, until the provider says so")
	compute.Plugin(t, "paths", "resolve", child.Path)
	gone := &tenancyv1alpha1.Workspace{ObjectMeta: named("child")}
	team.Delete(t, gone)
	team.WaitUntilGone(t, gone)
	child, err = team.Workspace.CreateWorkspace(t.Context(), "child")
	harness.Must(t, err)
	heir, job := compute.Onboard(t, child, ""), harness.Job("job")
	heir.Create(t, harness.LocalQueue("default", queue.Name), job)
	compute.Plugin(t, "paths", "resolve")
	waitUntilSays(t, compute.Session, queue, "GrantsResolved=False", "now leads to "+child.Cluster)
	waitUntilSays(t, heir.Session, job, "Suspended", "is not granted to this workspace")
	waitUntilPrints(t, compute.Session, "doctor", "paths clusterqueue/from-git: The path "+child.Path, "workspacepolicy/team-a: The policy applies to no workspace")
	compute.Plugin(t, "paths", "resolve", "--again", child.Path)
	heir.WaitForCondition(t, job, "Complete")
}

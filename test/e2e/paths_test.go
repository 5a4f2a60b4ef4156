package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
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

const hubUser = "jobferry"

// newComputeWithHubUser gives the hub a client certificate, since kcp lets no ServiceAccount read another workspace's Workspaces.
func newComputeWithHubUser(t *testing.T) *harness.Compute {
	workspace, dir := harness.NewWorkspace(t), t.TempDir()
	user, err := workspace.User(hubUser)
	harness.Must(t, err)
	certificate, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	harness.Must(t, errors.Join(os.WriteFile(certificate, user.Config.CertData, 0o600), os.WriteFile(key, user.Config.KeyData, 0o600)))
	return harness.NewComputeIn(t, workspace, sandbox.HubOptions{InitFlags: []string{"--hub-certificate=" + certificate, "--hub-key=" + key}})
}

// The hub may read the Workspaces in root, as every user may, and not those below a team's.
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

	t.Log("The hub resolves the paths that it may, and reports a policy that is named after a team")
	compute.Kubectl(t, "delete", "workspacepaths", "--all")
	team.Kubectl(t, "create", "clusterrole", "jobferry-paths", "--verb=get", "--resource=workspaces.tenancy.kcp.io")
	team.Kubectl(t, "create", "clusterrolebinding", "jobferry-paths", "--clusterrole=jobferry-paths", "--user="+hubUser)
	team.Kubectl(t, "create", "clusterrolebinding", "jobferry-access", "--clusterrole=system:kcp:workspace:access", "--user="+hubUser)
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
	record := &workload.WorkspacePath{ObjectMeta: named(protocol.WorkspacePathName(child.Path))}
	compute.WaitFor(t, record, "be recorded", func() bool { return record.Spec.LogicalCluster == child.Cluster })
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

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// The steps share one compute workspace, in order.
func TestTakingClustersOut(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	east := compute.Join(t, harness.East(t))
	tenant := compute.Self(t)
	job, set := harness.Job("job", harness.UntilFinished), harness.JobSet("set", harness.UntilFinished, harness.SlowToStop)
	tenant.Create(t, job, set)
	setPods := waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
	waitUntilRunsOnlyOn(t, tenant, job, "east", 1)
	west := compute.Join(t, harness.West(t))

	t.Run("cordon leaves running jobs alone", func(t *testing.T) {
		compute.Plugin(t, "cordon", "east")
		next := harness.Job("next")
		tenant.Create(t, next)
		tenant.WaitForCondition(t, next, "Complete")
		if target := tenant.WaitForTarget(t, next); target != "west" {
			t.Errorf("the new job ran on %s", target)
		}
		requireSamePods(t, tenant, set, setPods)
	})

	t.Run("drain moves a job only when its pods are gone", func(t *testing.T) {
		requirePluginFails(t, compute.TryPlugin(t, "drain", "east", "--timeout=8s"), "Waiting for the pods of", "JobSet default/set")
		waitUntilRunsOnlyOn(t, tenant, job, "west", 1)
		waitUntilSays(t, tenant.Session, set, "Suspended", "east is being drained", "pods to stop")
		if all := tenant.Assignments(t, set); len(all) != 1 {
			t.Errorf("it has %d Assignments while its pods terminate", len(all))
		}
		harness.Eventually(t, "all its pods to terminate", func() error { return trueOr(len(tenant.RunningPods(t, set)) == 0, "some run") })
		tenant.Finish(t, set)
		requirePluginSays(t, compute.Plugin(t, "drain", "east"), "east drained")
		waitUntilRunsOnlyOn(t, tenant, set, "west", 3)
		compute.Plugin(t, "uncordon", "east")
	})

	t.Run("a forced drain does not wait, and the cluster cleans up when it returns", func(t *testing.T) {
		harness.Must(t, west.Link.Close())
		requirePluginSays(t, compute.Plugin(t, "drain", "west", "--force"), "west drained")
		tenant.WaitForRunningPods(t, set, 6)
		tenant.WaitForEvent(t, set, "Stopped", "was declared dead")
		harness.Must(t, west.Link.Heal(t.Context()))
		waitUntilRunsOnlyOn(t, tenant, job, "east", 1)
		tenant.WaitForRunningPods(t, set, 3)
		tenant.Delete(t, set)
		harness.Eventually(t, "all its pods to terminate", func() error { return trueOr(len(tenant.RunningPods(t, set)) == 0, "some run") })
		tenant.Finish(t, set)
		compute.Plugin(t, "uncordon", "west")
	})

	t.Run("unsync moves the jobs, ends the credential and says how to clean the cluster", func(t *testing.T) {
		result := compute.TryPlugin(t, "unsync", "east")
		harness.Must(t, result.Err)
		waitUntilRunsOnlyOn(t, tenant, job, "west", 1)
		requirePluginFails(t, compute.TryPlugin(t, "unsync", "east"), `no SyncTarget "east"`)
		waitUntilUnauthorized(t, east.OnKCP.Kubeconfig)

		cluster := harness.As(east.Cluster.Admin)
		advice := regexp.MustCompile(`kubectl --context CLUSTER (.*)`).FindAllStringSubmatch(strings.ReplaceAll(result.Stderr, "\\\n", ""), -1)
		if len(advice) != 2 {
			t.Fatalf("the advice is:\n%s", result.Stderr)
		}
		harness.Must(t, east.Stop())
		cluster.Kubectl(t, append(strings.Fields(advice[0][1]), "--wait=false")...)
		cluster.In(east.Namespace).WaitUntilGone(t, &appsv1.Deployment{ObjectMeta: named(east.Namespace)})
		cluster.WaitUntilGone(t, &rbacv1.ClusterRole{ObjectMeta: named(east.Namespace)})
		requirePluginSays(t, cluster.Kubectl(t, strings.Fields(advice[1][1])...), tenant.On("east").Namespace)
	})

	t.Run("unsync --force does not need the cluster", func(t *testing.T) {
		harness.Must(t, west.Kill())
		requirePluginSays(t, compute.Plugin(t, "unsync", "west", "--force"), "west deleted")
		waitUntilSays(t, tenant.Session, job, "Suspended", "No cluster has joined")
	})
}

func TestDeletingABindingOrAWorkspaceWhileTheHubIsDownLeavesNothing(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	east := compute.Join(t, harness.East(t), "--downstream-namespace-clean-delay=0s")
	unbound, deleted := compute.NewTenantOf(t, ""), compute.NewTenantOf(t, "")
	set := harness.JobSet("set", harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
	}))
	for _, tenant := range []*harness.Tenant{unbound, deleted} {
		tenant.Create(t, &corev1.Secret{ObjectMeta: named("registry")}, set.DeepCopy())
		tenant.WaitForRunningPods(t, set, 3)
	}

	// Neither deletion waits for the hub.
	harness.Must(t, compute.Hub.Stop())
	root := harness.As(harness.KCP(t).Root.Admin)
	binding, workspace := &apisv1alpha1.APIBinding{ObjectMeta: named(protocol.Export)}, &tenancyv1alpha1.Workspace{ObjectMeta: named(deleted.Workspace.Name)}
	unbound.Delete(t, binding)
	root.Delete(t, workspace)
	unbound.WaitUntilGone(t, binding)
	root.WaitUntilGone(t, workspace)
	harness.Must(t, compute.Hub.Start(t.Context()))

	for _, tenant := range []*harness.Tenant{unbound, deleted} {
		tenant.On("east").WaitUntilGone(t, &corev1.Namespace{ObjectMeta: named(tenant.On("east").Namespace)})
	}
	harness.Eventually(t, "the target's namespace to be empty", func() error {
		var assignments workload.AssignmentList
		var envelopes corev1.SecretList
		compute.In(east.Namespace).List(t, &assignments)
		compute.In(east.Namespace).List(t, &envelopes, client.HasLabels{workload.WorkspaceLabel})
		return trueOr(len(assignments.Items)+len(envelopes.Items) == 0, fmt.Sprintf("it has %d Assignments and %d envelopes", len(assignments.Items), len(envelopes.Items)))
	})
}

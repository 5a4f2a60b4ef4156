package e2e

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// cloud is two clusters that change pods as managed ones do. Each step adds the nodes that it needs, and
// keeps the other steps off them with a taint.
type cloud struct {
	*harness.Compute
	team         *harness.Tenant
	main, second *sandbox.Cluster
}

const poolKey = "example.com/pool"

var onMain = harness.TargetSelector("name=main")

func TestCloudClusters(t *testing.T) {
	t.Parallel()
	c := &cloud{Compute: harness.NewCompute(t, "--exclude-resource-prefixes=ephemeral-storage", "--device-class-mappings=gpu.example.com=example.com/gpu")}
	for name, cluster := range map[string]**sandbox.Cluster{"main": &c.main, "second": &c.second} {
		*cluster = harness.NewCluster(t, sandbox.ClusterOptions{JobSet: true, Nodes: sandbox.Nodes{Count: 1, Resources: harness.Resources("ephemeral-storage=100Gi")}})
		c.JoinWith(t, *cluster, sandbox.SyncerOptions{Target: name, SyncFlags: []string{"--labels=name=" + name}})
	}
	c.team = c.NewTenantOf(t, "")

	// They run one after another: a parallel subtest would wait for a place among all the other tests.
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"tainted GPU nodes", c.runsOnTaintedGPUs},
		{"runtime classes", c.followsRuntimeClasses},
		{"requests that the cluster adds", c.chargesAddedRequests},
		{"priority classes", c.takesPriorityFromPods},
		{"placeholder pods", c.evictsPlaceholders},
		{"devices", c.placesDevices},
		{"exclusive domains", c.countsExclusiveDomains},
		{"excluded resources", c.excludesResources},
		{"a JobSet that waits for a node", c.waitsForANode},
		{"timeouts of a queue", c.timesOutByQueue},
		{"a refused capacity report", c.reportsARefusedReport},
	} {
		t.Run(step.name, step.run)
	}
}

// addPool returns the option that sends a job to the new nodes.
func addPool(t *testing.T, cluster *sandbox.Cluster, name string, nodes sandbox.Nodes) harness.Option {
	t.Helper()
	nodes.Labels = labels.Merge(nodes.Labels, labels.Set{poolKey: name})
	nodes.Taints = append(nodes.Taints, corev1.Taint{Key: poolKey, Value: name, Effect: corev1.TaintEffectNoSchedule})
	harness.Must(t, cluster.AddNodes(t.Context(), name, nodes))
	return inPool(name)
}

func inPool(name string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.NodeSelector = map[string]string{poolKey: name}
		pod.Tolerations = []corev1.Toleration{{Key: poolKey, Operator: corev1.TolerationOpExists}}
	})
}

// waitForUsage waits until a tenant's ClusterQueue is charged amounts such as "cpu=2,memory=1Gi".
func waitForUsage(t *testing.T, tenant *harness.Tenant, amounts string) {
	t.Helper()
	queue, want := &kueue.ClusterQueue{ObjectMeta: named(tenant.ClusterQueue)}, harness.Resources(amounts)
	tenant.Compute.WaitFor(t, queue, "be charged "+amounts, func() bool {
		used := corev1.ResourceList{}
		for _, flavor := range queue.Status.FlavorsUsage {
			for _, usage := range flavor.Resources {
				used[usage.Name] = usage.Total
			}
		}
		return quota.Equals(quota.Mask(used, quota.ResourceNames(want)), want)
	})
}

func (c *cloud) waitsForANode(t *testing.T) {
	const rackKey = "example.com/new-rack"
	nodeLabels := map[string]string{poolKey: "scaling", rackKey: "a"}
	editTarget(t, c.Compute, "main", func(spec *workload.SyncTargetSpec) {
		spec.DeclaredCapacity = []workload.DeclaredNodes{{MaxCount: 1, Labels: nodeLabels, Allocatable: harness.Resources("cpu=16")}}
	})
	tenant := c.team.WithQueue(t, "cpu=1")
	set := exclusiveJobSet("scaling", rackKey, 1, inPool("scaling"))
	tenant.Create(t, set)

	// JobSet's webhook refuses the second pod until the first has a node. Its controller's races leave warnings too.
	waitUntilSays(t, tenant.Session, set, workload.StartingCondition, "has not started")
	tenant.WaitForEvent(t, set, "FailedCreate", "")
	cluster, copied := tenant.On("main"), &jobset.JobSet{ObjectMeta: named(set.Name)}
	cluster.Get(t, copied)
	cluster.Create(t, &corev1.Event{
		ObjectMeta:     named("race"),
		InvolvedObject: corev1.ObjectReference{APIVersion: jobset.GroupVersion.String(), Kind: "JobSet", Namespace: copied.Namespace, Name: copied.Name, UID: copied.UID},
		Type:           corev1.EventTypeWarning, Reason: "JobCreationFailed", Message: `jobs.batch "scaling-workers-0" already exists`,
	})
	// That is longer than the syncer bears with a cluster that does refuse.
	harness.Consistently(t, 20*time.Second, "the run goes on", func() error {
		spec := tenant.Assignments(t, set)[0].Spec
		return trueOr(spec.Stop == nil, fmt.Sprint("it was stopped: ", spec.Stop))
	})

	addPool(t, c.main, "scaling", sandbox.Nodes{Count: 1, Labels: nodeLabels})
	// The Job controller would try again only after its backoff.
	cluster.Kubectl(t, "annotate", "jobs", "--all", "example.com/nudge=1")
	tenant.WaitForRunningPods(t, set, 2)
	if stop := tenant.Assignments(t, set)[0].Spec.Stop; stop != nil {
		t.Errorf("the run was stopped: %v", stop)
	}
}

func (c *cloud) timesOutByQueue(t *testing.T) {
	timeout := func(annotation string) *harness.Tenant {
		return c.team.WithQueue(t, "cpu=1", func(queue *kueue.ClusterQueue) { queue.Annotations = map[string]string{annotation: "2s"} })
	}
	hasty, stuck := timeout(workload.PodsReadyTimeoutAnnotation), harness.Job("stuck", harness.Stuck("ImagePullBackOff"))
	hasty.Create(t, stuck)

	tenant := timeout(workload.PodsRecoveryTimeoutAnnotation)
	job := harness.Job("job", addPool(t, c.main, "spot", sandbox.Nodes{Count: 1}), harness.UntilFinished,
		harness.Spec(func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(5)) }))
	tenant.Create(t, job)
	tenant.WaitForCondition(t, tenant.Workload(t, job), kueue.WorkloadPodsReady)
	tenant.On("main").Kubectl(t, "cordon", "spot-0")
	tenant.On("main").Delete(t, &tenant.RunningPods(t, job)[0].Pod)
	tenant.WaitForEvent(t, job, "Stopped", "were not all ready again on main within 2s")
	waitForUsage(t, tenant, "cpu=0")

	hasty.WaitForEvent(t, stuck, "Stopped", "within 2s")
}

func (c *cloud) reportsARefusedReport(t *testing.T) {
	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [workload.kcp.io], apiVersions: ["*"], operations: [UPDATE], resources: [synctargets/status]}]
  validations: [{expression: "object.status.capacity == oldObject.status.capacity", message: the report is too large}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`
	c.Apply(t, policy)
	added := 0
	harness.Eventually(t, "a report to be refused", func() error {
		added++
		addPool(t, c.second, fmt.Sprint("late", added), sandbox.Nodes{Count: 1})
		return trueOr(harness.Condition(c.Target(t, "second"), workload.SyncTargetReported).Reason == "Refused", "none was")
	})
	waitForDoctor(t, c.Session, "capacity", "kcp refuses the report", "the report is too large")
	c.Kubectl(t, "delete", "validatingadmissionpolicybinding", "frozen")
	c.WaitForCondition(t, c.Target(t, "second"), workload.SyncTargetReported)
}

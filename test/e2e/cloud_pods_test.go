package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func (c *cloud) runsOnTaintedGPUs(t *testing.T) {
	taint := corev1.Taint{Key: string(sandbox.GPU), Value: "present", Effect: corev1.TaintEffectNoSchedule}
	harness.Must(t, c.main.AddNodes(t.Context(), "gpu", sandbox.Nodes{Count: 1, Resources: harness.Resources("nvidia.com/gpu=8"), Taints: []corev1.Taint{taint}}))
	tenant := c.team.WithQueue(t, "cpu=1,nvidia.com/gpu=8")
	job := harness.Job("job", harness.Requests("nvidia.com/gpu=1"))
	tenant.Create(t, job)
	tenant.WaitForCondition(t, job, "Complete")
}

func (c *cloud) followsRuntimeClasses(t *testing.T) {
	addPool(t, c.second, "sandboxed", sandbox.Nodes{Count: 1, Resources: harness.Resources("cpu=3")})
	harness.As(c.second.Admin).Create(t, &nodev1.RuntimeClass{
		ObjectMeta: named("sandboxed"),
		Handler:    "runc",
		Overhead:   &nodev1.Overhead{PodFixed: harness.Resources("cpu=1")},
		Scheduling: &nodev1.Scheduling{
			NodeSelector: map[string]string{poolKey: "sandboxed"},
			Tolerations:  []corev1.Toleration{{Key: poolKey, Operator: corev1.TolerationOpExists}},
		},
	})
	sandboxed := func(name string) *batchv1.Job {
		return harness.Job(name, harness.Requests("cpu=1"), harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) { pod.RuntimeClassName = new("sandboxed") }))
	}
	tenant, first, second := c.team.WithQueue(t, "cpu=8"), sandboxed("first"), sandboxed("second")
	tenant.Create(t, first)
	tenant.WaitForRunningPods(t, first, 1)
	waitForUsage(t, tenant, "cpu=2")

	// Without the overhead, or on another node, it would fit.
	tenant.Create(t, second)
	waitUntilSays(t, tenant.Session, second, "Suspended", "second is too full", "main has no RuntimeClass sandboxed")
	requireNotPlaced(t, tenant, second)
	tenant.Finish(t, first)
	tenant.WaitForRunningPods(t, second, 1)
}

func (c *cloud) chargesAddedRequests(t *testing.T) {
	tenant := c.team.WithQueue(t, "cpu=1,memory=1Gi")
	// A finished job keeps the namespace on the cluster.
	anchor := harness.Job("anchor", onMain)
	tenant.Create(t, anchor)
	tenant.WaitForCondition(t, anchor, "Complete")
	tenant.On("main").Create(t, &corev1.LimitRange{ObjectMeta: named("defaults"), Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("memory=1Gi")}},
	}})
	harness.Eventually(t, "the LimitRange to take effect", func() error {
		probe := &corev1.Pod{ObjectMeta: named("probe"), Spec: harness.Job("probe").Spec.Template.Spec}
		return cmp.Or(dryRun(t, tenant.On("main"), probe), trueOr(len(probe.Spec.Containers[0].Resources.Requests) == 2, "it has not"))
	})

	job := harness.Job("job", onMain, harness.Pods(2), harness.UntilFinished)
	tenant.Create(t, job)
	pods := tenant.WaitForRunningPods(t, job, 2)
	waitForUsage(t, tenant, "cpu=200m,memory=2Gi")
	next := harness.Job("next", harness.Requests("memory=1Mi"))
	tenant.Create(t, next)
	tenant.WaitUntilPending(t, next, "more memory")
	requireSamePods(t, tenant, job, pods)
}

func podPriority(class string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) { pod.PriorityClassName = class })
}

func (c *cloud) takesPriorityFromPods(t *testing.T) {
	harness.As(c.main.Admin).Create(t, &schedulingv1.PriorityClass{ObjectMeta: named("urgent"), Value: 1000})
	harness.As(c.second.Admin).Create(t, &schedulingv1.PriorityClass{ObjectMeta: named("urgent"), Value: 500})
	tenant, job := c.team.WithQueue(t, "cpu=0"), harness.Job("job", podPriority("urgent"))
	tenant.Create(t, job)
	w := tenant.Workload(t, job)
	tenant.WaitFor(t, w, "have the lower of the clusters' values", func() bool { return *w.Spec.Priority == 500 })
	c.Create(t, &kueue.WorkloadPriorityClass{ObjectMeta: named("urgent"), Value: 7})
	tenant.WaitFor(t, w, "have the provider's value", func() bool { return *w.Spec.Priority == 7 })
}

func (c *cloud) evictsPlaceholders(t *testing.T) {
	warm, cluster := addPool(t, c.main, "warm", sandbox.Nodes{Count: 1}), harness.As(c.main.Admin)
	cluster.Create(t, &schedulingv1.PriorityClass{ObjectMeta: named("placeholder"), Value: -10}, &schedulingv1.PriorityClass{ObjectMeta: named("pushy"), Value: 10})
	wholeNode := []harness.Option{warm, harness.Requests("cpu=16"), harness.UntilFinished}
	placeholder := harness.Job("placeholder", append(wholeNode, podPriority("placeholder"))...)
	cluster.Create(t, placeholder)
	target := c.Target(t, "main")
	c.WaitFor(t, target, "report the placeholder", func() bool {
		return slices.ContainsFunc(target.Status.Capacity.NodeGroups, func(group workload.NodeGroup) bool { return len(group.Nodes[0].Evictable) > 0 })
	})

	tenant, job := c.team.WithQueue(t, "cpu=32"), harness.Job("job", wholeNode...)
	tenant.Create(t, job)
	pods := tenant.WaitForRunningPods(t, job, 1)

	// The cluster's scheduler would evict our own job for this one.
	pushy := harness.Job("pushy", append(wholeNode, podPriority("pushy"))...)
	tenant.Create(t, pushy)
	waitUntilSays(t, tenant.Session, pushy, "Suspended", "main is too full")
	requireNotPlaced(t, tenant, pushy)
	requireSamePods(t, tenant, job, pods)
}

// claimTemplate is a manifest, since the typed client would send protobuf, which kcp v0.26 cannot decode for this kind.
func claimTemplate(name, request string) string {
	return fmt.Sprintf(`
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: %s}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {%s}}]}}}
`, name, request)
}

func usesDevices(template string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template}}
		pod.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
	})
}

func (c *cloud) placesDevices(t *testing.T) {
	const class = "gpu.example.com"
	harness.As(c.second.Admin).Create(t,
		&resourcev1.DeviceClass{ObjectMeta: named(class), Spec: resourcev1.DeviceClassSpec{
			Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == 'gpu.example.com'"}}},
		}},
		&resourcev1.ResourceSlice{ObjectMeta: named("gpus"), Spec: resourcev1.ResourceSliceSpec{
			Driver: class, NodeName: new(c.second.Name + "-0"), Pool: resourcev1.ResourcePool{Name: "gpus", ResourceSliceCount: 1},
			Devices: []resourcev1.Device{{Name: "a"}, {Name: "b"}, {Name: "c"}},
		}})
	tenant := c.team.WithQueue(t, "cpu=1,example.com/gpu=8")
	tenant.Apply(t, claimTemplate("pair", "count: 2, deviceClassName: "+class))
	tenant.Apply(t, claimTemplate("all", "allocationMode: All, deviceClassName: "+class))

	first, second := harness.Job("first", usesDevices("pair"), harness.UntilFinished), harness.Job("second", usesDevices("pair"))
	tenant.Create(t, first)
	tenant.WaitForRunningPods(t, first, 1)
	waitForUsage(t, tenant, "example.com/gpu=2")

	greedy, elsewhere := harness.Job("greedy", usesDevices("all")), harness.Job("elsewhere", onMain)
	tenant.Create(t, second, greedy, elsewhere)
	waitUntilSays(t, tenant.Session, second, "Suspended", "second is too full", "main has no DeviceClass "+class)
	waitUntilSays(t, tenant.Session, greedy, "Suspended", "cannot be counted", "use allocationMode ExactCount")
	requireNotPlaced(t, tenant, second)
	requireNotPlaced(t, tenant, greedy)
	// A template pins nothing.
	tenant.WaitForCondition(t, elsewhere, "Complete")
	tenant.Finish(t, first)
	tenant.WaitForCondition(t, second, "Complete")
}

// exclusiveJobSet has Jobs of two pods, each of which wants a domain to itself.
func exclusiveJobSet(name, topologyKey string, jobs int32, options ...harness.Option) *jobset.JobSet {
	set := harness.JobSet(name, append(options, harness.Pods(2), harness.UntilFinished, harness.Annotation(jobset.ExclusiveKey, topologyKey))...)
	set.Spec.ReplicatedJobs = set.Spec.ReplicatedJobs[1:]
	set.Spec.ReplicatedJobs[0].Replicas = jobs
	return set
}

func (c *cloud) countsExclusiveDomains(t *testing.T) {
	const rackKey = "example.com/rack"
	for _, cluster := range []*sandbox.Cluster{c.main, c.second} {
		for _, rack := range []string{"a", "b"} {
			harness.Must(t, cluster.AddNodes(t.Context(), "rack-"+rack, sandbox.Nodes{
				Count: 1, Labels: map[string]string{poolKey: "racks", rackKey: rack}, Taints: []corev1.Taint{{Key: poolKey, Effect: corev1.TaintEffectNoSchedule}},
			}))
		}
	}
	one, other := c.team.WithQueue(t, "cpu=1"), c.team.WithQueue(t, "cpu=1")
	first, second, third := exclusiveJobSet("first", rackKey, 2, inPool("racks")), exclusiveJobSet("second", rackKey, 2, inPool("racks")), exclusiveJobSet("third", rackKey, 1, inPool("racks"))
	one.Create(t, first)
	other.Create(t, second)
	if one.WaitForTarget(t, first) == other.WaitForTarget(t, second) {
		t.Fatal("both JobSets went to one cluster, which has racks for only one")
	}
	one.WaitForRunningPods(t, first, 4)
	other.WaitForRunningPods(t, second, 4)
	other.Create(t, third)
	waitUntilSays(t, other.Session, third, "Suspended", "main is too full", "second is too full")
	harness.RequireMentions(t, other.Plugin(t, "explain", "jobset/third"), "exclusive placement")
}

func (c *cloud) excludesResources(t *testing.T) {
	tenant := c.team.WithQueue(t, "cpu=1")
	fits, huge := harness.Job("fits", harness.Requests("cpu=1,ephemeral-storage=1Gi")), harness.Job("huge", harness.Requests("ephemeral-storage=1Pi"))
	tenant.Create(t, fits, huge)
	tenant.WaitForCondition(t, fits, "Complete")
	// It costs no quota, and still needs room.
	waitUntilSays(t, tenant.Session, huge, "Suspended", "No cluster fits", "ephemeral-storage")
}

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// No other test may use west's GPUs.
func TestGPUJobsGoWestAndNeedRoomOnOneNode(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1,nvidia.com/gpu=64")
	scattered := harness.Job("scattered", harness.Pods(3), harness.Requests("nvidia.com/gpu=6"), harness.UntilFinished)
	tenant.Create(t, scattered)
	tenant.WaitForRunningPods(t, scattered, 3)
	if target := tenant.WaitForTarget(t, scattered); target != "west" {
		t.Errorf("the GPU job went to %s", target)
	}

	// A pod that is not ours takes the fourth node's share, which leaves two GPUs on each of four nodes.
	west := harness.As(harness.West(t).Admin)
	foreign := harness.Job(harness.UniqueName(t), harness.Requests("nvidia.com/gpu=6"), harness.UntilFinished)
	west.Create(t, foreign)
	target := &workload.SyncTarget{ObjectMeta: named("west")}
	tenant.Compute.WaitFor(t, target, "report 8 free GPUs", func() bool {
		var free int64
		for _, group := range target.Status.Capacity.NodeGroups {
			for _, nodes := range group.Nodes {
				gpus := nodes.Free["nvidia.com/gpu"]
				free += int64(nodes.Count) * gpus.Value()
			}
		}
		return free == 8
	})

	whole := harness.Job("whole", harness.Requests("nvidia.com/gpu=8"))
	tenant.Create(t, whole)
	tenant.WaitUntilPending(t, whole, "room")
	requireNotPlaced(t, tenant, whole)
	waitForRow(t, tenant.Session, "explain job/whole", "west", "is too full: 8 nvidia.com/gpu free, but at most 2 on one node")
	west.Delete(t, foreign)
	tenant.WaitForCondition(t, whole, "Complete")
}

func TestTargetSelectorsOfJobNamespaceAndQueueAllApply(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1", func(queue *kueue.ClusterQueue) {
		queue.Annotations = map[string]string{workload.TargetSelectorAnnotation: "region in (east, north)"}
	})
	namespace := &corev1.Namespace{ObjectMeta: named(tenant.Namespace)}
	tenant.Edit(t, namespace, func() { namespace.Annotations[workload.TargetSelectorAnnotation] = "region!=east" })

	job := harness.Job("job", harness.TargetSelector("region"))
	tenant.Create(t, job)
	waitUntilSays(t, tenant.Session, job, "Suspended", "east does not match the target-selector of namespace", "west does not match the target-selector of ClusterQueue")
	tenant.Edit(t, namespace, func() { delete(namespace.Annotations, workload.TargetSelectorAnnotation) })
	tenant.WaitForCondition(t, job, "Complete")
	if target := tenant.WaitForTarget(t, job); target != "east" {
		t.Errorf("the job went to %s", target)
	}
}

func TestSpreadAddsToOwnAffinity(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=4")
	onePerNode := harness.Annotation(workload.OnePodPerAnnotation, corev1.LabelHostname)

	own := corev1.PodAffinityTerm{TopologyKey: corev1.LabelTopologyZone, Namespaces: []string{tenant.Namespace}}
	spread := harness.JobSet("spread", onePerNode, harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{own}}}
	}))
	tenant.Create(t, spread)

	pods := tenant.WaitForRunningPods(t, spread, 3)
	affinity := pods[0].Spec.Affinity
	if terms := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution; nodesOf(pods) != 3 || affinity.PodAffinity != nil || len(terms) != 2 {
		t.Errorf("one-pod-per put 3 pods on %d nodes, with the affinity %v", nodesOf(pods), affinity)
	} else if terms[0].TopologyKey != own.TopologyKey || terms[0].Namespaces[0] != pods[0].Namespace {
		t.Errorf("the user's own term became %v, want it to name the namespace %s", terms[0], pods[0].Namespace)
	}
}

func TestDeclaredCapacityTakesJobsForNodesThatDoNotExistYet(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1,example.com/fpga=4")
	job := harness.Job("job", harness.Requests("example.com/fpga=1"))
	tenant.Create(t, job)
	tenant.WaitUntilPending(t, job, "No cluster fits")

	// The pool offers no CPU, so that it attracts no other test's jobs.
	target := &workload.SyncTarget{ObjectMeta: named("east")}
	tenant.Compute.Edit(t, target, func() {
		target.Spec.DeclaredCapacity = []workload.DeclaredNodes{{
			MaxCount: 1, Labels: map[string]string{"pool": "fpga"}, Allocatable: harness.Resources("example.com/fpga=1,pods=1"),
		}}
	})
	tenant.WaitForEvent(t, job, "FailedScheduling", "example.com/fpga")
}

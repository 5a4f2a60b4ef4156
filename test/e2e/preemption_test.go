package e2e

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// Memory is the contested resource, because the other tests share the clusters' CPUs.
func TestTeamsBorrowAndReclaim(t *testing.T) {
	t.Parallel()
	a, b := harness.Teams(t)
	own := harness.Job("own", harness.Pods(3), harness.Requests("memory=32Gi"), harness.UntilFinished)
	a.Create(t, own)
	ownPods := a.WaitForRunningPods(t, own, 3)
	borrower := harness.JobSet("borrower", harness.Requests("memory=32Gi"), harness.UntilFinished, harness.SlowToStop)
	a.Create(t, borrower)
	a.WaitForRunningPods(t, borrower, 3)

	queue := &kueue.ClusterQueue{ObjectMeta: named("team-a")}
	a.Compute.WaitFor(t, queue, "show two jobs that borrow 64Gi", func() bool {
		return queue.Status.AdmittedWorkloads == 2 && borrowed(queue, corev1.ResourceMemory).Equal(resource.MustParse("64Gi"))
	})

	owner := harness.Job("owner", harness.Pods(3), harness.Requests("memory=32Gi"), harness.UntilFinished)
	b.Create(t, owner)
	evicted := a.Workload(t, borrower)
	if reason := a.WaitForCondition(t, evicted, kueue.WorkloadEvicted).Reason; reason != kueue.WorkloadEvictedByPreemption {
		t.Errorf("the borrower was evicted with the reason %s", reason)
	}
	if reason := harness.Condition(evicted, kueue.WorkloadPreempted).Reason; reason != kueue.InCohortReclamationReason {
		t.Errorf("the borrower was preempted with the reason %s", reason)
	}
	a.WaitFor(t, borrower, "be suspended", func() bool { return *borrower.Spec.Suspend })
	a.WaitForEvent(t, borrower, "Stopped", "")

	a.WaitForRunningPods(t, borrower, 0)
	harness.Consistently(t, 3*time.Second, "terminating pods keep their quota", func() error {
		if assignments := b.Assignments(t, owner); len(assignments) > 0 {
			return errors.New("the preemptor has an Assignment")
		}
		return nil
	})
	a.Finish(t, borrower)
	b.WaitForRunningPods(t, owner, 3)
	requireSamePods(t, a, own, ownPods)

	b.Finish(t, owner)
	a.WaitForRunningPods(t, borrower, 3)
	a.Finish(t, borrower)
	a.WaitForCondition(t, borrower, "Completed")
}

func borrowed(queue *kueue.ClusterQueue, name corev1.ResourceName) resource.Quantity {
	for _, flavor := range queue.Status.FlavorsUsage {
		for _, usage := range flavor.Resources {
			if usage.Name == name {
				return usage.Borrowed
			}
		}
	}
	return resource.Quantity{}
}

func TestPreemptedJobResumesWithItsProgress(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant := harness.Team(t, "cpu=300m", preemptsLowerPriority)
		low := kind.build("low", harness.UntilFinished)
		tenant.Create(t, low)
		tenant.WaitForRunningPods(t, low, 3)[0].Finish(t)
		target := tenant.WaitForTarget(t, low)
		w := tenant.Workload(t, low)
		tenant.WaitFor(t, w, "return one pod's quota", func() bool {
			return len(w.Status.ReclaimablePods) == 1 && w.Status.ReclaimablePods[0].Count == 1
		})

		// The returned quota is enough for this one, which so preempts nothing.
		pods := tenant.RunningPods(t, low)
		small := harness.Job("small")
		tenant.Create(t, small)
		tenant.WaitForCondition(t, small, "Complete")
		requireSamePods(t, tenant, low, pods)

		high := kind.build("high", harness.Priority(newPriorityClass(t, tenant.Compute, 100)), harness.UntilFinished)
		tenant.Create(t, high)
		tenant.WaitForRunningPods(t, high, 3)
		if running := tenant.RunningPods(t, low); len(running) > 0 {
			t.Fatalf("the preempted job still runs %d pods", len(running))
		}
		tenant.WaitUntilPending(t, low, "cpu")
		tenant.Finish(t, high)

		tenant.WaitForRunningPods(t, low, 2)
		tenant.Finish(t, low)
		tenant.WaitForCondition(t, low, kind.completed)
		assignments := tenant.Assignments(t, low)
		if len(assignments) != 1 || assignments[0].Spec.Target != target || assignments[0].Spec.Run != 2 {
			t.Errorf("the job has the Assignments %+v, want the second run of one on %s", assignments, target)
		}
		if all := tenant.Pods(t, low); len(all) != 3 {
			t.Errorf("%d pods are left, want the one that finished early and the two that resumed", len(all))
		}
	})
}

func TestReadmissionOnAnotherFlavor(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		fleet := harness.Fleet(t)
		var nodes corev1.NodeList
		harness.Must(t, harness.East(t).Admin.Client.List(t.Context(), &nodes))
		spot := corev1.Toleration{Key: "spot", Operator: corev1.TolerationOpExists}
		first := &kueue.ResourceFlavor{ObjectMeta: named(harness.UniqueName(t)), Spec: kueue.ResourceFlavorSpec{
			NodeLabels: map[string]string{corev1.LabelHostname: nodes.Items[0].Name}, Tolerations: []corev1.Toleration{spot},
		}}
		second := &kueue.ResourceFlavor{ObjectMeta: named(harness.UniqueName(t)), Spec: kueue.ResourceFlavorSpec{
			NodeLabels: map[string]string{corev1.LabelArchStable: nodes.Items[0].Labels[corev1.LabelArchStable]},
		}}
		fleet.Create(t, first, second)
		tenant := harness.Team(t, "cpu=1", func(queue *kueue.ClusterQueue) {
			group := &queue.Spec.ResourceGroups[0]
			group.Flavors = append(group.Flavors, *group.Flavors[0].DeepCopy())
			group.Flavors[0].Name, group.Flavors[1].Name = kueue.ResourceFlavorReference(first.Name), kueue.ResourceFlavorReference(second.Name)
		})

		job := kind.build("job", harness.UntilFinished, harness.TargetSelector("region=east"), harness.PodSpec(func(pod *corev1.PodSpec) {
			pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
		}))
		tenant.Create(t, job)
		requireFlavor := func(pods []harness.Pod, flavor *kueue.ResourceFlavor) {
			t.Helper()
			want := map[string]string{corev1.LabelOSStable: "linux"}
			maps.Copy(want, flavor.Spec.NodeLabels)
			for _, pod := range pods {
				if diff := cmp.Diff(want, pod.Spec.NodeSelector); diff != "" {
					t.Errorf("node selector of pod %s (-want +got):\n%s", pod.Name, diff)
				}
				if slices.Contains(pod.Spec.Tolerations, spot) != (flavor == first) {
					t.Errorf("pod %s has the tolerations %v", pod.Name, pod.Spec.Tolerations)
				}
			}
		}
		pods := tenant.WaitForRunningPods(t, job, 3)
		requireFlavor(pods, first)

		// Lowering quota evicts nothing; draining does.
		editQueue(t, tenant, func(queue *kueue.ClusterQueue) {
			queue.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = resource.MustParse("0")
		})
		witness := harness.Job("witness")
		tenant.Create(t, witness)
		tenant.WaitForCondition(t, witness, "Complete")
		requireSamePods(t, tenant, job, pods)
		editQueue(t, tenant, func(queue *kueue.ClusterQueue) { queue.Spec.StopPolicy = new(kueue.HoldAndDrain) })
		tenant.WaitForNoPods(t, job)
		if reason := tenant.WaitForCondition(t, tenant.Workload(t, job), kueue.WorkloadEvicted).Reason; reason != kueue.WorkloadEvictedByClusterQueueStopped {
			t.Errorf("the job was evicted with the reason %s", reason)
		}

		editQueue(t, tenant, func(queue *kueue.ClusterQueue) { queue.Spec.StopPolicy = new(kueue.None) })
		requireFlavor(tenant.WaitForRunningPods(t, job, 3), second)
		if assignments := tenant.Assignments(t, job); len(assignments) != 1 || assignments[0].Spec.Attempt != 1 {
			t.Errorf("the job did not resume in place: %+v", assignments)
		}
		tenant.Get(t, job)
		if diff := cmp.Diff(map[string]string{corev1.LabelOSStable: "linux"}, firstJobSpec(job).Template.Spec.NodeSelector); diff != "" {
			t.Errorf("the tenant's own node selector changed:\n%s", diff)
		}
	})
}

func firstJobSpec(job client.Object) *batchv1.JobSpec {
	if set, ok := job.(*jobset.JobSet); ok {
		return &set.Spec.ReplicatedJobs[0].Template.Spec
	}
	return &job.(*batchv1.Job).Spec
}

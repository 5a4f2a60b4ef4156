package differential

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// run is one scenario on the real Kueue. Its jobs are in a namespace of the scenario's name, and that
// name is the prefix of its cluster-wide objects.
type run struct {
	*scenario
	client client.Client
	steps  chan step
	states chan state
	lines  []string
	// admissions counts the jobs that were admitted so far.
	admissions int64
}

func prefixed[T ~string](r *run, name T) T {
	if name == "" {
		return ""
	}
	return T(r.Name+".") + name
}

func (r *run) prefixGroups(groups []kueue.ResourceGroup) {
	for _, group := range groups {
		for i, flavor := range group.Flavors {
			group.Flavors[i].Name = prefixed(r, flavor.Name)
		}
	}
}

func (r *run) clusterQueue(source *kueue.ClusterQueue) *kueue.ClusterQueue {
	q := source.DeepCopy()
	q.Name, q.Spec.CohortName = prefixed(r, q.Name), prefixed(r, q.Spec.CohortName)
	r.prefixGroups(q.Spec.ResourceGroups)
	return q
}

func (r *run) setUp(ctx context.Context) error {
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: maps.Clone(r.NamespaceLabels)}}}
	for _, source := range r.Config.Flavors {
		flavor := source.DeepCopy()
		flavor.Name = prefixed(r, flavor.Name)
		if name := flavor.Spec.TopologyName; name != nil {
			*name = prefixed(r, *name)
		}
		objects = append(objects, flavor)
	}
	for _, source := range r.Config.Topologies {
		topology := source.DeepCopy()
		topology.Name = prefixed(r, topology.Name)
		objects = append(objects, topology)
	}
	for _, source := range r.Config.Cohorts {
		cohort := source.DeepCopy()
		cohort.Name, cohort.Spec.ParentName = prefixed(r, cohort.Name), prefixed(r, cohort.Spec.ParentName)
		r.prefixGroups(cohort.Spec.ResourceGroups)
		objects = append(objects, cohort)
	}
	for _, source := range r.Config.ClusterQueues {
		q := r.clusterQueue(&source)
		objects = append(objects, q, &kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: r.Name, Name: source.Name},
			Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(q.Name)},
		})
	}
	for _, object := range objects {
		if err := r.client.Create(ctx, object); err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	return r.addNodes(ctx)
}

func workloadOf(job *queue.Job) *kueue.Workload {
	w := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Name: job.ID},
		Spec:       kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(job.ClusterQueue), Priority: &job.Priority},
	}
	for _, set := range job.PodSets {
		pod := corev1.PodSpec{
			Containers:   []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: set.Requests}}},
			NodeSelector: set.NodeSelector,
			Tolerations:  set.Tolerations,
		}
		if set.NodeAffinity != nil {
			pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: set.NodeAffinity}}
		}
		w.Spec.PodSets = append(w.Spec.PodSets, kueue.PodSet{
			Name: kueue.PodSetReference(set.Name), Count: set.Count, Template: corev1.PodTemplateSpec{Spec: pod}, TopologyRequest: topologyRequestOf(set.Topology),
		})
	}
	return w.DeepCopy()
}

func (r *run) take(ctx context.Context, next step) error {
	switch {
	case next.Submit != nil:
		w := workloadOf(next.Submit)
		w.Namespace = r.Name
		return r.client.Create(ctx, w)
	case next.Finish != "":
		return r.client.Delete(ctx, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: r.Name, Name: next.Finish}})
	case next.Shrink != "":
		return r.editStatus(ctx, next.Shrink, func(status *kueue.WorkloadStatus) {
			if len(status.ReclaimablePods) == 0 {
				status.ReclaimablePods = []kueue.ReclaimablePod{{Name: status.Admission.PodSetAssignments[0].Name}}
			}
			status.ReclaimablePods[0].Count++
		})
	case next.Configure != nil:
		return r.replaceSpec(ctx, r.clusterQueue(&next.Configure.ClusterQueues[0]))
	case next.release != "":
		return r.editStatus(ctx, next.release, func(status *kueue.WorkloadStatus) { unreserve(status, kueue.WorkloadOnHold) })
	default:
		return r.editStatus(ctx, next.requeue, func(status *kueue.WorkloadStatus) { unreserve(status, "Pending") })
	}
}

// unreserve does what a job controller does when an evicted job's pods have stopped.
func unreserve(status *kueue.WorkloadStatus, reason string) {
	status.Admission = nil
	for _, condition := range []string{kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted} {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionFalse, Reason: reason})
	}
}

func (r *run) editStatus(ctx context.Context, name string, edit func(*kueue.WorkloadStatus)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		w := &kueue.Workload{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: r.Name, Name: name}, w); err != nil {
			return err
		}
		edit(&w.Status)
		return r.client.Status().Update(ctx, w)
	})
}

func (r *run) replaceSpec(ctx context.Context, want *kueue.ClusterQueue) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		q := &kueue.ClusterQueue{}
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(want), q); err != nil {
			return err
		}
		q.Spec = *want.Spec.DeepCopy()
		return r.client.Update(ctx, q)
	})
}

// longAgo is where the times of admission that observe writes begin.
var longAgo = time.Unix(1_000_000, 0)

// observe reads the state from Workloads that are in order of name.
//
// Kueue keeps the time of admission in whole seconds, and breaks ties between victims by their random
// UIDs. So observe gives each new admission a time of its own, in the order that the engine is given.
func (r *run) observe(ctx context.Context, workloads []kueue.Workload) (state, error) {
	now := state{running: map[string]string{}, evicted: map[string]string{}}
	for _, w := range workloads {
		if w.Status.Admission == nil {
			continue
		}
		admission := &v1alpha1.Admission{}
		for _, set := range w.Status.Admission.PodSetAssignments {
			flavors := map[corev1.ResourceName]string{}
			for resource, flavor := range set.Flavors {
				flavors[resource] = strings.TrimPrefix(string(flavor), r.Name+".")
			}
			admission.PodSets = append(admission.PodSets, v1alpha1.PodSetAdmission{Flavors: flavors})
		}
		now.running[w.Name] = qt.Flavors(admission) + kueuesHosts(w.Status.Admission)
		if reason := evictedFor(&w); reason != "" {
			now.evicted[w.Name] = reason
		}

		if meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved).LastTransitionTime.After(longAgo.AddDate(1, 0, 0)) {
			r.admissions++
			err := r.editStatus(ctx, w.Name, func(status *kueue.WorkloadStatus) {
				meta.FindStatusCondition(status.Conditions, kueue.WorkloadQuotaReserved).LastTransitionTime = metav1.Unix(longAgo.Unix()+r.admissions, 0)
			})
			if err != nil {
				return now, err
			}
		}
	}
	return now, nil
}

// evictedFor returns the reason for which a Workload was preempted, if it was.
func evictedFor(w *kueue.Workload) string {
	if c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPreempted); c != nil && c.Status == metav1.ConditionTrue {
		return c.Reason
	}
	return ""
}

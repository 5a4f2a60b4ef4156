package simulation

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
)

// checker sees every change on the servers as it happens, and keeps the first that breaks a promise of docs/promises.md.
// What runs and what has finished, it takes from the clusters and not from anything that the product reports.
type checker struct {
	world     *World
	violation error

	// jobs holds the tenants' jobs, by the annotation on their pods and by their UID.
	jobs  map[string]*jobRecord
	byUID map[types.UID]*jobRecord
	// cron is nil if the schedule has no CronJob.
	cron *cronRecord
	// abandoned holds the attempts that may run beside another, as promises 1, 2 and 4 allow.
	abandoned map[attemptKey]bool

	// What the faults have made a cause for a stop, by the name of the cluster or the Assignment.
	drained, declaredDead, silenced, deletedByProvider, deletedOnCluster map[string]bool
}

type jobRecord struct {
	Job
	uid types.UID
	// finishedIn holds the attempts in which a cluster has finished the job.
	finishedIn []attemptKey
}

type attemptKey struct{ cluster, assignment string }

func newChecker(w *World) *checker {
	return &checker{
		world:     w,
		jobs:      map[string]*jobRecord{},
		byUID:     map[types.UID]*jobRecord{},
		abandoned: map[attemptKey]bool{},

		drained:           map[string]bool{},
		declaredDead:      map[string]bool{},
		silenced:          map[string]bool{},
		deletedByProvider: map[string]bool{},
		deletedOnCluster:  map[string]bool{},
	}
}

func (c *checker) failf(format string, args ...any) {
	if c.violation == nil {
		c.violation = fmt.Errorf(format, args...)
		c.world.note(c.violation.Error)
	}
}

func (c *checker) submitted(id string, uid types.UID, job Job) {
	record := &jobRecord{Job: job, uid: uid}
	c.jobs[id], c.byUID[uid] = record, record
}

// shown returns a job as its workspace has it, or nil if it has been deleted.
func (c *checker) shown(job *jobRecord) *unstructured.Unstructured {
	if shown := c.world.KCP.Get(job.Kind.Resource(), job.Key); shown != nil && shown.GetUID() == job.uid {
		return shown
	}
	return nil
}

func (c *checker) finished(cluster *Cluster, key clusterKey, object *unstructured.Unstructured) {
	id := annotation(tree.Object(kindAt(key).Parts(object)[0].Job, "spec", "template"), jobAnnotation)
	if job := c.jobs[id]; job != nil {
		job.finishedIn = append(job.finishedIn, attemptKey{cluster.Name, assignmentOf(object)})
	}
}

func attemptOf(cluster *Cluster, pod *corev1.Pod) attemptKey {
	return attemptKey{cluster.Name, pod.Labels[workload.AssignmentLabel]}
}

// podCreated checks promises 1, 2 and 4.
func (c *checker) podCreated(cluster *Cluster, pod *corev1.Pod) {
	job, attempt := c.jobs[pod.Annotations[jobAnnotation]], attemptOf(cluster, pod)
	if job == nil || c.abandoned[attempt] {
		return
	}
	if job.IsScheduled {
		c.scheduledJobStarted(pod.Annotations[jobAnnotation])
	}
	for _, earlier := range job.finishedIn {
		if !c.abandoned[earlier] {
			c.failf("promise 2: %s had finished on %s, and has the new pod %s on %s", job.Key, earlier.cluster, pod.Name, cluster.Name)
		}
	}
	inUse := 0
	for _, other := range c.world.Clusters {
		for _, alive := range other.pods.all() {
			if alive.Status.Phase != corev1.PodRunning || c.abandoned[attemptOf(other, alive)] {
				continue
			}
			inUse++
			sameJob := alive.Annotations[jobAnnotation] == pod.Annotations[jobAnnotation]
			if sameJob && alive.Annotations[ownerAnnotation] != pod.Annotations[ownerAnnotation] {
				c.failf("promise 1: %s has the pod %s on %s, and the new pod %s on %s", job.Key, alive.Name, other.Name, pod.Name, cluster.Name)
			}
		}
	}
	if limit := quota * len(teams); inUse > limit {
		c.failf("promise 4: with %s on %s, pods request %d CPUs of a quota of %d", pod.Name, cluster.Name, inUse, limit)
	}
}

// syncerStops checks the syncer's part of promise 3: it stops no job whose Assignment says that it is to run.
func (c *checker) syncerStops(cluster *Cluster, key clusterKey, object *unstructured.Unstructured) {
	a := c.world.KCP.assignments.get(client.ObjectKey{Namespace: cluster.Namespace, Name: assignmentOf(object)})
	runs := !kindAt(key).Suspended(object) && outcomeOf(object) == ""
	if runs && a != nil && protocol.StateOf(a) == protocol.Active && a.Status.UID == object.GetUID() {
		c.failf("promise 3: a syncer stops %s on %s, whose Assignment is Active", key.name, cluster.Name)
	}
}

// assignmentChanged checks that a write is one of the protocol's transitions, and the hub's part of promises 3 and 7.
func (c *checker) assignmentChanged(old, a *workload.Assignment, by protocol.Writer) {
	if old == nil {
		return
	}
	from := protocol.StateOf(old)
	if a == nil {
		if protocol.Holds(old) {
			c.failf("Assignment %s was erased while it was %s", old.Name, from)
		}
		return
	}
	to := protocol.StateOf(a)
	if !protocol.CanMove(by, from, to) {
		c.failf("the %s took Assignment %s from %s to %s", by, a.Name, from, to)
	}
	if to == protocol.Abandoned {
		c.abandoned[attemptKey{a.Spec.Target, a.Name}] = true
	}
	job := c.byUID[a.Spec.Source.UID]
	if job == nil {
		return
	}
	if a.Status.Outcome == workload.OutcomeLost && old.Status.Outcome == "" && !protocol.Retired(a) && !c.deletedOnCluster[a.Name] {
		c.failf("promise 3: %s is reported lost, and nobody deleted it on %s", job.Key, a.Spec.Target)
	}
	if by == protocol.Hub && from == protocol.Active && to != from && !c.hasCause(job, a) {
		c.failf("promises 3 and 7: the hub took %s from %s to %s without a cause: %+v", job.Key, from, to, a.Spec.Stop)
	}
}

// hasCause reports whether something that a tenant or the provider did accounts for the end of a run.
func (c *checker) hasCause(job *jobRecord, a *workload.Assignment) bool {
	target := a.Spec.Target
	switch a.Spec.State {
	case workload.StateRemoved:
		// An abandoned attempt can still finish, and its result then counts.
		return c.shown(job) == nil || len(job.finishedIn) > 0 || len(c.deletedOnCluster) > 0 && len(c.abandoned) > 0
	case workload.StateAbandoned:
		return c.declaredDead[target] || job.FailsOver && c.silenced[target]
	}
	switch a.Spec.Stop.Reason {
	case kueue.WorkloadEvictedByPreemption:
		return len(c.jobs) > 1
	case "ClusterDrained":
		return c.drained[target] || c.declaredDead[target]
	default:
		return c.deletedByProvider[a.Name]
	}
}

// unended returns a job that its workspace still has, and does not show as ended, or nil.
func (c *checker) unended() *jobRecord {
	for _, id := range slices.Sorted(maps.Keys(c.jobs)) {
		if shown := c.shown(c.jobs[id]); shown != nil && outcomeOf(shown) == "" {
			return c.jobs[id]
		}
	}
	return nil
}

// checkResults wants every job that shows a result to have had it on a cluster.
func (c *checker) checkResults() {
	for _, id := range slices.Sorted(maps.Keys(c.jobs)) {
		job := c.jobs[id]
		if shown := c.shown(job); shown != nil && len(job.finishedIn) == 0 && len(c.deletedOnCluster) == 0 {
			c.failf("%s shows that it has ended, and no cluster has finished it: %v", job.Key, shown.Object["status"])
		}
	}
}

// leftover names something that remains on the servers, or returns "".
func (c *checker) leftover() string {
	for key := range c.world.KCP.assignments.all() {
		return "Assignment " + key.Name
	}
	for _, cluster := range c.world.Clusters {
		for key := range cluster.objects.all() {
			return key.name + " on " + cluster.Name
		}
		for name := range cluster.pods.all() {
			return "pod " + name + " on " + cluster.Name
		}
	}
	return ""
}

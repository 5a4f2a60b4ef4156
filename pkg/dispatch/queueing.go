package dispatch

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/grants"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// queueing is where and how a job queues.
type queueing struct {
	localQueue string
	// clusterQueue is nil if the LocalQueue leads to none that the workspace may use.
	clusterQueue  *kueue.ClusterQueue
	localStop     kueue.StopPolicy
	priority      int32
	priorityClass *kueue.PriorityClassRef
	maxExecution  *int32
	// podSets are the Workload's, as JSON. Decoded, they would be a fifth of what a waiting job costs in memory.
	podSets []byte
	// inactive follows the Workload's spec.active, the only part of it that the hub obeys.
	inactive bool
	// obstacle keeps the job from being admitted.
	obstacle *queue.Wait
}

// wantsQueue reports whether the job must be admitted for any new run.
func (p *pass) wantsQueue() bool {
	return kinds.QueueName(p.job) != "" || p.settings.queueingOn && p.options.ManageJobsWithoutQueueName
}

// isQueued lets a job that is placed stay as it is when queueing is turned on or off.
func (p *pass) isQueued() bool {
	if a := p.current; a != nil && (attempt.Holds(a) || attempt.Ended(a) || a.Spec.Admission == nil && suspendedByUser(p.job)) {
		return a.Spec.Admission != nil
	}
	return p.wantsQueue()
}

// findQueue returns nil if the job is not queued.
func (p *pass) findQueue(r *request) (*queueing, error) {
	if !p.isQueued() {
		return nil, nil
	}
	podSets, err := json.Marshal(workloadPodSets(r))
	if err != nil {
		return nil, err
	}
	q := &queueing{localQueue: cmp.Or(kinds.QueueName(p.job), names.DefaultLocalQueue), podSets: podSets}
	if a := p.current; a != nil && (attempt.Holds(a) || attempt.Ended(a)) && a.Spec.Admission.LocalQueue != q.localQueue {
		q.localQueue = a.Spec.Admission.LocalQueue
		p.standing.notice = waitf(reasonChangeRefused, "The job stays in LocalQueue %s for as long as it is admitted.", q.localQueue)
	}
	if seconds, err := strconv.ParseInt(p.job.GetLabels()[kinds.MaxExecTimeLabel], 10, 32); err == nil && seconds > 0 {
		q.maxExecution = new(int32(seconds))
	}
	// While a Workload is being replaced, its last word holds.
	if own := slices.DeleteFunc(p.workloadsOf(p.key), func(w *kueue.Workload) bool { return !ownedBy(w, p.job.GetUID()) }); len(own) > 0 {
		p.record.inactive = slices.ContainsFunc(own, func(w *kueue.Workload) bool { return !ptr.Deref(w.Spec.Active, true) })
	}
	q.inactive = p.record.inactive

	var deactivated *queue.Wait
	if q.inactive {
		deactivated = waitf(kueue.WorkloadDeactivated, "The job's Workload is not active. Set its spec.active to true to queue the job again.")
	}
	q.obstacle = cmp.Or(deactivated, p.findClusterQueue(q), p.findPriority(q, r))
	return q, nil
}

func (p *pass) findClusterQueue(q *queueing) *queue.Wait {
	key := p.key.Sibling(q.localQueue)
	var localQueue kueue.LocalQueue
	if p.metadataOf(localQueueResource, key) == nil || !p.tenants.GetInto(localQueueResource, key, &localQueue) {
		if kinds.QueueName(p.job) == "" {
			return waitf(reasonNoLocalQueue, "The job names no queue, and namespace %s has no LocalQueue %s. Create one, or set the label %s.", key.Namespace, key.Name, kinds.QueueNameLabel)
		}
		return waitf(reasonNoLocalQueue, "LocalQueue %s does not exist in namespace %s. Create it, or change the label %s.", key.Name, key.Namespace, kinds.QueueNameLabel)
	}
	q.localStop = ptr.Deref(localQueue.Spec.StopPolicy, kueue.None)
	var obstacle *queue.Wait
	q.clusterQueue, obstacle = p.settings.follow(key.Workspace, &localQueue)
	return obstacle
}

const reasonNoLocalQueue = "LocalQueueNotFound"

// follow returns the ClusterQueue that a LocalQueue leads to, and what keeps its jobs from it.
func (s *settings) follow(workspace string, localQueue *kueue.LocalQueue) (*kueue.ClusterQueue, *queue.Wait) {
	name := string(localQueue.Spec.ClusterQueue)
	clusterQueue := s.clusterQueues[name]
	switch {
	case clusterQueue == nil:
		return nil, waitf("ClusterQueueDoesNotExist", "LocalQueue %s points to ClusterQueue %q, which does not exist. Ask the provider which to use.", localQueue.Name, name)
	case !grants.Allows(clusterQueue, workspace):
		return nil, waitf(reasonNotGranted, "ClusterQueue %s is not granted to this workspace. Ask the provider to run: kubectl kcp workload grant %s %s", name, name, workspace)
	case ptr.Deref(localQueue.Spec.StopPolicy, kueue.None) != kueue.None:
		return clusterQueue, waitf("Stopped", "LocalQueue %s is stopped. Set its spec.stopPolicy to None to go on.", localQueue.Name)
	}
	return clusterQueue, nil
}

const reasonNotGranted = "NotGranted"

// findPriority takes the job's label or, failing that, the first PriorityClass name of its pods that
// is also a WorkloadPriorityClass.
func (p *pass) findPriority(q *queueing, r *request) *queue.Wait {
	if class := p.job.GetLabels()[kinds.PriorityClassLabel]; class != "" {
		value, exists := p.settings.priorities[class]
		if !exists {
			return waitf("PriorityClassNotFound", "WorkloadPriorityClass %s does not exist. Change the label %s, or ask the provider to create it.", class, kinds.PriorityClassLabel)
		}
		q.priority, q.priorityClass = value, kueue.NewWorkloadPriorityClassRef(class)
		return nil
	}
	for _, template := range r.templates {
		if value, exists := p.settings.priorities[template.Spec.PriorityClassName]; exists {
			q.priority, q.priorityClass = value, kueue.NewWorkloadPriorityClassRef(template.Spec.PriorityClassName)
			break
		}
	}
	return nil
}

// queuedAt is the job's place among those of its priority. As in Kueue, a job whose pods did not get
// ready goes to the back, and one that was preempted keeps its place.
func (p *pass) queuedAt() time.Time {
	if a := p.current; a != nil && a.Spec.Stop != nil && a.Spec.Stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout {
		return a.Spec.Stop.Time.Time
	}
	return p.job.GetCreationTimestamp().Add(time.Duration(p.record.arrival.Load()))
}

// workloadsOf returns the cached Workloads of the jobs that have had a key.
func (d *dispatcher) workloadsOf(job jobKey) []*kueue.Workload {
	var workloads []*kueue.Workload
	for _, key := range d.tenants.Controlled(workloadResource, job.Key) {
		w := &kueue.Workload{}
		if !d.tenants.GetInto(workloadResource, key, w) {
			// One that the tenant has made unreadable is outdated like any other, and is replaced.
			metadata := d.tenants.Metadata(workloadResource, key)
			if metadata == nil {
				continue
			}
			w = &kueue.Workload{ObjectMeta: *metadata}
		}
		if owner, ok := ownerOf(key, &w.ObjectMeta); ok && owner == job {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

func ownedBy(w *kueue.Workload, uid types.UID) bool {
	return metav1.GetControllerOfNoCopy(w).UID == uid
}

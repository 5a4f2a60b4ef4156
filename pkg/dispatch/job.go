package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// syncRetry is how soon a job is tried again while its shard's caches fill.
const syncRetry = 200 * time.Millisecond

// pass is one reconciliation of one job.
type pass struct {
	*dispatcher
	key      jobKey
	record   *record
	settings *settings
	now      time.Time

	// job is the tenant's, or nil if it is gone. current speaks for it, and may be nil too.
	job     *unstructured.Unstructured
	current *workload.Assignment
	// standing is what the pass has found out for the tenant.
	standing standing
	// engaged lists the engine's IDs that this pass has submitted or charged. The rest are released.
	engaged []string
}

func (d *dispatcher) reconcileJob(ctx context.Context, key jobKey) error {
	p := &pass{dispatcher: d, key: key, record: d.records.ensure(key), settings: d.settings.Load(), now: time.Now()}
	if err := p.resolve(ctx); err != nil {
		return err
	}
	assignments := d.ledger.of(key.source())
	p.record.assigned = p.record.assigned || len(assignments) > 0
	var err error
	if p.job, err = d.findSource(ctx, key.kind.Resource(), key.Key, assignments); err != nil {
		for _, p.current = range assignments {
			err = errors.Join(err, p.superviseUnseen(ctx))
		}
		p.release()
		return err
	}

	var uid types.UID
	if p.job != nil {
		uid = p.job.GetUID()
	}
	if p.record.uid != uid {
		p.record.uid, p.record.inactive, p.record.retired, p.record.setbacks = uid, false, nil, map[string]setback{}
	}
	p.current = currentOf(assignments, uid, d.term)
	others := slices.DeleteFunc(assignments, func(a *workload.Assignment) bool { return a == p.current })
	p.chargeAll(slices.DeleteFunc(slices.Clone(others), func(a *workload.Assignment) bool { return a.Spec.Source.UID == uid }))

	var errs []error
	for _, other := range others {
		errs = append(errs, p.retire(ctx, other))
	}
	if p.job == nil {
		p.release()
		p.publish(nil)
		d.orphans.AddAfter(key, collectorsTurn)
		if len(others) == 0 {
			d.records.forget(key)
		}
		return errors.Join(errs...)
	}

	p.standing.uid = uid
	decided, err := p.decide(ctx, slices.ContainsFunc(others, attempt.Holds))
	if p.record.unresolved == nil {
		p.release()
	}
	if decided {
		p.standing.assignment = p.current
		p.publish(&p.standing)
	}
	return errors.Join(append(errs, err)...)
}

// decide moves the job one step on. It reports false if it could not yet look at the job.
func (p *pass) decide(ctx context.Context, predecessorRuns bool) (bool, error) {
	if !p.tenants.Synced(p.key.Workspace, append(claimedResources(), p.key.kind.Resource(), workloadResource, localQueueResource)...) {
		p.wakeIn(syncRetry)
		return false, p.superviseUnseen(ctx)
	}
	var preemption *queue.Preempted
	if p.current != nil && attempt.Holds(p.current) {
		preemption = p.engage(p.current)
	}

	request, err := p.intake(ctx)
	if err != nil {
		return false, err
	}
	if before := p.current; before != nil {
		// The request was judged by the Assignment as it was. If that changes, so does the next pass.
		if err := p.supervise(ctx, request, preemption); err != nil || attempt.Holds(before) || attempt.Ended(before) {
			return true, err
		}
	}
	if request == nil {
		return true, nil
	}
	return true, p.await(ctx, request, predecessorRuns)
}

// findSource returns a tenant's object, or nil if it is gone or going. Absence from the cache stops
// nothing: while an Assignment lives, only a live read can show that its source is gone.
func (d *dispatcher) findSource(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, assignments []*workload.Assignment) (*unstructured.Unstructured, error) {
	object, cached := d.tenants.Get(resource, key)
	doubtful := slices.ContainsFunc(assignments, func(a *workload.Assignment) bool {
		return !attempt.Retired(a) && (!cached || a.Spec.Source.UID != object.GetUID())
	})
	if doubtful || cached && !d.tenants.Whole(ctx, key.Workspace, resource) {
		var err error
		if object, err = d.tenants.ReadRecorded(ctx, recordedShard(assignments), resource, key); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	if object == nil || object.GetDeletionTimestamp() != nil {
		return nil, nil
	}
	return object, nil
}

func (p *pass) chargeAll(assignments []*workload.Assignment) {
	for _, a := range assignments {
		if attempt.Holds(a) {
			p.engage(a)
		}
	}
}

func (p *pass) engage(a *workload.Assignment) *queue.Preempted {
	p.engaged = append(p.engaged, p.key.id(a.Spec.Source.UID))
	return p.charge(p.key, a)
}

func (p *pass) release() {
	p.scheduler.keepOnly(p.key, p.engaged...)
}

// charge tells the engine what an Assignment holds, if anything, and returns the order to preempt it.
func (d *dispatcher) charge(key jobKey, a *workload.Assignment) *queue.Preempted {
	if !attempt.Holds(a) {
		return nil
	}
	// The hub wrote the spec. Were it damaged, the admission would still be charged.
	accepted, _ := acceptedJob(a)
	podSets, _, _ := readPodSets(key.kind, accepted)
	for i, podSet := range podSets {
		podSets[i].Count = heldPods(a, podSet.Name, podSet.Count)
	}
	job := queue.Job{ID: key.id(a.Spec.Source.UID), PodSets: podSets, Spread: queue.Spread(kinds.JobSpread(accepted))}
	if admission := a.Spec.Admission; admission != nil {
		job.ClusterQueue, job.Priority, job.QueuedAt = admission.ClusterQueue, admission.Priority, admission.QueuedAt.Time
	}
	return d.scheduler.hold(key, job, queue.Reservation{
		Target:     a.Spec.Target,
		Assignment: a.Name,
		Admission:  heldAdmission(a),
		Since:      a.Spec.RunSince.Time,
		Stopping:   !attempt.Running(a),
	})
}

// publish hands the job's standing to the mirror, and has its LocalQueue counted again.
func (p *pass) publish(current *standing) {
	if current != nil {
		// A copy, so that the record does not keep the whole pass alive.
		current = new(*current)
	}
	for _, standing := range []*standing{p.record.standing.Swap(current), current} {
		if standing != nil && standing.queueing != nil {
			p.localQueues.AddAfter(p.key.Sibling(standing.queueing.localQueue), queueStatusDelay)
		}
	}
	p.mirrors.Add(p.key)
}

// metadataOf reads another object of the job's workspace from the cache, and wakes the job when it changes.
func (p *pass) metadataOf(resource schema.GroupVersionResource, key kcp.Key) *metav1.ObjectMeta {
	p.records.noteRead(p.key, reference{resource, key})
	return p.tenants.Metadata(resource, key)
}

func (p *pass) wakeIn(delay time.Duration) {
	p.jobs.AddAfter(p.key, delay)
}

// due reports whether a time has come. If not, the job is woken when it does.
func (p *pass) due(at time.Time) bool {
	if left := at.Sub(p.now); left > 0 {
		p.wakeIn(left)
		return false
	}
	return true
}

package queue

import (
	"sort"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// lot is the candidates that are left in one queue, best victim first, after those that are stopping
// anyway. A search needs few of a cohort's jobs, so each is looked at only when its turn comes.
type lot struct {
	search *preemption
	queue  *clusterQueue
	// first is nil if there is none.
	first *holding
	// rest is what is left of the sweep for the jobs that are stopping, or of that for the others.
	rest     []*holding
	stopping bool
}

// lotIn returns the jobs of a queue that the policy lets the job preempt. As in Kueue, the jobs of an
// inactive queue are left alone.
func (p *preemption) lotIn(q *clusterQueue) lot {
	l := lot{search: p, queue: q}
	if q.active() {
		l.sweep(q.stopping > 0)
		l.pop()
	}
	return l
}

func (l *lot) sweep(stopping bool) {
	l.stopping, l.rest = stopping, l.search.job.notAbove(l.queue, l.search.policyFor(l.queue))
}

func (l *lot) pop() *holding {
	return l.popAndSkip(func(*holding) bool { return false })
}

// popAndSkip is pop, and also drops the candidates that follow, for as long as they are of no use.
func (l *lot) popAndSkip(isOfNoUse func(*holding) bool) *holding {
	popped := l.first
	for l.first = nil; l.first == nil && (len(l.rest) > 0 || l.stopping); {
		if len(l.rest) == 0 {
			l.sweep(false)
			continue
		}
		if h := l.rest[0]; h.stopping == l.stopping && !isOfNoUse(h) && l.search.mayTake(h) {
			l.first = h
		}
		l.rest = l.rest[1:]
	}
	return popped
}

func (p *preemption) mayTake(h *holding) bool {
	isInTheWay := h.charges.touchAny(p.contested) && (p.only == nil || p.only(h))
	if !isInTheWay || !p.job.mayPreempt(h, p.policyFor(h.queue)) {
		return false
	}
	if until := h.protectedUntil(); until > p.engine.now && h.queue.MinRunTime > 0 && !h.stopping {
		p.engine.setAlarm(p.queue.tree, until)
		return false
	}
	return true
}

// mayPreempt leaves aside whose quota the other job uses, and how long it has run.
func (j *job) mayPreempt(h *holding, policy kueue.PreemptionPolicy) bool {
	return j.outranks(h, policy) && !h.target.Silent && !h.tookOverFrom(j) && !j.triedInVain(h)
}

func (h *holding) protectedUntil() moment { return momentOf(h.since).add(h.queue.MinRunTime) }

func (p *preemption) policyFor(q *clusterQueue) kueue.PreemptionPolicy {
	if q == p.queue {
		return p.queue.within
	}
	return p.queue.reclaim
}

// notAbove returns the first of a queue's holdings, among which are all that the job outranks.
func (j *job) notAbove(q *clusterQueue, policy kueue.PreemptionPolicy) []*holding {
	switch policy {
	case kueue.PreemptionPolicyNever:
		return nil
	case kueue.PreemptionPolicyAny:
		return q.holdings
	}
	return q.holdings[:sort.Search(len(q.holdings), func(i int) bool {
		priority := q.holdings[i].priority
		return priority > j.priority || priority == j.priority && policy == kueue.PreemptionPolicyLowerPriority
	})]
}

func (j *job) outranks(h *holding, policy kueue.PreemptionPolicy) bool {
	switch policy {
	case kueue.PreemptionPolicyAny:
		return true
	case kueue.PreemptionPolicyLowerPriority:
		return h.priority < j.priority
	case kueue.PreemptionPolicyLowerOrNewerEqualPriority:
		return h.priority < j.priority || (h.priority == j.priority && h.queuedAt.After(j.queuedAt))
	default:
		return false
	}
}

// reasonToPreempt is that of a job which stays within its queue's nominal quota.
func (q *clusterQueue) reasonToPreempt(h *holding) string {
	if h.queue == q {
		return kueue.InClusterQueueReason
	}
	return kueue.InCohortReclamationReason
}

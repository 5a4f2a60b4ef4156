package chronicle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// This file is pure.

// ofStanding tells that a job exists, where it queues, and whether it has ended other than on a cluster.
func ofStanding(key tenant.JobKey, s *standing.Standing, now time.Time) history.Entry {
	identity := history.Job{Workspace: key.Workspace, Namespace: key.Namespace, Kind: s.Kind.Name(), Name: key.Name, UID: s.UID}
	entry := history.Entry{ID: identity.ID(), At: now, Job: &identity, Created: s.Created.UTC()}
	entry.HasEnded = s.Assignment != nil && protocol.Ended(s.Assignment)
	if q := s.Queueing; q != nil {
		entry.Queue, entry.Priority = q.ClusterQueue, q.Priority
	}
	if endsOffCluster(s) {
		state, why := s.State(nil)
		entry.End = &history.Event{Time: now, Action: state}
		if why != nil {
			entry.End.Cause, entry.End.Detail = why.Reason, why.Message
		}
	}
	return entry
}

func endsOffCluster(s *standing.Standing) bool {
	return s.Stopped != nil || s.Invalid != "" || s.ShownOutcome != ""
}

// tellsMore reports whether ofStanding has something to say of a job's standing that it did not say of the one before.
func tellsMore(before, after *standing.Standing) bool {
	if endsOffCluster(before) != endsOffCluster(after) {
		return true
	}
	was, is := before.Queueing, after.Queueing
	return is != nil && (was == nil || was.ClusterQueue != is.ClusterQueue || was.Priority != is.Priority)
}

// ofAssignment tells the state of an Assignment's latest run, and the job's result if it has one.
func ofAssignment(a *workload.Assignment, now time.Time) history.Entry {
	source := a.Spec.Source
	identity := history.Job{Workspace: source.Workspace, Namespace: source.Namespace, Kind: source.Kind, Name: source.Name, UID: source.UID}
	run := &history.RunState{
		RunID:    history.RunID{Attempt: a.Spec.Attempt, Number: a.Spec.Run, Cluster: a.Spec.Target},
		Admitted: sharpen(a.Spec.RunSince.Time, now),
		Order:    orderOf(a, now),
		IsOver:   !protocol.Holds(a),
		Cause:    string(a.Status.Outcome),
	}
	if admission := a.Spec.Admission; admission != nil {
		run.Queue, run.Priority = admission.ClusterQueue, admission.Priority
	}
	if protocol.Started(a) {
		run.Holding = amountsOf(a)
		run.Started = run.Admitted
		if at := a.Status.StartedAt; at != nil {
			run.Started = at.UTC()
		}
	}
	if run.IsOver {
		run.Ended = endOf(a, run)
	}
	return history.Entry{ID: identity.ID(), At: now, Job: &identity, Run: run, End: resultOf(a, now)}
}

// sharpen replaces a time that kcp has cut to the second, if that second is the present one.
func sharpen(stored, now time.Time) time.Time {
	if stored.Unix() == now.Unix() {
		return now
	}
	return stored.UTC()
}

// endOf returns the zero time if the Assignment does not say when its run ended, as that of an earlier release's syncer does not.
func endOf(a *workload.Assignment, run *history.RunState) time.Time {
	switch isOrdered := run.Order != nil; {
	case isOrdered && !protocol.Started(a):
		return run.Order.Time
	case isOrdered && protocol.StateOf(a) == protocol.Abandoned:
		// The hub's own clock has timed this, from the admission.
		return run.Started.Add(run.Order.Time.Sub(run.Admitted))
	case protocol.Started(a) && a.Status.StartedAt != nil && a.Status.StoppedAt != nil:
		return a.Status.StoppedAt.UTC()
	}
	return time.Time{}
}

func orderOf(a *workload.Assignment, now time.Time) *history.Event {
	stop := a.Spec.Stop
	switch {
	case protocol.StateOf(a) == protocol.Removing && !protocol.Ended(a):
		return &history.Event{Time: now, Action: history.ActionStopping, Cause: string(protocol.Removed), Detail: protocol.RemovalDetail}
	case stop == nil || a.Spec.State == workload.StateRunning || a.Spec.State == workload.StateRemoved:
		return nil
	}
	order := &history.Event{Time: sharpen(stop.Time.Time, now), Action: history.ActionStopping, Cause: stop.Reason, Detail: stop.Message}
	if a.Spec.State == workload.StateAbandoned {
		order.Action = history.ActionAbandoned
	} else if stop.Reason == kueue.WorkloadEvictedByPreemption {
		order.Action, order.Cause, order.Other = history.ActionPreempted, stop.Cause, stop.PreemptedBy
	}
	return order
}

// ofPreemptor returns the entry for the story of the job that a victim's entry names, if it names one.
func ofPreemptor(victim history.Entry) (history.Entry, bool) {
	order := victim.Run.Order
	if order == nil || order.Other == "" {
		return history.Entry{}, false
	}
	return history.Entry{ID: order.Other, At: victim.At, Note: &history.Event{Time: order.Time, Action: history.ActionPreempting, Cause: order.Cause, Other: victim.ID}}, true
}

// resultOf is nil until the job has ended and its pods are gone.
func resultOf(a *workload.Assignment, now time.Time) *history.Event {
	switch {
	case !protocol.Ended(a) || protocol.Holds(a):
		return nil
	case a.Status.Outcome == workload.OutcomeSucceeded:
		return &history.Event{Time: now, Action: protocol.JobComplete}
	}
	why := standing.Failure(a)
	return &history.Event{Time: now, Action: protocol.JobFailed, Cause: why.Reason, Detail: why.Message}
}

// amountsOf returns what a run is charged or, if it is not queued, what its pods request. For a run that is over
// that is what it began with, which counts only if nobody has recorded it while it ran.
func amountsOf(a *workload.Assignment) []history.Amount {
	if !protocol.Holds(a) {
		a = new(*a)
		a.Status.NeededPods = nil
	}
	held := map[history.Resource]float64{}
	add := func(usage corev1.ResourceList, flavors map[corev1.ResourceName]string) {
		for name, quantity := range usage {
			held[history.Resource{Flavor: flavors[name], Name: string(name)}] += quantity.AsApproximateFloat64()
		}
	}
	if admission := standing.HeldAdmission(a); admission != nil {
		for _, podSet := range admission.PodSets {
			add(standing.UsageOf(podSet), podSet.Flavors)
		}
	} else {
		add(job.HeldRequests(a), nil)
	}

	var amounts []history.Amount
	for resource, amount := range held {
		if amount > 0 {
			amounts = append(amounts, history.Amount{Resource: resource, Held: amount})
		}
	}
	slices.SortFunc(amounts, func(a, b history.Amount) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Flavor, b.Flavor))
	})
	return amounts
}

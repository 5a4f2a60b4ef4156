package history

import (
	"fmt"
	"slices"
)

// Moment is an event in a job's timeline.
type Moment struct {
	Event
	// RunID is zero for an event that belongs to no run.
	Run RunID `json:"of,omitzero"`
	// OtherJob is the job that Other is the ID of. It is nil if that job is forgotten, or not the reader's to see.
	OtherJob *Job `json:"otherJob,omitempty"`
	// User is set for a session.
	User string `json:"user,omitempty"`
}

// Timeline returns the story's events in order, with those of the sessions in its pods.
func (s *Story) Timeline(sessions ...Session) []Moment {
	moments := []Moment{{Event: Event{Time: s.Created, Action: ActionSubmitted}}}
	add := func(run RunID, event *Event) {
		if event != nil && !event.Time.IsZero() {
			moments = append(moments, Moment{Event: *event, Run: run})
		}
	}
	for _, note := range s.Notes {
		add(RunID{}, &note)
	}
	for _, run := range s.Runs {
		add(run.RunID, run.admission())
		add(run.RunID, &Event{Time: run.Started, Action: ActionStarted})
		add(run.RunID, run.order())
		add(run.RunID, run.stop())
	}
	for _, session := range sessions {
		moments = append(moments, session.Moments()...)
	}
	add(RunID{}, s.End)
	add(RunID{}, s.Deletion)
	slices.SortStableFunc(moments[1:], func(a, b Moment) int { return a.Time.Compare(b.Time) })
	return moments
}

func (r *Run) admission() *Event {
	if r.Queue == "" {
		return &Event{Time: r.Admitted, Action: ActionAdmitted, Cause: "Unqueued"}
	}
	return &Event{Time: r.Admitted, Action: ActionAdmitted, Cause: "QuotaReserved", Detail: fmt.Sprintf("In ClusterQueue %s.", r.Queue)}
}

// order stays between the run's start and its end, although three clocks have given the times.
func (r *Run) order() *Event {
	if r.Order == nil {
		return nil
	}
	order := *r.Order
	order.Time = latest(order.Time, latest(r.Admitted, r.Started))
	if !r.Ended.IsZero() {
		order.Time = earliest(order.Time, r.Ended)
	}
	return &order
}

func (r *Run) stop() *Event {
	stop := &Event{Time: r.Ended, Action: ActionStopped, Cause: r.Cause}
	if r.IsUntimed {
		stop.Detail = "The run ended at this time or later, while nothing was recorded."
	}
	return stop
}

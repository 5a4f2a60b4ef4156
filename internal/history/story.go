// Package history says what is remembered of each job, and what its runs have used. It is pure: the hub's observations
// go in as entries, and stories and charges come out. Package store keeps those, and package recorder feeds it.
//
// An entry tells a state and not a change, so telling it twice, or after a change of leader, counts nothing twice.
package history

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/protocol"
)

// The types in this file are stored as JSON, so fields are only ever added.

// Job identifies a job.
type Job struct {
	// Workspace is a logical cluster name.
	Workspace string    `json:"workspace"`
	Namespace string    `json:"namespace"`
	Kind      string    `json:"kind"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// ID is the job's key in the store.
func (j Job) ID() string { return protocol.JobID(j.Workspace, j.UID) }

// Story is all that is remembered of one job.
type Story struct {
	Job
	// Submitter is empty if it is unknown.
	Submitter string    `json:"submitter,omitempty"`
	Created   time.Time `json:"created"`
	// Queue is the ClusterQueue.
	Queue    string `json:"queue,omitempty"`
	Priority int32  `json:"priority,omitempty"`

	// End has the action Complete or Failed.
	End *Event `json:"end,omitempty"`
	// Deletion has a cause if nobody saw it happen.
	Deletion *Event `json:"deletion,omitempty"`
	// Notes are the events that belong to no run.
	Notes []Event `json:"notes,omitempty"`
	Runs  []Run   `json:"runs,omitempty"`
	// EarlierRuns counts those that were dropped to keep the story short. Their usage remains.
	EarlierRuns int `json:"earlierRuns,omitempty"`
}

// Event is one thing that happened to a job.
type Event struct {
	Time   time.Time `json:"time"`
	Action string    `json:"action"`
	// Cause is one word to search by, and Detail a sentence.
	Cause  string `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Other is the ID of the job that preempted this one, or that this one preempted.
	Other string `json:"other,omitempty"`
}

// The actions of events. A job's end has its state for an action.
const (
	ActionSubmitted  = "Submitted"
	ActionWaiting    = "Waiting"
	ActionPreempting = "Preempting"
	ActionAdmitted   = "Admitted"
	ActionStarted    = "Started"
	ActionPreempted  = "Preempted"
	ActionStopping   = "Stopping"
	ActionAbandoned  = "Abandoned"
	ActionStopped    = "Stopped"
	ActionDeleted    = "Deleted"
)

// CauseUnseen is that of an end which no hub recorded, and whose time is therefore a guess.
const CauseUnseen = "Unseen"

// RunID tells a job's runs apart. A deposed hub can give a second cluster the same numbers.
type RunID struct {
	Attempt int32  `json:"attempt"`
	Number  int32  `json:"run"`
	Cluster string `json:"cluster"`
}

func (r RunID) compare(other RunID) int {
	return cmp.Or(cmp.Compare(r.Attempt, other.Attempt), cmp.Compare(r.Number, other.Number), cmp.Compare(r.Cluster, other.Cluster))
}

// Run is one stretch of a job on a cluster.
type Run struct {
	RunID
	Queue    string    `json:"queue,omitempty"`
	Admitted time.Time `json:"admitted"`
	// Started is zero for a run that was withdrawn, and Ended while it may have pods.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Order is the hub's order to stop, if there was one.
	Order *Event `json:"order,omitempty"`
	// Cause says why it ended.
	Cause string `json:"cause,omitempty"`
	// IsUntimed means that it ended at Ended or later, and so may have used more.
	IsUntimed bool `json:"untimed,omitempty"`

	// Used is what the run has held from its start until Counted. It has held Holding since then.
	Used    []Used    `json:"used,omitempty"`
	Counted time.Time `json:"counted,omitzero"`
	Holding []Amount  `json:"holding,omitempty"`
}

// Resource is one resource in one flavor. A job that is not queued has no flavors.
type Resource struct {
	Flavor string `json:"flavor,omitempty"`
	Name   string `json:"resource"`
}

// Amount is how much of a resource a run holds, in its base unit: cores, bytes or devices.
type Amount struct {
	Resource
	Held float64 `json:"held"`
	// Borrowed is the part of that which is beyond its queue's nominal quota.
	Borrowed float64 `json:"borrowed,omitempty"`
}

// Used is an Amount over time.
type Used struct {
	Resource
	Seconds
}

// Seconds are resource-seconds, in the resource's base unit.
type Seconds struct {
	Held     float64 `json:"heldSeconds"`
	Borrowed float64 `json:"borrowedSeconds,omitempty"`
	// Lost is what runs held that were then preempted.
	Lost float64 `json:"lostSeconds,omitempty"`
}

// Plus returns the sum.
func (s Seconds) Plus(other Seconds) Seconds {
	return Seconds{s.Held + other.Held, s.Borrowed + other.Borrowed, s.Lost + other.Lost}
}

// StateDeleted is that of a job which was deleted before it ended.
const StateDeleted = "Deleted"

// States lists those that a story can have.
func States() []string {
	return []string{protocol.JobWaiting, protocol.JobRunning, protocol.JobComplete, protocol.JobFailed, StateDeleted}
}

// State is one of States.
func (s *Story) State() string {
	switch {
	case s.End != nil:
		return s.End.Action
	case s.Deletion != nil:
		return StateDeleted
	case s.HasOpenRun():
		return protocol.JobRunning
	default:
		return protocol.JobWaiting
	}
}

// HasOpenRun reports whether a run has yet to end.
func (s *Story) HasOpenRun() bool {
	return slices.ContainsFunc(s.Runs, func(run Run) bool { return run.Ended.IsZero() })
}

// Untimed returns the earliest possible end of each run whose real end is unknown.
func (s *Story) Untimed() (ends []time.Time) {
	for _, run := range s.Runs {
		if run.IsUntimed {
			ends = append(ends, run.Ended)
		}
	}
	return ends
}

// Cluster returns that of the last run, or "".
func (s *Story) Cluster() string {
	if len(s.Runs) == 0 {
		return ""
	}
	return s.Runs[len(s.Runs)-1].Cluster
}

// Closed returns when the job ceased to wait and run, or the zero time if it has not. Retention counts from then.
func (s *Story) Closed() time.Time {
	last := cmp.Or(s.End, s.Deletion)
	if last == nil || s.HasOpenRun() {
		return time.Time{}
	}
	closed := latest(last.Time, s.Created)
	for _, run := range s.Runs {
		closed = latest(closed, run.Ended)
	}
	return closed
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// within moves a time into a period. The period's start wins if that is after its end.
func within(t, from, until time.Time) time.Time { return latest(earliest(t, until), from) }

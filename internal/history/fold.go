package history

import (
	"cmp"
	"slices"
	"time"
)

// A story keeps its latest runs and notes.
const (
	maxRuns  = 50
	maxNotes = 100
)

// Entry is what the hub knows of a job at one time. All but ID and At may be empty.
type Entry struct {
	ID string
	At time.Time
	// Job is nil in an entry that is worth nothing unless the job has a story.
	Job *Job
	// Created is set by whoever has just seen the job in its workspace. Queue and Priority then count too.
	Created  time.Time
	Queue    string
	Priority int32
	// HasEnded is for a job whose End another entry tells.
	HasEnded bool

	Run      *RunState
	Note     *Event
	End      *Event
	Deletion *Event
}

// RunState is what an Assignment says of its present run.
type RunState struct {
	RunID
	Queue    string
	Priority int32
	Admitted time.Time
	// Started is zero until the start is recorded. It is by the cluster's clock, which may be wrong.
	Started time.Time
	Holding []Amount
	Order   *Event

	// IsOver is true once the run has no pods. Ended is by the same clock as Started, or zero if that has not been read.
	IsOver bool
	Ended  time.Time
	// IsUntimed means that it ended at a time that nobody knows, and not just now.
	IsUntimed bool
	// Cause is empty unless the job has ended by itself.
	Cause string
}

// Submission is the webhook's word on who has created a job.
type Submission struct {
	ID, User string
	At       time.Time
}

// Account is what usage is added up by.
type Account struct {
	Workspace, Namespace, Submitter, Queue, Cluster string
	Resource
}

// Charge is usage that is spread evenly over a period, which may be an instant.
type Charge struct {
	Account
	From, Until time.Time
	Seconds
}

// Begin returns the story that an entry starts, or nil if it starts none. Horizon is the time before which closed stories
// have been deleted: a job that had ended by then stays forgotten, even if its workspace still has it.
func Begin(entry Entry, horizon time.Time) *Story {
	if entry.Job == nil {
		return nil
	}
	story := &Story{Job: *entry.Job, Created: entry.At}
	switch {
	case !entry.Created.IsZero():
		story.Created = entry.Created
	case entry.Run != nil:
		story.Created = entry.Run.Admitted
	}
	if (entry.End != nil || entry.HasEnded) && story.Created.Before(horizon) {
		return nil
	}
	return story
}

// Fold takes an entry into the story, and returns the usage that was not charged before.
func (s *Story) Fold(entry Entry, horizon time.Time) (charges []Charge) {
	if !entry.Created.IsZero() {
		s.Created = entry.Created
		if entry.Queue != "" {
			s.Queue, s.Priority = entry.Queue, entry.Priority
		}
		if s.Deletion != nil && s.Deletion.Cause == CauseUnseen {
			// Its shard was only slow to answer.
			s.Deletion = nil
		}
	}
	if entry.Run != nil {
		charges = s.foldRun(entry.Run, entry.At, horizon)
	}
	if entry.Note != nil {
		s.note(*entry.Note)
	}
	if s.End == nil && entry.End != nil {
		s.End = new(*entry.End)
		if entry.Run != nil && entry.Run.IsOver {
			s.End.Time = s.endOf(entry.Run.RunID, s.End.Time)
		}
	}
	s.Deletion = cmp.Or(s.Deletion, entry.Deletion)
	return charges
}

func (s *Story) endOf(id RunID, otherwise time.Time) time.Time {
	if i, found := s.findRun(id); found {
		return s.Runs[i].Ended
	}
	return otherwise
}

func (s *Story) findRun(id RunID) (int, bool) {
	return slices.BinarySearchFunc(s.Runs, id, func(run Run, id RunID) int { return run.compare(id) })
}

// note passes over a reason to wait that the job has had since its last admission, and over an event that is told again.
func (s *Story) note(event Event) {
	var admitted time.Time
	if len(s.Runs) > 0 {
		admitted = s.Runs[len(s.Runs)-1].Admitted
	}
	isRepeat := func(known Event) bool {
		isSame := known.Action == event.Action && known.Cause == event.Cause && known.Other == event.Other
		isPresentWait := event.Action == ActionWaiting && !known.Time.Before(admitted)
		return isSame && (isPresentWait || known.Time.Unix() == event.Time.Unix())
	}
	if !slices.ContainsFunc(s.Notes, isRepeat) {
		s.Notes = append(s.Notes, event)
		s.Notes = s.Notes[max(0, len(s.Notes)-maxNotes):]
	}
}

func (s *Story) foldRun(state *RunState, at, horizon time.Time) []Charge {
	i, found := s.findRun(state.RunID)
	if !found {
		// Such a run may have been charged, and then been dropped from the story, or deleted with it.
		mayBeDropped := s.EarlierRuns > 0 && i == 0
		if mayBeDropped || state.IsOver && state.Admitted.Before(horizon) {
			return nil
		}
		s.Runs = slices.Insert(s.Runs, i, Run{RunID: state.RunID, Queue: state.Queue, Admitted: state.Admitted})
		if !state.IsOver && s.End != nil && s.End.Time.Before(state.Admitted) {
			// The job's owner had written a result into its status, and has taken that back.
			s.End = nil
		}
		if s.Queue == "" {
			s.Queue, s.Priority = state.Queue, state.Priority
		}
	}
	run := &s.Runs[i]
	if !run.Ended.IsZero() {
		return nil
	}
	run.Order = cmp.Or(run.Order, state.Order)
	if run.Started.IsZero() && !state.Started.IsZero() {
		run.Started = within(state.Started, run.Admitted, at.Add(-state.length()))
		run.Counted, run.Holding = run.Started, state.Holding
	}

	var charges []Charge
	switch {
	case state.IsOver:
		run.IsUntimed = state.IsUntimed && !run.Started.IsZero()
		charges = s.end(run, state.endFor(run, at), state.Cause)
	case !run.Started.IsZero() && !at.Before(run.Counted) && !slices.Equal(run.Holding, state.Holding):
		charges = s.charge(run, at)
		run.Holding = state.Holding
	}
	for len(s.Runs) > maxRuns && !s.Runs[0].Ended.IsZero() {
		s.Runs = s.Runs[1:]
		s.EarlierRuns++
	}
	return charges
}

// length is 0 unless the cluster has timed the whole run.
func (r *RunState) length() time.Duration {
	if r.Started.IsZero() || r.Ended.IsZero() {
		return 0
	}
	return max(0, r.Ended.Sub(r.Started))
}

// endFor trusts a cluster's clock only for how long the run took.
func (r *RunState) endFor(run *Run, at time.Time) time.Time {
	switch {
	case r.IsUntimed:
		return run.Counted
	case r.Ended.IsZero():
		return at
	case r.Started.IsZero():
		return earliest(r.Ended, at)
	default:
		return earliest(run.Started.Add(r.length()), at)
	}
}

func (s *Story) end(run *Run, at time.Time, cause string) []Charge {
	run.Ended = latest(at, latest(run.Admitted, run.Counted))
	charges := s.charge(run, run.Ended)
	run.Holding, run.Counted = nil, time.Time{}

	var order Event
	if run.Order != nil {
		order = *run.Order
	}
	run.Cause = cmp.Or(cause, order.Cause, "Removed")
	hasResult := cause != "" && cause != CauseUnseen
	if order.Action != ActionPreempted || hasResult {
		return charges
	}
	for i, used := range run.Used {
		run.Used[i].Lost = used.Held
		charges = append(charges, Charge{s.account(run, used.Resource), run.Ended, run.Ended, Seconds{Lost: used.Held}})
	}
	return charges
}

// charge counts what a run has held up to a time.
func (s *Story) charge(run *Run, until time.Time) []Charge {
	charges := s.accrued(run, until)
	for _, charge := range charges {
		i := slices.IndexFunc(run.Used, func(used Used) bool { return used.Resource == charge.Resource })
		if i < 0 {
			i = len(run.Used)
			run.Used = append(run.Used, Used{Resource: charge.Resource})
		}
		run.Used[i].Seconds = run.Used[i].Plus(charge.Seconds)
	}
	run.Counted = latest(run.Counted, until)
	return charges
}

func (s *Story) accrued(run *Run, until time.Time) (charges []Charge) {
	if !until.After(run.Counted) {
		return nil
	}
	seconds := until.Sub(run.Counted).Seconds()
	for _, amount := range run.Holding {
		charges = append(charges, Charge{
			s.account(run, amount.Resource), run.Counted, until, Seconds{Held: amount.Held * seconds, Borrowed: amount.Borrowed * seconds},
		})
	}
	return charges
}

func (s *Story) account(run *Run, resource Resource) Account {
	return Account{s.Workspace, s.Namespace, s.Submitter, run.Queue, run.Cluster, resource}
}

// CountUntil charges the open runs up to a time. A reader calls it on its own copy, to see usage that is not stored yet.
func (s *Story) CountUntil(now time.Time) (charges []Charge) {
	for i := range s.Runs {
		if run := &s.Runs[i]; run.Ended.IsZero() && !run.Started.IsZero() {
			charges = append(charges, s.charge(run, now)...)
		}
	}
	return charges
}

// Census is what a hub had at one time. Whatever the store has open from before then, and the census lacks, has ended unseen.
type Census struct {
	At time.Time
	// Entries has one for each job, and one for each Assignment.
	Entries []Entry
}

// Settle ends the runs, and the job, that a census lacks. Entries are those that it has of the job. LastSeen is when
// the history was last known to be complete.
func (s *Story) Settle(entries []Entry, censusAt, lastSeen time.Time) (charges []Charge) {
	for i := range s.Runs {
		run := &s.Runs[i]
		isPresent := slices.ContainsFunc(entries, func(e Entry) bool { return e.Run != nil && e.Run.RunID == run.RunID })
		if run.Ended.IsZero() && !isPresent && run.Admitted.Before(censusAt) {
			run.IsUntimed = true
			charges = append(charges, s.end(run, lastSeen, CauseUnseen)...)
		}
	}
	if len(entries) == 0 && s.Deletion == nil && s.Created.Before(censusAt) {
		s.Deletion = &Event{Time: latest(lastSeen, s.Created), Action: ActionDeleted, Cause: CauseUnseen, Detail: "The job went at this time or later, while nothing was recorded."}
	}
	return charges
}

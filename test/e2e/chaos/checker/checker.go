// Package checker judges a run by what the clusters themselves show. It shares no code with the
// product, and reads none of its objects, labels or annotations.
package checker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Labels that the submitter puts on each job and on its pods.
const (
	// JobLabel holds a name that no other job of the run has.
	JobLabel = "chaos.example.com/job"
	// QueueLabel names the queue whose quota the job uses.
	QueueLabel = "chaos.example.com/queue"
	// FailoverLabel marks a job whose owner accepts a second run once its cluster is silent.
	FailoverLabel = "chaos.example.com/failover"
	// CalmLabel marks a job that nothing may preempt.
	CalmLabel = "chaos.example.com/calm"
)

// Limit is the most that the pods of some queues may request together.
type Limit struct {
	Queues   []string
	MilliCPU int64
}

// Execution is one Job or JobSet object on one cluster.
type Execution struct {
	Cluster, UID, Job string
	Failover, Calm    bool
	// Halted is true while it is suspended, and once it is being deleted.
	Halted  bool
	Created time.Time
	// Finished is zero until the object has succeeded or failed.
	Finished time.Time
}

// Pod is a pod of an Execution.
type Pod struct {
	Cluster, Namespace, Name, UID string
	Execution, Job, Queue         string
	Failover                      bool
	MilliCPU                      int64
	Created                       time.Time
	// Alive is true until the pod has finished or is gone. A terminating pod is alive.
	Alive bool
}

// Kind is the promise that a Violation breaks.
type Kind string

// The kinds of violation.
const (
	Overlap  Kind = "overlapping runs"
	Rerun    Kind = "rerun of a finished job"
	Overrun  Kind = "exceeded quota"
	Lost     Kind = "lost job"
	Leftover Kind = "leftover object"
	Needless Kind = "needless stop"
	// Mischarge is found by AuditCharges.
	Mischarge Kind = "wrong charge"
)

// Violation is a broken promise.
type Violation struct {
	Kind Kind
	// Job is empty for a violation that concerns several.
	Job    string
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s %s", v.Kind, v.Job, v.Detail) }

// Checker collects what happens, and finds the violations.
type Checker struct {
	limits []Limit
	// stillAlive reads a pod from its cluster now. Two watches can lag by different amounts, so
	// what they seem to show together is only a suspicion.
	stillAlive func(context.Context, Pod) bool
	// note adds to the run's timeline.
	note func(job, text string)

	mu         sync.Mutex
	executions map[string]*execution
	alive      map[string]Pod
	lives      map[string]Life
	fates      map[string]fate
	licences   []*licence
	violations []Violation
	figures    Figures
}

type execution struct {
	Execution
	firstPod time.Time
	// hasRun is true once it has been seen and not halted.
	hasRun bool
}

// fate is what the submitter knows of a job. A zero time means not yet.
type fate struct{ reported, deleted time.Time }

// Figures say how much a run has exercised.
type Figures struct {
	Jobs, Pods int
	// Moved counts the jobs that had pods in more than one Execution, and Doubled those that did so
	// at one time, or after finishing, as the promises allow.
	Moved, Doubled int
	// PeakMilliCPU has the most that was requested at once, for each Limit.
	PeakMilliCPU []int64
	doubled      map[string]bool
}

// New returns a Checker that has seen nothing.
func New(limits []Limit, stillAlive func(context.Context, Pod) bool, note func(job, text string)) *Checker {
	return &Checker{
		limits: limits, stillAlive: stillAlive, note: note,
		executions: map[string]*execution{}, alive: map[string]Pod{}, lives: map[string]Life{}, fates: map[string]fate{},
		figures: Figures{PeakMilliCPU: make([]int64, len(limits)), doubled: map[string]bool{}},
	}
}

// Submitted records that a job must finish, unless it is deleted.
func (c *Checker) Submitted(job string) { c.learn(job, func(*fate) {}) }

// Reported records that a job's workspace shows it finished.
func (c *Checker) Reported(job string, at time.Time) { c.learn(job, func(f *fate) { f.reported = at }) }

// Deleted records that a job's owner has deleted it.
func (c *Checker) Deleted(job string, at time.Time) { c.learn(job, func(f *fate) { f.deleted = at }) }

func (c *Checker) learn(job string, change func(*fate)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.fates[job]
	change(&known)
	c.fates[job] = known
}

// Unfinished returns the submitted jobs that are neither reported nor deleted.
func (c *Checker) Unfinished() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.fates)), func(job string) bool { return c.fates[job] != fate{} })
}

// SeeExecution takes in a version of a Job or a JobSet.
func (c *Checker) SeeExecution(seen Execution) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.execution(seen)
	if known.Finished.IsZero() && !seen.Finished.IsZero() {
		c.note(seen.Job, "finished on "+seen.Cluster)
	}
	isStopped := known.hasRun && !known.Halted && seen.Halted && seen.Finished.IsZero()
	known.Execution = seen
	known.hasRun = known.hasRun || !seen.Halted
	if isStopped && seen.Calm && c.fates[seen.Job].deleted.IsZero() && !c.mayBeStopped(known) {
		violation := Violation{Needless, seen.Job, "was stopped on " + seen.Cluster + ", and nothing gave cause"}
		c.note(seen.Job, violation.String())
		c.violations = append(c.violations, violation)
	}
}

func (c *Checker) execution(first Execution) *execution {
	if c.executions[first.UID] == nil {
		c.executions[first.UID] = &execution{Execution: first}
	}
	return c.executions[first.UID]
}

// SeePod takes in a version of a pod.
func (c *Checker) SeePod(ctx context.Context, pod Pod) {
	if suspects := c.recordPod(pod); len(suspects) > 0 {
		// A pod never comes back to life, so those that live now all lived when they fell under suspicion.
		c.judge(pod, slices.DeleteFunc(suspects, func(suspect Pod) bool { return !c.stillAlive(ctx, suspect) }))
	}
}

// recordPod returns the living pods, if a new one makes them look like a violation.
func (c *Checker) recordPod(pod Pod) []Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	owner := c.execution(Execution{Cluster: pod.Cluster, UID: pod.Execution, Job: pod.Job, Failover: pod.Failover, Created: pod.Created})
	if owner.firstPod.IsZero() || pod.Created.Before(owner.firstPod) {
		owner.firstPod = pod.Created
	}
	_, known := c.alive[pod.UID]
	switch {
	case known && !pod.Alive:
		delete(c.alive, pod.UID)
		life := c.lives[pod.UID]
		life.Until = time.Now()
		c.lives[pod.UID] = life
		c.note(pod.Job, fmt.Sprintf("pod %s ended on %s", pod.Name, pod.Cluster))
	case !known && pod.Alive:
		c.alive[pod.UID] = pod
		c.lives[pod.UID] = Life{Pod: pod, From: time.Now()}
		c.figures.Pods++
		c.note(pod.Job, fmt.Sprintf("pod %s appeared on %s", pod.Name, pod.Cluster))
		pods := slices.Collect(maps.Values(c.alive))
		if len(c.findViolations(pod, pods)) > 0 || slices.ContainsFunc(pods, pod.isRivalOf) {
			return pods
		}
		c.notePeaks(pods)
	}
	return nil
}

func (p Pod) isRivalOf(other Pod) bool { return p.Job == other.Job && p.Execution != other.Execution }

func (c *Checker) judge(newest Pod, alive []Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(alive, newest) && slices.ContainsFunc(alive, newest.isRivalOf) {
		c.figures.doubled[newest.Job] = true
	}
	c.notePeaks(alive)
	for _, violation := range c.findViolations(newest, alive) {
		c.note(violation.Job, violation.String())
		c.violations = append(c.violations, violation)
	}
}

func (c *Checker) findViolations(newest Pod, alive []Pod) []Violation {
	if !slices.Contains(alive, newest) {
		return nil
	}
	var found []Violation
	for _, other := range alive {
		// Only the earlier run can have been abandoned. Within one second either may be the earlier.
		a, b := c.executions[newest.Execution], c.executions[other.Execution]
		excused := !a.Created.After(b.Created) && c.mayBeAbandoned(a) || !b.Created.After(a.Created) && c.mayBeAbandoned(b)
		if newest.isRivalOf(other) && !excused {
			found = append(found, Violation{Overlap, newest.Job, fmt.Sprintf("has pod %s on %s and pod %s on %s", other.Name, other.Cluster, newest.Name, newest.Cluster)})
			break
		}
	}
	for _, limit := range c.limits {
		if used, pods := c.usage(limit, alive); used > limit.MilliCPU && slices.Contains(limit.Queues, newest.Queue) {
			found = append(found, Violation{Overrun, "", fmt.Sprintf("%v use %dm CPU of %dm, with %s", limit.Queues, used, limit.MilliCPU, strings.Join(pods, ", "))})
		}
	}
	return found
}

// usage leaves out the pods that may have been abandoned, since those hold no quota.
func (c *Checker) usage(limit Limit, alive []Pod) (milliCPU int64, names []string) {
	for _, pod := range alive {
		if slices.Contains(limit.Queues, pod.Queue) && !c.mayBeAbandoned(c.executions[pod.Execution]) {
			milliCPU, names = milliCPU+pod.MilliCPU, append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return milliCPU, names
}

func (c *Checker) notePeaks(alive []Pod) {
	for i, limit := range c.limits {
		used, _ := c.usage(limit, alive)
		c.figures.PeakMilliCPU[i] = max(c.figures.PeakMilliCPU[i], used)
	}
}

// Verdict returns all violations so far. Call it when every job has had time to finish.
func (c *Checker) Verdict() ([]Violation, Figures) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byJob := map[string][]*execution{}
	for _, e := range c.executions {
		if !e.firstPod.IsZero() {
			byJob[e.Job] = append(byJob[e.Job], e)
		}
	}
	violations, figures := slices.Clone(c.violations), c.figures
	for _, job := range slices.Sorted(maps.Keys(c.fates)) {
		violations = append(violations, c.judgeHistory(job, byJob[job])...)
		if len(byJob[job]) > 1 {
			figures.Moved++
		}
	}
	figures.Jobs, figures.Doubled = len(c.fates), len(figures.doubled)
	return violations, figures
}

func (c *Checker) judgeHistory(job string, executions []*execution) (found []Violation) {
	finished := slices.DeleteFunc(slices.Clone(executions), func(e *execution) bool { return e.Finished.IsZero() })
	switch fate := c.fates[job]; {
	case fate.reported.IsZero() && fate.deleted.IsZero():
		found = append(found, Violation{Lost, job, "never finished in its workspace"})
	case !fate.reported.IsZero() && len(finished) == 0:
		found = append(found, Violation{Lost, job, "is shown as finished, and finished on no cluster"})
	}
	for _, first := range finished {
		for _, again := range executions {
			// These times are in whole seconds, so an execution that finished too counts in any case.
			if again == first || again.Created.Before(first.Created) || !again.firstPod.After(first.Finished) && again.Finished.IsZero() {
				continue
			}
			if c.figures.doubled[job] = true; !c.mayBeAbandoned(first) && (again.Created.After(first.Created) || !c.mayBeAbandoned(again)) {
				return append(found, Violation{Rerun, job, fmt.Sprintf("finished on %s at %s, and ran on %s from %s",
					first.Cluster, first.Finished.Format(time.TimeOnly), again.Cluster, again.firstPod.Format(time.TimeOnly))})
			}
		}
	}
	return found
}

package checker

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// The tolerances, in seconds for each core of each pod.
const (
	// watchLag is how much later the checker may see a pod's end than its start.
	watchLag = 2
	// overhead is how long a run usually holds quota before and after its pods. A fault can add any time to that.
	overhead = 5
)

// Life is how long the checker saw a pod alive.
type Life struct {
	Pod
	From, Until time.Time
	// MayBeAbandoned is true if the hub was free to stop counting the pod.
	MayBeAbandoned bool
}

// Gap is a period for which the accounts admit that they may lack something.
type Gap struct{ From, Until time.Time }

// Lives returns, by job, those of the pods that have ended.
func (c *Checker) Lives() map[string][]Life {
	c.mu.Lock()
	defer c.mu.Unlock()
	byJob := map[string][]Life{}
	for _, life := range c.lives {
		if !life.Until.IsZero() {
			life.MayBeAbandoned = c.mayBeAbandoned(c.executions[life.Execution])
			byJob[life.Job] = append(byJob[life.Job], life)
		}
	}
	return byJob
}

// Audit is what the jobs were charged, beside what their pods requested.
type Audit struct {
	// Charged and Watched are core-seconds.
	Charged, Watched float64
	// Excess is the median job's, in seconds for each core of each pod.
	Excess     float64
	Violations []Violation
}

// AuditCharges compares each job's charge, in core-seconds, with its pods' lives.
func AuditCharges(charged map[string]float64, lives map[string][]Life, gaps []Gap) (audit Audit) {
	var excesses []float64
	for _, job := range slices.Sorted(maps.Keys(lives)) {
		var cores, watched, least float64
		for _, life := range lives[job] {
			requested, seconds := float64(life.MilliCPU)/1000, life.Until.Sub(life.From).Seconds()
			cores += requested
			watched += requested * seconds
			if !life.MayBeAbandoned && !slices.ContainsFunc(gaps, life.overlaps) {
				least += requested * max(0, seconds-watchLag)
			}
		}
		if charged[job] < least {
			detail := fmt.Sprintf("is charged %.1f core-seconds, and its pods requested %.1f", charged[job], watched)
			audit.Violations = append(audit.Violations, Violation{Mischarge, job, detail})
		}
		audit.Charged += charged[job]
		audit.Watched += watched
		excesses = append(excesses, (charged[job]-watched)/cores)
	}
	if len(excesses) == 0 {
		return audit
	}
	slices.Sort(excesses)
	if audit.Excess = excesses[len(excesses)/2]; audit.Excess < 0 || audit.Excess > overhead {
		detail := fmt.Sprintf("the median job is charged for %.1f s more than each of its pods lived; want 0 to %d", audit.Excess, overhead)
		audit.Violations = append(audit.Violations, Violation{Mischarge, "", detail})
	}
	return audit
}

func (l Life) overlaps(gap Gap) bool { return l.From.Before(gap.Until) && gap.From.Before(l.Until) }

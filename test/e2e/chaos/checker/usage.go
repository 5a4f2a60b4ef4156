package checker

import "time"

// Life is how long the checker saw a pod alive.
type Life struct {
	Pod
	From, Until time.Time
	// MayBeAbandoned is true if the hub was free to stop counting the pod.
	MayBeAbandoned bool
}

// CoreSeconds is what the pod requested, over its life.
func (l Life) CoreSeconds() float64 {
	return float64(l.MilliCPU) / 1000 * l.Until.Sub(l.From).Seconds()
}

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

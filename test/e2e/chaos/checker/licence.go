package checker

import (
	"slices"
	"time"
)

// licence is a period in which the promises let a cluster's attempts be abandoned, or only be stopped.
type licence struct {
	cluster string
	// forced covers every job, and not only those that asked to fail over.
	forced bool
	// orderly allows a stop, and no abandonment.
	orderly bool
	// until is zero while the period lasts.
	from, until time.Time
}

// Silenced begins a period in which a cluster's jobs may fail over, if they asked to.
func (c *Checker) Silenced(cluster string, from time.Time) (end func(time.Time)) {
	return c.grant(&licence{cluster: cluster, from: from})
}

// DeclaredDead begins a period in which all of a cluster's attempts may be abandoned.
func (c *Checker) DeclaredDead(cluster string, from time.Time) (end func(time.Time)) {
	return c.grant(&licence{cluster: cluster, forced: true, from: from})
}

// Drained begins a period in which all of a cluster's runs may be stopped.
func (c *Checker) Drained(cluster string, from time.Time) (end func(time.Time)) {
	return c.grant(&licence{cluster: cluster, forced: true, orderly: true, from: from})
}

func (c *Checker) grant(l *licence) func(time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.licences = append(c.licences, l)
	return func(until time.Time) {
		c.mu.Lock()
		defer c.mu.Unlock()
		l.until = until
	}
}

// covers is false for an execution that came after the period.
func (l *licence) covers(e *execution) bool {
	return l.cluster == e.Cluster && (l.forced || e.Failover) && (l.until.IsZero() || !e.Created.After(l.until))
}

func (c *Checker) mayBeStopped(e *execution) bool {
	return slices.ContainsFunc(c.licences, func(l *licence) bool { return l.covers(e) })
}

// mayBeAbandoned is false for an execution that had reported before the period.
func (c *Checker) mayBeAbandoned(e *execution) bool {
	reported := c.fates[e.Job].reported
	return slices.ContainsFunc(c.licences, func(l *licence) bool {
		return l.covers(e) && !l.orderly && (reported.IsZero() || reported.After(l.from))
	})
}

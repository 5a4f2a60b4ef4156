package queuetest

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/pkg/queue"
)

// Hub drives an Engine as the hub does, and keeps its own record of what was decided.
type Hub struct {
	*queue.Engine
	// ShortRounds gives the engine the smallest budget.
	ShortRounds bool
	// Now moves on by a second with each job that is submitted or admitted.
	Now     time.Time
	Jobs    map[string]queue.Job
	Running map[string]queue.Reservation
	// Steered holds each job's latest steering.
	Steered map[string]*queue.Steering
	// Evicted holds the reason for each running job that was preempted.
	Evicted    map[string]string
	candidates []queue.Candidate
}

// NewHub returns a Hub whose jobs may use all the targets, unless they name their own candidates.
func NewHub(options queue.Options, config queue.Config, targets ...queue.Target) *Hub {
	h := &Hub{
		Engine:  queue.New(options),
		Now:     time.Unix(1_000_000, 0),
		Jobs:    map[string]queue.Job{},
		Running: map[string]queue.Reservation{},
		Steered: map[string]*queue.Steering{},
		Evicted: map[string]string{},
	}
	h.Configure(config)
	for _, target := range targets {
		h.SetTarget(target)
		h.candidates = append(h.candidates, queue.Candidate{Target: target.Name})
	}
	return h
}

func (h *Hub) tick() time.Time {
	h.Now = h.Now.Add(time.Second)
	return h.Now
}

// Add submits new jobs, in order of age.
func (h *Hub) Add(jobs ...queue.Job) {
	for _, job := range jobs {
		if job.Candidates == nil {
			job.Candidates = h.candidates
		}
		job.QueuedAt = h.tick()
		h.Jobs[job.ID] = job
		h.Submit(job)
	}
}

// Decide schedules, and records the result.
func (h *Hub) Decide() queue.Result {
	result := h.schedule(h.tick())
	h.Record(result)
	return result
}

// Record holds the admitted jobs under Assignments that are named after them. Their times of admission follow the order of their IDs.
func (h *Hub) Record(result queue.Result) {
	byID := func(a, b queue.Admitted) int { return strings.Compare(a.ID, b.ID) }
	for _, admitted := range slices.SortedFunc(slices.Values(result.Admitted), byID) {
		h.Running[admitted.ID] = queue.Reservation{Target: admitted.Target, Assignment: admitted.ID, Admission: admitted.Admission, Since: h.tick()}
		h.Steered[admitted.ID] = admitted.Steering
		h.Hold(h.AsHeld(admitted.ID), h.Running[admitted.ID])
	}
	for _, preempted := range result.Preempted {
		h.Evicted[preempted.ID] = preempted.Reason
	}
}

// AsHeld returns a running job with its steering.
func (h *Hub) AsHeld(id string) queue.Job {
	job := h.Jobs[id]
	job.PodSets = slices.Clone(job.PodSets)
	for i, set := range job.PodSets {
		job.PodSets[i].Steering = h.Steered[id].Of(set.Name)
	}
	return job
}

// schedule makes one round or, with ShortRounds, as many as it takes.
func (h *Hub) schedule(now time.Time) queue.Result {
	if !h.ShortRounds {
		return h.Schedule(now)
	}
	var all queue.Result
	for unfinished := true; unfinished; {
		result := h.ScheduleWithin(now, func() bool { return false })
		all.Admitted = append(all.Admitted, result.Admitted...)
		all.Preempted = append(all.Preempted, result.Preempted...)
		all.Explained = append(all.Explained, result.Explained...)
		all.Queues = append(all.Queues, result.Queues...)
		unfinished = result.Unfinished
	}
	return all
}

// Release frees what a job holds, without putting it back in its queue.
func (h *Hub) Release(id string) {
	delete(h.Running, id)
	delete(h.Evicted, id)
	h.Remove(id)
}

// Finish forgets a job, whether it waits or runs.
func (h *Hub) Finish(id string) {
	h.Release(id)
	delete(h.Jobs, id)
}

// Requeue makes a job wait again, once its pods have stopped.
func (h *Hub) Requeue(id string) {
	delete(h.Running, id)
	delete(h.Evicted, id)
	h.Submit(h.Jobs[id])
}

// Shrink tells the engine that a running job needs fewer pods of its first pod set.
func (h *Hub) Shrink(id string, count int32) {
	job, r := h.Jobs[id], h.Running[id]
	job.PodSets, r.Admission = slices.Clone(job.PodSets), r.Admission.DeepCopy()
	job.PodSets[0].Count, r.Stopping = count, h.Evicted[id] != ""
	if r.Admission != nil {
		r.Admission.PodSets[0].Count = count
	}
	h.Jobs[id], h.Running[id] = job, r
	h.Hold(h.AsHeld(id), r)
}

// IDs returns a map's keys in order.
func IDs[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}

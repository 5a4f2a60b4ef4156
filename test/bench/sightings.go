package main

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/jobferry/jobferry/test/sandbox"
)

// stall is how long no further job may reach a state before the run is given up.
const stall = 3 * time.Minute

// sightings notes when each job is first seen in a state.
type sightings struct {
	// state follows "jobs were".
	state string
	isIn  func(*batchv1.Job) bool

	mu   sync.Mutex
	at   map[string]time.Time
	last time.Time
}

func newSightings(state string, isIn func(*batchv1.Job) bool) *sightings {
	return &sightings{state: state, isIn: isIn, at: map[string]time.Time{}}
}

// watchDispatches notes when each job is first seen, unsuspended, on a cluster.
func watchDispatches(ctx context.Context, clusters ...*sandbox.Cluster) (*sightings, error) {
	dispatches := newSightings("dispatched", func(job *batchv1.Job) bool { return !*job.Spec.Suspend })
	for _, cluster := range clusters {
		if err := watchJobs(ctx, cluster.Admin, dispatches); err != nil {
			return nil, err
		}
	}
	return dispatches, nil
}

// watchJobs shows one server's jobs to some sightings, until the context ends.
func watchJobs(ctx context.Context, server sandbox.Access, all ...*sightings) error {
	clientset, err := kubernetes.NewForConfig(server.Config)
	if err != nil {
		return err
	}
	see := func(object any) {
		for _, s := range all {
			s.see(object.(*batchv1.Job))
		}
	}
	factory := informers.NewSharedInformerFactory(clientset, 0)
	handler := cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, object any) { see(object) }}
	if _, err := factory.Batch().V1().Jobs().Informer().AddEventHandler(handler); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return ctx.Err()
}

func (s *sightings) see(job *batchv1.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isIn(job) && s.at[job.Name].IsZero() {
		s.last = time.Now()
		s.at[job.Name] = s.last
	}
}

func (s *sightings) times() map[string]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.at)
}

func (s *sightings) progress() (count int, last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.at), s.last
}

// await returns when the last of a number of jobs, counted from the start, was seen.
func (s *sightings) await(ctx context.Context, jobs int) (time.Time, error) {
	for began := time.Now(); ; {
		count, last := s.progress()
		if count >= jobs {
			return last, nil
		}
		if time.Since(began) > stall && time.Since(last) > stall {
			return last, fmt.Errorf("only %d of %d jobs were %s", count, jobs, s.state)
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return last, err
		}
	}
}

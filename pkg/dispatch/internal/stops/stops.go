// Package stops follows the provider's JobStops. The job controller carries them out.
package stops

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

type jobKey struct {
	workspace string
	uid       types.UID
}

func keyOf(stop *workload.JobStop) jobKey {
	return jobKey{stop.Spec.Job.Workspace, stop.Spec.Job.UID}
}

// Stops holds the JobStops. Its zero value is ready to use.
type Stops struct {
	topics controller.Topics[jobKey]

	mu     sync.RWMutex
	byName map[string]*workload.JobStop
	byJob  map[jobKey]map[string]*workload.JobStop
}

// Changed takes two versions of a JobStop, either of which may be nil.
func (s *Stops) Changed(old, current *workload.JobStop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName, s.byJob = map[string]*workload.JobStop{}, map[jobKey]map[string]*workload.JobStop{}
	}
	if old != nil {
		key := keyOf(old)
		delete(s.byName, old.Name)
		delete(s.byJob[key], old.Name)
		if len(s.byJob[key]) == 0 {
			delete(s.byJob, key)
		}
		s.topics.Changed(key)
	}
	if current != nil {
		key := keyOf(current)
		if s.byJob[key] == nil {
			s.byJob[key] = map[string]*workload.JobStop{}
		}
		s.byName[current.Name] = current
		s.byJob[key][current.Name] = current
		s.topics.Changed(key)
	}
}

// Get returns nil for an unknown name.
func (s *Stops) Get(name string) *workload.JobStop {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// WorkspaceOf returns that of a JobStop's job, or "" for an unknown name.
func (s *Stops) WorkspaceOf(name string) string {
	if stop := s.Get(name); stop != nil {
		return stop.Spec.Job.Workspace
	}
	return ""
}

// Of returns the order that counts for a job, or nil. Of several, that is one which ends it, or else that for its latest run.
func (s *Stops) Of(r *controller.Reader, workspace string, uid types.UID) *workload.JobStopSpec {
	key := jobKey{workspace, uid}
	s.topics.Subscribe(r, key)
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.byJob[key]) == 0 {
		return nil
	}
	return &slices.MaxFunc(slices.Collect(maps.Values(s.byJob[key])), compareWeight).Spec
}

func compareWeight(a, b *workload.JobStop) int {
	x, y := a.Spec.Requeue, b.Spec.Requeue
	switch {
	case x != nil && y != nil:
		return cmp.Or(cmp.Compare(x.Attempt, y.Attempt), cmp.Compare(x.Run, y.Run), cmp.Compare(a.Name, b.Name))
	case x != nil:
		return -1
	case y != nil:
		return +1
	}
	return cmp.Compare(a.Name, b.Name)
}

// Covers reports whether an order, which may be nil, is to stop an Assignment's present run.
func Covers(order *workload.JobStopSpec, a *workload.Assignment) bool {
	if order == nil || order.Job.UID != a.Spec.Source.UID {
		return false
	}
	return order.Requeue == nil || *order.Requeue == workload.RunReference{Attempt: a.Spec.Attempt, Run: a.Spec.Run}
}

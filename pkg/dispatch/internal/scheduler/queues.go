package scheduler

import (
	"maps"
	"reflect"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// QueueState is a ClusterQueue's status, and the version of the ClusterQueue that it is of.
type QueueState struct {
	queue.QueueStatus
	Object *kueue.ClusterQueue
}

// Queue reports false for a ClusterQueue that the engine does not know.
func (s *Scheduler) Queue(r *controller.Reader, name string) (QueueState, bool) {
	s.statuses.Subscribe(r, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	state, known := s.queues[name]
	return state, known
}

// Activity is the part of Queue that does not change as jobs come and go.
func (s *Scheduler) Activity(r *controller.Reader, name string) (active bool, message string, known bool) {
	s.activity.Subscribe(r, name)
	state, known := s.Queue(nil, name)
	return state.Active, state.Message, known
}

// Queues returns every ClusterQueue's state, by name.
func (s *Scheduler) Queues() map[string]QueueState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.queues)
}

// Cohort returns what is wrong with a Cohort. It reports false for one that the engine does not know.
func (s *Scheduler) Cohort(r *controller.Reader, name string) (queue.Findings, bool) {
	s.cohortNames.Subscribe(r, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	findings, known := s.cohorts[name]
	return findings, known
}

// publishQueues takes the queues that a round has changed, and the configuration if that is new.
func (s *Scheduler) publishQueues(changed []string, config *queue.Config) {
	if config != nil {
		changed = slices.Collect(maps.Keys(s.clusterQueues))
		s.clusterQueues = map[string]*kueue.ClusterQueue{}
		for i, object := range config.ClusterQueues {
			s.clusterQueues[object.Name] = &config.ClusterQueues[i]
			changed = append(changed, object.Name)
		}
		slices.Sort(changed)
		changed = slices.Compact(changed)
		s.publishCohorts(config.Cohorts)
	}
	for _, name := range changed {
		status, known := s.engine.QueueStatus(name)
		s.publishQueue(name, QueueState{status, s.clusterQueues[name]}, known)
	}
}

func (s *Scheduler) publishQueue(name string, after QueueState, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.queues[name]
	delete(s.queues, name)
	if known {
		s.queues[name] = after
	}
	if before.Active != after.Active || before.Message != after.Message {
		s.activity.Changed(name)
	}
	cameOrWent := before.Object == nil || after.Object == nil
	if cameOrWent || tenant.Edited(&before.Object.ObjectMeta, &after.Object.ObjectMeta) {
		s.reconfigured(name)
	} else if !reflect.DeepEqual(before.QueueStatus, after.QueueStatus) {
		s.statuses.Changed(name)
	}
}

func (s *Scheduler) publishCohorts(cohorts []kueue.Cohort) {
	after := map[string]queue.Findings{}
	for _, cohort := range cohorts {
		after[cohort.Name] = s.engine.CheckCohort(cohort.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.cohorts
	s.cohorts = after
	s.cohortNames.ChangedWhere(func(name string) bool {
		_, wasKnown := before[name]
		return !wasKnown || !reflect.DeepEqual(before[name], after[name])
	})
}

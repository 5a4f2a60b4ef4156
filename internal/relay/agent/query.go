package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

// inquiry answers one query about the pods of one Assignment.
type inquiry struct {
	*agent
	stream     *relay.Stream
	assignment string
	query      relay.Query

	// podNamespace is empty until the job has been created on the cluster.
	podNamespace string
	// Lines from before since are not wanted. started is when the query came.
	since, started time.Time
}

func (s *inquiry) serve(ctx context.Context, subject relay.Subject) (interrupted bool, err error) {
	if _, err := s.readAssignment(ctx); err != nil {
		return false, err
	}
	switch subject {
	case relay.Pods:
		pods, err := s.listPods(ctx)
		for _, pod := range pods {
			s.send(relay.Frame{Pod: pod})
		}
		return false, err
	case relay.Logs:
		s.fixStart(time.Now())
		if s.query.Follow && !s.query.Previous {
			return s.follow(ctx)
		}
		return false, s.readOnce(ctx)
	}
	return false, fmt.Errorf("the syncer does not know %q; ask the provider to upgrade it", subject)
}

// fixStart turns the query's limits into times, which mean the same when the tenant resumes.
func (s *inquiry) fixStart(now time.Time) {
	s.started, s.since = now, s.query.SinceTime
	if s.query.Since > 0 {
		s.since = now.Add(-s.query.Since)
	}
	resumeSince := s.since
	if s.query.Tail != nil {
		resumeSince = now
	}
	s.send(relay.Frame{ResumeSince: &resumeSince})
}

// send ignores a broken stream, which ends the inquiry's context.
func (s *inquiry) send(frame relay.Frame) { _ = s.stream.Send(frame) }

func (s *inquiry) readAssignment(ctx context.Context) (*workload.Assignment, error) {
	assignment, err := s.readLive(ctx, s.assignment)
	if err == nil {
		s.podNamespace = assignment.Status.Namespace
	}
	return assignment, err
}

// selector holds nothing of the tenant's query.
func (s *inquiry) selector() string {
	return labels.Set{workload.AssignmentLabel: s.assignment}.String()
}

// listPods reads the chosen pods live.
func (s *inquiry) listPods(ctx context.Context) ([]*corev1.Pod, error) {
	// To the cluster, no namespace would mean all of them.
	if s.podNamespace == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := s.cluster.Pods(s.podNamespace).List(ctx, metav1.ListOptions{LabelSelector: s.selector()})
	if err != nil {
		return nil, fmt.Errorf("the syncer cannot list the job's pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = summarize(&list.Items[i])
	}
	return s.query.ChoosePods(pods), nil
}

// readOnce sends the logs as they are now, one after another.
func (s *inquiry) readOnce(ctx context.Context) error {
	pods, err := s.listPods(ctx)
	if err != nil {
		return err
	}
	sources, err := chooseSources(pods, &s.query)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(sources, func(src source) bool { return src.absence(s.query.Previous) == nil }) {
		return sources[0].absence(s.query.Previous)
	}
	var failures int
	for _, src := range sources {
		err := src.absence(s.query.Previous)
		if err == nil {
			if err = s.read(ctx, src, s.newPlace(src, s.query.Tail), false); hopeless(ctx, err) || err != nil && len(sources) == 1 {
				return err
			} else if err != nil {
				failures++
			}
		}
		if err != nil {
			s.send(relay.Frame{Notice: err.Error()})
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d logs could not be read", failures, len(sources))
	}
	return nil
}

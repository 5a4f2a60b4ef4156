package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/relay"
)

const (
	// maxFollowedJobs leaves half of a workspace's streams, by default, to its other users.
	maxFollowedJobs = 16
	// sweepInterval is how often the jobs are listed. One list stands for the polling of every job that waits.
	sweepInterval = 2 * time.Second
)

// sweep reads the logs of the jobs that have some labels.
type sweep struct {
	// model is what each job's reader starts as.
	model   logReader
	options client.ListOptions
	failed  int
}

func (s *sweep) list(ctx context.Context) ([]jobSummary, error) {
	ctx, cancel := context.WithTimeout(ctx, s.model.timeout)
	defer cancel()
	jobs, err := s.model.listJobs(ctx, s.model.ws, s.options)
	slices.SortFunc(jobs, compareJobs)
	return jobs, err
}

func (s *sweep) readerOf(job jobSummary) *logReader {
	reader := s.model
	reader.name, reader.job = job.name(), job
	return &reader
}

// settle tells of a job whose logs could not be read. It returns the errors after which no other's can be either.
func (s *sweep) settle(reader *logReader, err error) error {
	switch {
	case err == nil:
	case isDenied(err):
		return err
	case lacksPods(err):
		s.model.note("%s: %v", reader.name, err)
	default:
		s.failed++
		s.model.note("%s: %v", reader.name, err)
	}
	return nil
}

func (e *environment) logsOfSweep(ctx context.Context, model logReader, selector labels.Selector) error {
	namespace, err := e.namespace()
	if err != nil {
		return err
	}
	s := &sweep{model: model, options: client.ListOptions{Namespace: namespace, LabelSelector: selector, Limit: listPageSize}}
	if s.model.ws, err = e.connect(); err != nil {
		return err
	}
	jobs, err := s.list(ctx)
	switch {
	case err != nil:
		return err
	case len(jobs) == 0:
		return fmt.Errorf("no job in namespace %s has the labels %s: '%s list' shows its jobs", namespace, selector, plugin)
	case model.query.Follow:
		err = s.follow(ctx, jobs)
	default:
		for i := 0; i < len(jobs) && err == nil; i++ {
			reader := s.readerOf(jobs[i])
			err = cmp.Or(s.settle(reader, reader.show(ctx)), ctx.Err())
		}
	}
	if err == nil && s.failed > 0 {
		return fmt.Errorf("the logs of %s could not be read", counted(s.failed, "job"))
	}
	return err
}

// turn is the outcome of one stream of one job.
type turn struct {
	reader *logReader
	isDone bool
	err    error
}

// follow takes in the jobs that come later too, and ends when every one has.
func (s *sweep) follow(ctx context.Context, jobs []jobSummary) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Warnings about the list would come with each.
	s.model.environment = s.model.sayingEachOnce()
	readers, done := map[types.UID]*logReader{}, map[types.UID]bool{}
	// resting holds the jobs that have a turn, or have had one since the last list.
	resting, active := map[types.UID]bool{}, map[types.UID]bool{}
	turns, tick := make(chan turn, maxFollowedJobs), time.Tick(sweepInterval)
	for {
		jobs = slices.DeleteFunc(jobs, func(job jobSummary) bool { return done[job.UID] })
		if len(jobs)+len(active) == 0 {
			return nil
		}
		for _, job := range jobs {
			if job.Target == "" && !job.ended() || resting[job.UID] || active[job.UID] {
				continue
			}
			if len(active) == maxFollowedJobs {
				s.model.note("Only %d jobs are followed at once, and the others wait their turn.", maxFollowedJobs)
				break
			}
			reader := cmp.Or(readers[job.UID], s.readerOf(job))
			readers[job.UID], active[job.UID] = reader, true
			go func() { turns <- reader.takeTurn(ctx) }()
		}

		select {
		case <-ctx.Done():
			return errors.New("--timeout ran out before the jobs ended")
		case t := <-turns:
			uid := t.reader.job.UID
			delete(active, uid)
			resting[uid], done[uid] = true, t.isDone
			if err := s.settle(t.reader, t.err); err != nil {
				return err
			}
		case <-tick:
			clear(resting)
			if listed, err := s.list(ctx); err == nil {
				jobs = listed
			} else if isDenied(err) {
				return err
			}
		}
	}
}

func (r *logReader) takeTurn(ctx context.Context) turn {
	delay, err := r.tryFollowing(ctx)
	if delay != "" || relay.StatusOf(err) == http.StatusTooManyRequests {
		return turn{reader: r}
	}
	if errors.Is(err, errJobDeleted) {
		err = nil
	}
	return turn{reader: r, isDone: true, err: r.orKept(ctx, err)}
}

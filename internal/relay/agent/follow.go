package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	// maxFollowed bounds the connections that one stream keeps to the cluster.
	maxFollowed = 64

	roundInterval = 250 * time.Millisecond
	// assignmentInterval is how often kcp is asked whether more pods can come, while none runs.
	assignmentInterval = time.Second
	// rereadPause passes before a log that ended, although its container runs, is followed again.
	rereadPause = 2 * time.Second
	// endGrace is how long a kubelet has to close the log of a pod that has ended. After that the rest
	// is read without following.
	endGrace = time.Second
)

// follower sends the logs of a job's containers as they come, round by round, until its run is over.
type follower struct {
	*inquiry
	trails  map[string]*trail
	told    sets.Set[string]
	reading sync.WaitGroup
	// incomplete means that the end of some log could not be read.
	incomplete bool

	// pods and watch are nil until the job has a namespace.
	pods  toolscache.Store
	watch toolscache.Controller
}

// trail is how far one container's log has been sent.
type trail struct {
	*place
	// completed counts the container's runs, from before its first restart on, that are sent in full.
	completed int32
	notBefore time.Time

	// While a goroutine follows the log, and has the place to itself, result is not nil.
	result  chan error
	cancel  context.CancelFunc
	endSeen time.Time
}

func (s *inquiry) follow(ctx context.Context) (interrupted bool, err error) {
	f := &follower{inquiry: s, trails: map[string]*trail{}, told: sets.New[string]()}
	ctx, cancel := context.WithCancel(ctx)
	defer f.reading.Wait()
	defer cancel()

	var asked time.Time
	for tail := s.query.Tail; ; tail = nil {
		active, err := f.collect(ctx)
		if err != nil {
			return false, err
		}
		// The Assignment is read before the pods, so that a last round sees all of them.
		var over, ended bool
		if active == 0 && time.Since(asked) >= assignmentInterval {
			over, ended = f.runOver(ctx)
			asked = time.Now()
		}
		pods, err := f.currentPods(ctx, over)
		if err != nil {
			return false, err
		}
		sources, none := chooseSources(pods, &s.query)
		if err := f.round(ctx, sources, tail, active); err != nil {
			return false, err
		}

		podDone := s.query.Pod != "" && active == 0 && (len(pods) == 0 || finished(pods[0]))
		switch {
		case podDone || ended:
			return false, f.outcome(none)
		case over:
			return true, nil
		case none != nil && len(f.trails) == 0 && time.Since(s.started) > rereadPause:
			f.tell("Waiting, because " + none.Error())
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(roundInterval):
		}
	}
}

// outcome returns what went wrong in all, given why the last round found no container, if it did not.
func (f *follower) outcome(none error) error {
	switch {
	case f.incomplete:
		return errors.New("some logs could not be read to their end")
	case len(f.trails) > 0 || len(f.query.Resume) > 0:
		return nil
	}
	return none
}

// tell sends each notice once.
func (f *follower) tell(notice string) {
	if !f.told.Has(notice) {
		f.told.Insert(notice)
		f.send(relay.Frame{Notice: notice})
	}
}

// runOver reports whether no more pods can come, and whether that is because the job has ended.
// While kcp is away, the job may go on.
func (f *follower) runOver(ctx context.Context) (over, ended bool) {
	assignment, err := f.readAssignment(ctx)
	if err != nil {
		return apierrors.IsNotFound(err), false
	}
	over = !protocol.Holds(assignment)
	return over, over && protocol.Ended(assignment)
}

func (f *follower) currentPods(ctx context.Context, live bool) ([]*corev1.Pod, error) {
	if f.watch == nil && f.podNamespace != "" && !live {
		f.pods, f.watch = newInformer(f.cluster, "pods", f.podNamespace, f.selector(), toolscache.InformerOptions{
			ObjectType: &corev1.Pod{},
			Handler:    toolscache.ResourceEventHandlerFuncs{},
			Transform:  podTransform(summarize),
		})
		go f.watch.RunWithContext(ctx)
	}
	if live || f.watch == nil || !f.watch.HasSynced() {
		return f.listPods(ctx)
	}
	var pods []*corev1.Pod
	for _, object := range f.pods.List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return f.query.ChoosePods(pods), nil
}

// collect takes in the reads that have ended, and counts the others.
func (f *follower) collect(ctx context.Context) (active int, err error) {
	for _, t := range f.trails {
		select {
		case err := <-t.result:
			t.cancel()
			t.result, t.notBefore = nil, time.Now().Add(rereadPause)
			if hopeless(ctx, err) {
				return 0, err
			}
			// A container that has just ended, or been deleted, answers with one of these.
			if err != nil && t.endSeen.IsZero() && !apierrors.IsNotFound(err) && !apierrors.IsBadRequest(err) {
				f.tell(err.Error())
			}
		default:
			if t.result != nil {
				active++
			}
		}
	}
	return active, nil
}

// round follows each container that runs, and reads the rest of each that has stopped.
func (f *follower) round(ctx context.Context, sources []source, tail *int64, active int) error {
	alive := sets.New[string]()
	for _, src := range sources {
		t := f.trails[src.key()]
		if t == nil {
			t = &trail{place: f.newPlace(src, tail)}
			f.trails[src.key()] = t
		}
		if !finished(src.pod) {
			alive.Insert(src.key())
		}
		switch absence := src.absence(false); {
		case t.result != nil:
		case absence != nil:
			// All that it writes is new.
			t.tail = nil
			if waiting := src.status.State.Waiting; waiting != nil && !slices.Contains([]string{"ContainerCreating", "PodInitializing"}, waiting.Reason) {
				f.tell(absence.Error())
			}
		case !src.running():
			if err := f.complete(ctx, src, t); err != nil {
				return err
			}
		case active >= maxFollowed:
			f.tell(fmt.Sprintf("Only %d containers are followed at once, and the others wait their turn. Choose some with --index, --replicated-job or --pod.", maxFollowed))
		case time.Now().After(t.notBefore):
			active++
			f.start(ctx, src, t)
		}
	}
	for key, t := range f.trails {
		switch {
		case t.result == nil || alive.Has(key):
		case t.endSeen.IsZero():
			t.endSeen = time.Now()
		case time.Since(t.endSeen) > endGrace:
			t.cancel()
		}
	}
	return nil
}

func (f *follower) start(ctx context.Context, src source, t *trail) {
	result := make(chan error, 1)
	ctx, t.cancel = context.WithCancel(ctx)
	t.result = result
	f.reading.Go(func() { result <- f.read(ctx, src, t.place, true) })
}

// complete sends what is left of a stopped container's last run.
func (f *follower) complete(ctx context.Context, src source, t *trail) error {
	if t.completed > src.status.RestartCount {
		return nil
	}
	t.completed = src.status.RestartCount + 1
	err := f.read(ctx, src, t.place, false)
	if hopeless(ctx, err) {
		return err
	}
	if err != nil && src.pod.DeletionTimestamp == nil {
		f.tell(err.Error())
		f.incomplete = true
	}
	return nil
}

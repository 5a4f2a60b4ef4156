package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jobferry/jobferry/internal/relay"
)

// A follower that waits, for a job or for the hub, asks less and less often.
const (
	firstFollowPause   = 250 * time.Millisecond
	longestFollowPause = 5 * time.Second
)

var errJobDeleted = errors.New("the job was deleted")

// logReader reads one job's logs, over as many streams as it takes.
type logReader struct {
	*environment
	ws      *workspace
	name    jobName
	job     jobSummary
	printer *logPrinter
	// asked is the user's query, and query always asks for what has not been printed yet.
	asked, query relay.Query
	// lastHeard is when a syncer last spoke. It is zero until one has.
	lastHeard time.Time
	// run is empty unless the user has chosen one.
	run string
	// choosesPrefix is true unless the user has said whether lines get one.
	choosesPrefix bool
}

// show prints the logs from the pods or, where those cannot have them, from the history.
func (r *logReader) show(ctx context.Context) (err error) {
	if r.run != "" {
		kept, err := r.askHistory(ctx)
		if err != nil {
			return err
		}
		// The pods of the latest run may still have its whole logs.
		if isLatest := kept.Runs > 0 && kept.Run.Place == kept.Runs; !isLatest {
			return r.printKept(kept)
		}
	}
	if r.query.Follow {
		return r.orKept(ctx, r.follow(ctx))
	}
	_, err = r.read(ctx)
	return r.orKept(ctx, err)
}

// orKept takes the outcome of reading the pods.
func (r *logReader) orKept(ctx context.Context, err error) error {
	if onNoCluster(err) {
		err = relay.Refusef(relay.StatusNoPods, "%s has no pods %s", r.name, r.job.whyNoPods())
	}
	hasPrinted := len(r.query.Resume) > 0
	switch {
	case err == nil && (r.job.ended() || r.run != "") && !r.asked.Previous:
		return r.addGonePods(ctx)
	case err == nil || hasPrinted || isDenied(err):
		return err
	case lacksPods(err) || r.job.ended():
		return r.fallBack(ctx, err)
	}
	return err
}

func lacksPods(err error) bool { return relay.StatusOf(err) == relay.StatusNoPods }

// read prints one stream.
func (r *logReader) read(ctx context.Context) (interrupted bool, err error) {
	connecting, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	stream, err := r.openStream(connecting, r.ws, relay.Logs, r.name, r.query)
	if err != nil {
		return false, err
	}
	return r.receiveAll(ctx, stream, func(frame relay.Frame) error {
		r.lastHeard = time.Now()
		if since := frame.ResumeSince; since != nil {
			r.query.Tail, r.query.Since, r.query.SinceTime = nil, 0, *since
		}
		if frame.Line == nil {
			return nil
		}
		if r.query.Resume == nil {
			r.query.Resume = map[string]relay.Cursor{}
		}
		key := relay.SourceKey(frame.Line.Pod, frame.Line.Container)
		cursor := r.query.Resume[key]
		cursor.Advance(frame.Line.Time)
		r.query.Resume[key] = cursor
		return r.printer.print(frame.Line)
	})
}

// follow reads until the job ends. Once it has connected it outlasts any outage, as a job does.
func (r *logReader) follow(ctx context.Context) error {
	var shown string
	for pause := firstFollowPause; ; pause = min(pause*3/2, longestFollowPause) {
		heard := r.lastHeard
		delay, err := r.tryFollowing(ctx)
		if errors.Is(err, errJobDeleted) {
			r.note("%s was deleted.", r.name)
			return nil
		}
		if delay == "" {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("--timeout ran out before %s ended", r.name)
		}
		if r.lastHeard != heard {
			pause, shown = firstFollowPause, ""
		}
		// A job that starts at once is not worth a word.
		if delay != shown && (pause >= quietWait/2 || r.lastHeard != heard) {
			r.note("%s", delay)
			shown = delay
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// tryFollowing says why it must be called again, or returns "" and the outcome.
func (r *logReader) tryFollowing(ctx context.Context) (delay string, err error) {
	if err := r.refreshJob(ctx); err != nil {
		return reconnectAfter(err)
	}
	if r.job.Target == "" && !r.job.ended() {
		return r.waitingToStart(), nil
	}
	interrupted, err := r.read(ctx)
	connected := !r.lastHeard.IsZero()
	switch {
	case onNoCluster(err) && !r.job.ended():
		return r.waitingToStart(), nil
	case onNoCluster(err) && connected:
		return "", nil
	case interrupted && !r.job.ended():
		return fmt.Sprintf("%s was stopped on %s before it ended.", r.name, r.job.Target), nil
	case err == nil || !connected:
		return "", err
	}
	return reconnectAfter(err)
}

func reconnectAfter(cause error) (delay string, err error) {
	if _, final := errors.AsType[finalError](cause); final || errors.Is(cause, errJobDeleted) || isDenied(cause) {
		return "", cause
	}
	return fmt.Sprintf("Reconnecting: %v", cause), nil
}

func (r *logReader) waitingToStart() string {
	return strings.TrimSpace(fmt.Sprintf("Waiting for %s to start. %s", r.name, r.job.Message))
}

func (r *logReader) refreshJob(ctx context.Context) error {
	job, err := r.ws.getJob(ctx, r.name)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) || err == nil && job.GetUID() != r.job.UID {
		return errJobDeleted
	}
	if err == nil {
		r.job = summarizeJob(r.name.kind, job)
	}
	return err
}

package kcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// shardPatience is how long a shard may leave a request unanswered.
	shardPatience = 10 * time.Second
	// timeoutsToStall requests in a row, with no answer to any other meanwhile, make a shard count as stalled.
	timeoutsToStall = 2
	// The pause before each request doubles between these for as long as a shard says that it is overloaded.
	minPause = 50 * time.Millisecond
	maxPause = time.Second
)

var errStalled = errors.New("the workspace's kcp shard does not answer")

// breaker takes load off a shard that struggles.
//
// A job whose request hangs keeps what it was granted, and its worker cannot stop or erase the shard's other
// jobs. So while a shard is stalled, one request at a time tries it and the rest fail at once. A shard that
// answers that it is overloaded gets its requests more slowly.
type breaker struct {
	next     http.RoundTripper
	patience time.Duration

	answers, timeouts atomic.Int64
	probing           atomic.Bool
	// pause holds a time.Duration.
	pause atomic.Int64
}

func (b *breaker) WrappedRoundTripper() http.RoundTripper { return b.next }

func (b *breaker) stalled() bool { return b.timeouts.Load() >= timeoutsToStall }

func (b *breaker) RoundTrip(request *http.Request) (*http.Response, error) {
	if b.stalled() {
		if !b.probing.CompareAndSwap(false, true) {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, errStalled
		}
		defer b.probing.Store(false)
	}
	time.Sleep(time.Duration(b.pause.Load()))

	ctx, cancel := context.WithCancelCause(request.Context())
	answersBefore := b.answers.Load()
	alarm := time.AfterFunc(b.patience, func() {
		if b.answers.Load() == answersBefore {
			b.timeouts.Add(1)
		}
		cancel(errStalled)
	})
	response, err := b.next.RoundTrip(request.WithContext(ctx))
	alarm.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	b.noteAnswer(response.StatusCode)
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

func (b *breaker) noteAnswer(code int) {
	b.answers.Add(1)
	b.timeouts.Store(0)
	var pause time.Duration
	if code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable {
		pause = min(max(2*time.Duration(b.pause.Load()), minPause), maxPause)
	}
	b.pause.Store(int64(pause))
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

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

// shardPatience is how long a shard may leave a request unanswered before it counts as stalled.
const shardPatience = 10 * time.Second

var errStalled = errors.New("the workspace's kcp shard does not answer")

// breaker keeps a shard that hangs from holding every worker, and so from stalling the tenants of
// the other shards. While the shard is stalled, one request at a time tries it and the rest fail at once.
type breaker struct {
	next     http.RoundTripper
	patience time.Duration

	stalled, probing atomic.Bool
}

func (b *breaker) WrappedRoundTripper() http.RoundTripper { return b.next }

func (b *breaker) RoundTrip(request *http.Request) (*http.Response, error) {
	if b.stalled.Load() {
		if !b.probing.CompareAndSwap(false, true) {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, errStalled
		}
		defer b.probing.Store(false)
	}

	ctx, cancel := context.WithCancelCause(request.Context())
	alarm := time.AfterFunc(b.patience, func() {
		b.stalled.Store(true)
		cancel(errStalled)
	})
	response, err := b.next.RoundTrip(request.WithContext(ctx))
	if alarm.Stop() && err == nil {
		b.stalled.Store(false)
	}
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

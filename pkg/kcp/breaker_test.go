package kcp

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type hangingServer struct{ hangs atomic.Bool }

func (s *hangingServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.hangs.Load() {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	return &http.Response{Body: http.NoBody}, nil
}

func TestAStalledShardHoldsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &hangingServer{}
		b := &breaker{next: server, patience: shardPatience}
		expect := func(what string, want error, after time.Duration) {
			began := time.Now()
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://shard.example.com", nil)
			response, err := b.RoundTrip(request)
			if err == nil {
				err = response.Body.Close()
			}
			if !errors.Is(err, want) || time.Since(began) != after {
				t.Errorf("%s: got %v after %s, want %v after %s", what, err, time.Since(began), want, after)
			}
		}

		server.hangs.Store(true)
		expect("the first request", errStalled, shardPatience)
		go expect("the probe", errStalled, shardPatience)
		synctest.Wait()
		expect("a request beside the probe", errStalled, 0)

		time.Sleep(2 * shardPatience)
		server.hangs.Store(false)
		expect("a probe that is answered", nil, 0)
		if b.stalled.Load() {
			t.Error("the shard still counts as stalled")
		}
	})
}

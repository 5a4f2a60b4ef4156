package kcp

import (
	"errors"
	"net/http"
	"slices"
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
		expect("the second request", errStalled, shardPatience)
		go expect("the probe", errStalled, shardPatience)
		synctest.Wait()
		expect("a request beside the probe", errStalled, 0)

		time.Sleep(2 * shardPatience)
		server.hangs.Store(false)
		expect("a probe that is answered", nil, 0)
		if b.stalled() {
			t.Error("the shard still counts as stalled")
		}
	})
}

// byPath hangs on /slow, is overloaded on /busy, and answers anything else.
type byPath struct{}

func (byPath) RoundTrip(request *http.Request) (*http.Response, error) {
	switch request.URL.Path {
	case "/slow":
		<-request.Context().Done()
		return nil, request.Context().Err()
	case "/busy":
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func get(t *testing.T, b *breaker, path string) (took time.Duration) {
	began := time.Now()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://shard.example.com"+path, nil)
	if response, err := b.RoundTrip(request); err == nil {
		_ = response.Body.Close()
	}
	return time.Since(began)
}

func TestSlowRequestsDoNotStallAShardThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &breaker{next: byPath{}, patience: shardPatience}
		if get(t, b, "/slow"); b.stalled() {
			t.Fatal("one slow request stalled the shard")
		}
		for range 5 {
			go get(t, b, "/slow")
		}
		time.Sleep(time.Second)
		get(t, b, "/quick")
		time.Sleep(shardPatience)
		if b.stalled() {
			t.Error("slow requests stalled a shard that answered another meanwhile")
		}
	})
}

func TestAnOverloadedShardGetsItsRequestsMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &breaker{next: byPath{}, patience: shardPatience}
		var pauses []time.Duration
		for _, path := range []string{"/busy", "/busy", "/busy", "/quick", "/quick"} {
			pauses = append(pauses, get(t, b, path))
		}
		if want := []time.Duration{0, minPause, 2 * minPause, 4 * minPause, 0}; !slices.Equal(pauses, want) {
			t.Errorf("got the pauses %v, want %v", pauses, want)
		}
	})
}

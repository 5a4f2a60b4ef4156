package program

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// server answers every request with a body that gets a byte after each pause, and then hangs.
type server struct {
	pauses []time.Duration
	query  string
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.query = request.URL.RawQuery
	reader, writer := io.Pipe()
	go func() {
		for _, pause := range s.pauses {
			time.Sleep(pause)
			_, _ = writer.Write([]byte("."))
		}
		<-request.Context().Done()
		_ = writer.CloseWithError(request.Context().Err())
	}()
	return &http.Response{Body: reader}, nil
}

func TestASilentWatchEnds(t *testing.T) {
	for name, test := range map[string]struct {
		query, wantQuery string
		pauses           []time.Duration
		wantEnd          time.Duration
	}{
		"silent from the start": {"timeoutSeconds=500&watch=true", "timeoutSeconds=40&watch=true", nil, time.Minute},
		"silent later":          {"watch=true", "timeoutSeconds=40&watch=true", []time.Duration{50 * time.Second, 50 * time.Second}, 160 * time.Second},
		"beginning with a list": {"sendInitialEvents=true&watch=true", "sendInitialEvents=true&watch=true", nil, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend, began := &server{pauses: test.pauses}, time.Now()
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://kcp.example.com/api/v1/pods?"+test.query, nil)
				response, err := cutHungWatches(time.Minute)(backend).RoundTrip(request)
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close() //nolint:errcheck // A pipe.
				body, err := io.ReadAll(response.Body)
				if err != nil || len(body) != len(test.pauses) || time.Since(began) != test.wantEnd || backend.query != test.wantQuery {
					t.Errorf("asked %q, and read %q and %v in %s", backend.query, body, err, time.Since(began))
				}
			})
		})
	}
}

func TestOtherRequestsMayBeSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://kcp.example.com/api/v1/namespaces/a/pods/b/log?follow=true", nil)
		response, err := cutHungWatches(time.Minute)(&server{pauses: []time.Duration{time.Hour}}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close() //nolint:errcheck // A pipe.
		if n, err := response.Body.Read(make([]byte, 1)); n != 1 {
			t.Errorf("read %d bytes: %v", n, err)
		}
	})
}

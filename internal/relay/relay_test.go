package relay

import (
	"bufio"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCursorResumesWithoutLossOrRepeat(t *testing.T) {
	// Lines share times, and one is out of order.
	log := []int64{1, 2, 2, 2, 4, 3, 5, 5, 6}
	for cut := range len(log) + 1 {
		if cut > 0 && cut < len(log) && log[cut] < log[cut-1] {
			continue // A line from before the cursor cannot be told from one that was sent.
		}
		var cursor Cursor
		for _, second := range log[:cut] {
			cursor.Advance(time.Unix(second, 0))
		}
		skip := cursor.Skipper()
		rest := slices.DeleteFunc(slices.Clone(log), func(second int64) bool { return skip(time.Unix(second, 0)) })
		if !slices.Equal(rest, log[cut:]) {
			t.Errorf("after %v came %v", log[:cut], rest)
		}
	}
}

func TestQuietStreamLivesAndDeadOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		tenant, syncer := NewStream(near), NewStream(far)
		ctx, freeze := context.WithTimeout(t.Context(), time.Hour)
		defer freeze()
		go syncer.KeepFlowing(ctx)

		start := time.Now()
		var err error
		for err == nil {
			err = tenant.Receive(&Frame{})
		}
		if lasted := time.Since(start); lasted < time.Hour || lasted > time.Hour+SilenceLimit || !strings.Contains(err.Error(), "nothing came") {
			t.Errorf("ended after %s with %v", lasted, err)
		}
	})
}

func TestOversizedMessageIsRefused(t *testing.T) {
	near, far := net.Pipe()
	defer NewStream(near).Close()
	go func() { _ = NewStream(far).Send(Query{Pod: strings.Repeat("a", 2*maxMessage)}) }()
	if err := NewStream(near).Receive(&Query{}); !errors.Is(err, bufio.ErrTooLong) {
		t.Errorf("got %v", err)
	}
}

func TestPassFindsTheLeaderAndFollowsNoRedirect(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case connections.Load() < 3:
			w.WriteHeader(StatusStandby)
		case r.URL.Path == "/ticket/explanation":
			http.Redirect(w, r, "/ticket/positions", http.StatusTemporaryRedirect)
		default:
			fmt.Fprintf(w, "%q", r.Header.Get("Authorization"))
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	pass := Pass{URL: server.URL + "/ticket", Token: "token", CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}

	var answer string
	if err := pass.Get(t.Context(), Positions, &answer); err != nil || answer != "Bearer token" {
		t.Errorf("got %q, %v", answer, err)
	}
	if refusal, _ := errors.AsType[*Refusal](pass.Get(t.Context(), Explanation, &answer)); refusal == nil || refusal.Status != http.StatusTemporaryRedirect {
		t.Errorf("a redirect gave %v", refusal)
	}
	pass.URL = strings.Replace(pass.URL, "https", "http", 1)
	if err := pass.Get(t.Context(), Positions, &answer); !strings.Contains(fmt.Sprint(err), "not an https URL") {
		t.Errorf("plain HTTP gave %v", err)
	}
}

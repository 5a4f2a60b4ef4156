package kcp

import (
	"net/http"
	"testing"

	"github.com/kcp-dev/logicalcluster/v3"
)

func minorVersion(minor string) reply {
	return reply{http.StatusOK, `{"major": "1", "minor": "` + minor + `"}`}
}

func TestIsRecent(t *testing.T) {
	for answer, want := range map[reply]struct{ recent, fails bool }{
		minorVersion("31"):           {},
		minorVersion("34"):           {},
		minorVersion("35"):           {recent: true},
		minorVersion("36+"):          {recent: true},
		minorVersion("100"):          {recent: true},
		{http.StatusOK, "<html>"}:    {fails: true},
		{code: http.StatusForbidden}: {fails: true},
	} {
		s := addShard(t, newTestTenants(), answer, bindingsIn())
		server, err := s.client(logicalcluster.Wildcard, s.guarded)
		if err != nil {
			t.Fatal(err)
		}
		if recent, err := IsRecent(t.Context(), server); recent != want.recent || (err != nil) != want.fails {
			t.Errorf("%v: got %t and %v", answer, recent, err)
		}
	}
}

func TestAProbeDecidesOnTheWorkarounds(t *testing.T) {
	down := reply{code: http.StatusBadGateway}
	for name, test := range map[string]struct {
		version, bindings reply
		wasOld, wantOld   bool
	}{
		"an old kcp":                 {minorVersion("31"), bindingsIn(), false, true},
		"a kcp that was upgraded":    {minorVersion("35"), bindingsIn(), true, false},
		"one that hides its version": {reply{code: http.StatusForbidden}, bindingsIn(), false, true},
		"an old kcp that is down":    {down, down, true, true},
		"a recent kcp that is down":  {down, down, false, false},
	} {
		s := addShard(t, newTestTenants(), test.version, test.bindings)
		s.lastProbe.Store(&probe{old: test.wasOld})
		if got := s.probe(t.Context()); got.old != test.wantOld || (got.err != nil) != (test.bindings == down) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

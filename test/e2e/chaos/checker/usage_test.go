package checker

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAuditCharges(t *testing.T) {
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	// Each job has a pod of two cores for ten seconds.
	life := func(from int64, mayBeAbandoned bool) []Life {
		return []Life{{Pod: Pod{MilliCPU: 2000}, From: second(from), Until: second(from + 10), MayBeAbandoned: mayBeAbandoned}}
	}
	lives := map[string][]Life{"a": life(0, false), "b": life(0, false), "c": life(0, false), "in a gap": life(100, false), "abandoned": life(0, true)}
	for name, c := range map[string]struct {
		charged map[string]float64
		want    string
	}{
		"all is charged":          {map[string]float64{"a": 22, "b": 22, "c": 19, "in a gap": 22, "abandoned": 22}, "[]"},
		"a fault holds one up":    {map[string]float64{"a": 22, "b": 22, "c": 99}, "[]"},
		"a run is lost":           {map[string]float64{"a": 22, "b": 22, "in a gap": 22, "abandoned": 22}, "c is charged 0.0"},
		"runs count twice":        {map[string]float64{"a": 44, "b": 44, "c": 44}, "for 12.0 s more"},
		"each run is a bit short": {map[string]float64{"a": 18, "b": 18, "c": 18}, "for -1.0 s more"},
	} {
		audit := AuditCharges(c.charged, lives, []Gap{{second(105), second(106)}})
		if got := fmt.Sprint(audit.Violations); !strings.Contains(got, c.want) || len(audit.Violations) > 1 {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

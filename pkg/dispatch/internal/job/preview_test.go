package job

import (
	"reflect"
	"testing"
)

func TestAPreviewOnlyQueuesAJobThatWaits(t *testing.T) {
	for name, c := range map[string]struct {
		given []edit
		want  string
	}{
		"it waits":                    {nil, summarize(decide(newSnapshot()))},
		"even with a grant":           {[]edit{granted("east")}, summarize(decide(newSnapshot()))},
		"something keeps it out":      {[]edit{func(s *snapshot) { s.queues.route = nil }}, "wait for LocalQueueNotFound"},
		"its shard is still loading":  {[]edit{func(s *snapshot) { s.sight = loading }}, "unseen"},
		"it shows a cluster":          {[]edit{written(`metadata: {annotations: {workload.kcp.io/target: east}}`)}, "forget"},
		"it shows its end":            {[]edit{func(s *snapshot) { s.trace.ended = true }}, "forget"},
		"it is gone":                  {[]edit{deleted}, "forget"},
		"the takeover has begun":      {[]edit{active}, "forget"},
		"and the job is gone as well": {[]edit{active, deleted}, "forget"},
	} {
		p := preview(newSnapshot(c.given...))
		if got := summarize(p); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if writes := (plan{writes: p.writes, erase: p.erase, start: p.start, deactivate: p.deactivate}); !reflect.DeepEqual(writes, plan{}) {
			t.Errorf("%s: it writes %+v", name, writes)
		}
	}
}

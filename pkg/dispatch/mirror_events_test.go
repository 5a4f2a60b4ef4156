package dispatch

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestAWaitThatTheJobShowsIsAnnouncedOnlyIfThatFailed(t *testing.T) {
	for name, test := range map[string]struct {
		shown  string
		failed bool
		want   int
	}{
		"a new reason":       {"Room", false, 1},
		"announced before":   {"Quota", false, 0},
		"the event was lost": {"Quota", true, 1},
	} {
		status := map[string]any{"conditions": []any{map[string]any{"type": conditionSuspended, "reason": test.shown}}}
		m := &mirror{
			standing: &standing{},
			record:   &record{announcementFailed: test.failed},
			job:      &unstructured.Unstructured{Object: map[string]any{"status": status}},
			wait:     waitf("Quota", "It needs more."),
		}
		if got := m.events(); len(got) != test.want {
			t.Errorf("%s: got the events %v, want %d", name, got, test.want)
		}
	}
}

package fleet

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/simulation"
)

func TestWhatATargetUnderstands(t *testing.T) {
	now, jobs := clocktesting.NewFakeClock(time.Now()), kinds.Job().Resource()
	s, target := NewSchemas(now), &Offer{Name: "east", KubernetesVersion: "v1.30.3"}
	job := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"new": true}}}
	wakes := 0
	reader := controller.NewReader(func(time.Duration) { wakes++ })
	expect := func(when, workspace, want string, wantWakes int) {
		t.Helper()
		_, got := s.On(reader, target, workspace, jobs).Fit(job, nil)
		if !strings.Contains(got, want) || want == "" && got != "" || wakes != wantWakes {
			t.Fatalf("%s: got %q after %d wakes, want %q after %d", when, got, wakes, want, wantWakes)
		}
	}

	expect("at first", "team", "does not offer jobs.batch", 0)
	usable, pending := simulation.Import(jobs, "east"), simulation.Import(jobs, "east")
	pending.Status.Conditions = nil
	s.PublishedChanged(nil, simulation.Negotiated(jobs))
	s.ImportChanged(nil, pending)
	expect("once it is imported", "team", "not published yet", 1)
	s.ImportChanged(pending, usable)
	expect("once it is published", "team", "", 2)
	s.ImportChanged(usable, usable.DeepCopy())
	s.ImportChanged(nil, simulation.Import(jobs, "west"))
	expect("after changes that do not concern it", "team", "", 2)

	source := tenant.SourceKey{Resource: jobs.GroupResource(), Key: kcp.Key{Workspace: "team"}}
	s.NoteDiscard(Discard{Target: target, Source: source, Fields: []string{"spec.new"}, Found: now.Now()})
	expect("after it has dropped a field", "team", "spec.new (Kubernetes 1.30)", 3)
	expect("for another tenant", "other", "", 3)
	now.Step(discardMemory)
	expect("much later", "team", "", 3)
}

package object

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// server answers an apply as it is told to, and lists the writes.
type server struct {
	Cluster
	answer func(*unstructured.Unstructured) error
	writes []string
}

func (s *server) Apply(_ context.Context, _ schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	stored := object.DeepCopy()
	if len(dryRun) == 0 {
		s.writes = append(s.writes, "apply")
	}
	if s.answer == nil {
		return stored, nil
	}
	return stored, s.answer(stored)
}

func (s *server) Delete(context.Context, schema.GroupVersionResource, metav1.Object) error {
	s.writes = append(s.writes, "delete")
	return nil
}

func newSnapshot() snapshot {
	now := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: "store-1", Generation: 2}, Spec: workload.AssignmentSpec{
		Source: workload.Source{Version: "v1", Resource: "services", Kind: "Service", Name: "store"},
		State:  workload.StateRunning, Run: 1, RunSince: metav1.NewTime(now), SourceGeneration: 7,
	}}
	a.Spec.Manifest.Raw = []byte(`{"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "None"}}`)
	return snapshot{now: now, owner: "this", assignment: a, namespace: "there"}
}

// stored puts on the cluster what some syncer made of a generation of the Assignment.
func stored(by cluster.Owner, generation int64) func(*snapshot) {
	return func(s *snapshot) {
		s.object, _ = assignment.Manifest(s.assignment, s.namespace, by)
		assignment.Follow(s.object, generation)
	}
}

func TestWhatBecomesOfAnObject(t *testing.T) {
	type edits = []func(*snapshot)
	in := func(state workload.DesiredState) func(*snapshot) {
		return func(s *snapshot) { s.assignment.Spec.State = state }
	}
	claim := func(s *snapshot) { s.assignment.Spec.Source.Resource = cluster.Claims.Resource }
	foreign := func(s *snapshot) { s.object = &unstructured.Unstructured{} }
	deleting := func(s *snapshot) { s.object.SetDeletionTimestamp(&metav1.Time{Time: s.now}) }
	for name, c := range map[string]struct {
		given  edits
		answer func(*unstructured.Unstructured) error
		want   string
	}{
		"new":                    {want: "[apply] Running 0s"},
		"unchanged":              {given: edits{stored("this", 2)}, want: "[] Running 0s"},
		"changed":                {given: edits{stored("this", 1)}, want: "[apply] Running 0s"},
		"an earlier syncer's":    {given: edits{stored("earlier", 2)}, want: "[apply] Running 0s"},
		"the cluster's own":      {given: edits{foreign}, want: "[] Pending 30s refused"},
		"still being deleted":    {given: edits{stored("this", 1), deleting}, want: "[] Running 1s"},
		"a damaged manifest":     {given: edits{func(s *snapshot) { s.assignment.Spec.Manifest.Raw = nil }}, want: "[] Pending 30s refused"},
		"the cluster refuses it": {answer: func(*unstructured.Unstructured) error { return apierrors.NewBadRequest("no") }, want: "[] Pending 30s refused"},
		"the cluster is down":    {answer: func(*unstructured.Unstructured) error { return context.DeadlineExceeded }, want: "[]  0s"},
		"a field is dropped":     {answer: func(o *unstructured.Unstructured) error { delete(o.Object, "spec"); return nil }, want: "[] Pending 30s refused"},
		"another has just come":  {answer: func(o *unstructured.Unstructured) error { o.SetResourceVersion("1"); return nil }, want: "[] Pending 1s"},

		"removed":                    {given: edits{stored("this", 1), in(workload.StateRemoved)}, want: "[delete] Stopping 0s"},
		"removed, and gone":          {given: edits{in(workload.StateRemoved)}, want: "[] Removed 0s"},
		"removed, and never ours":    {given: edits{foreign, in(workload.StateRemoved)}, want: "[] Removed 0s"},
		"an abandoned claim is kept": {given: edits{claim, stored("this", 1), in(workload.StateAbandoned)}, want: "[] Removed 0s"},
	} {
		s, server := newSnapshot(), &server{answer: c.answer}
		for _, change := range c.given {
			change(&s)
		}
		controller := &Controller{Cluster: server, Provide: func(context.Context, *workload.Assignment, string) error { return nil }}
		err := controller.apply(t.Context(), &s, decide(s))
		status, wakeIn := describe(s, err)
		got := fmt.Sprintf("%v %s %s", server.writes, status.Phase, wakeIn)
		if status.Refusal != nil {
			got += " refused"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q: %s", name, got, c.want, status.Message)
		}
	}
}

func TestObservedGenerationIsInTheWorkspacesNumbering(t *testing.T) {
	for _, c := range []struct{ followed, observed, want int64 }{{2, 3, 7}, {2, 2, 6}, {1, 3, 6}} {
		s := newSnapshot()
		stored("this", c.followed)(&s)
		s.object.SetGeneration(3)
		s.object.Object["status"] = map[string]any{"observedGeneration": c.observed}
		if got := string(objectStatus(s).Raw); !strings.Contains(got, fmt.Sprint(":", c.want)) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

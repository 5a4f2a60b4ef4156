package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func TestWhichChangesAreEdits(t *testing.T) {
	annotate := func(key string) func(*metav1.ObjectMeta) {
		return func(m *metav1.ObjectMeta) { m.Annotations = map[string]string{key: ""} }
	}
	for name, c := range map[string]struct {
		change func(*metav1.ObjectMeta)
		edited bool
	}{
		"status":                  {func(m *metav1.ObjectMeta) { m.ResourceVersion = "2" }, false},
		"the mirror's annotation": {annotate(workload.TargetAnnotation), false},
		"who has suspended it":    {annotate(workload.QueuedAnnotation), true},
		"its owner's annotation":  {annotate(workload.TargetSelectorAnnotation), true},
		"spec":                    {func(m *metav1.ObjectMeta) { m.Generation++ }, true},
		"labels":                  {func(m *metav1.ObjectMeta) { m.Labels = map[string]string{"a": "b"} }, true},
		"a deletion":              {func(m *metav1.ObjectMeta) { m.DeletionTimestamp = &metav1.Time{} }, true},
	} {
		old, current := &metav1.ObjectMeta{}, &metav1.ObjectMeta{}
		c.change(current)
		if Edited(old, current) != c.edited || Edited(current, old) != c.edited {
			t.Errorf("%s: want %t, both ways", name, c.edited)
		}
	}
}

func TestAStatusIsTheSameAsWhatKCPMakesOfIt(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{`{active: 1}`, `{active: 1, ready: 0}`}:                             true,
		{`{conditions: [{type: A, at: null}]}`, `{conditions: [{type: A}]}`}: true,
		{`{active: 1}`, `{active: 2}`}:                                       false,
		{`{active: 1}`, `{}`}:                                                false,
		{`{conditions: [{type: A}]}`, `{conditions: [{type: A}, {}]}`}:       false,
		{`{nested: {a: 1}}`, `{nested: [1]}`}:                                false,
	} {
		var a, b map[string]any
		if err := errors.Join(yaml.Unmarshal([]byte(pair[0]), &a), yaml.Unmarshal([]byte(pair[1]), &b)); err != nil {
			t.Fatal(err)
		}
		if SameStatus(a, b) != same || SameStatus(b, a) != same {
			t.Errorf("%q: want %t, both ways", pair, same)
		}
	}
}

// source has one job, which its cache may lack or prune.
type source struct {
	Source
	cached, live *unstructured.Unstructured
	pruned       bool
	reads        int
}

func (s *source) Metadata(schema.GroupVersionResource, kcp.Key) *metav1.ObjectMeta {
	if s.cached == nil {
		return nil
	}
	return &metav1.ObjectMeta{UID: s.cached.GetUID()}
}

func (s *source) Get(schema.GroupVersionResource, kcp.Key) (*unstructured.Unstructured, bool) {
	return s.cached, s.cached != nil
}

func (s *source) Whole(context.Context, string, schema.GroupVersionResource) bool { return !s.pruned }

func (s *source) ReadRecorded(context.Context, string, schema.GroupVersionResource, kcp.Key) (*unstructured.Unstructured, error) {
	s.reads++
	if s.live == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, "job")
	}
	return s.live, nil
}

func TestAbsenceFromTheCacheProvesNothing(t *testing.T) {
	job := func(uid string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"uid": uid}}}
	}
	assigned := []*workload.Assignment{{Spec: workload.AssignmentSpec{Source: workload.Source{UID: "a"}}}}
	for name, c := range map[string]struct {
		source
		assignments []*workload.Assignment
		want        string
	}{
		"it is cached":                   {source{cached: job("a")}, assigned, "a, 0 reads, polls false"},
		"nothing depends on it":          {source{live: job("a")}, nil, ", 0 reads, polls false"},
		"the cache lacks it":             {source{live: job("a")}, assigned, "a, 1 reads, polls true"},
		"the cache has an earlier one":   {source{cached: job("b"), live: job("a")}, assigned, "a, 1 reads, polls true"},
		"the cache may have pruned it":   {source{cached: job("a"), live: job("a"), pruned: true}, nil, "a, 1 reads, polls false"},
		"its shard says that it is gone": {source{}, assigned, ", 1 reads, polls false"},
	} {
		polls := false
		reader := controller.NewReader(func(time.Duration) { polls = true })
		found, err := NewCache(&c.source, nil).Find(t.Context(), reader, Edits, kinds.Job().Resource(), kcp.Key{}, c.assignments)
		got := fmt.Sprintf("%s, %d reads, polls %t", cmp.Or(found, job("")).GetUID(), c.reads, polls)
		if got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

package job

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	job := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), &job.Object); err != nil {
		t.Fatal(err)
	}
	sections(kinds.Job(), job)
	return job
}

func TestApplyChanges(t *testing.T) {
	const (
		first     = `{metadata: {labels: {a: "1"}}, spec: {parallelism: 3, activeDeadlineSeconds: 9, template: {spec: {nodeSelector: {pool: spot}}}}}`
		rewritten = `{metadata: {labels: {a: "1", hook: x}}, spec: {parallelism: 3, activeDeadlineSeconds: 9, backoffLimit: 6, template: {spec: {nodeSelector: {pool: spot, hook: x}}}}}`
	)
	for name, c := range map[string]struct {
		next, want  string
		rescheduled bool
	}{
		"what a webhook wrote is not drift": {next: first, want: rewritten},
		"changes and removals are carried over": {
			next: `{metadata: {labels: {b: "2"}}, spec: {parallelism: 1, template: {spec: {nodeSelector: {pool: spot}}}}}`,
			want: `{metadata: {labels: {b: "2", hook: x}}, spec: {parallelism: 1, backoffLimit: 6, template: {spec: {nodeSelector: {pool: spot, hook: x}}}}}`,
		},
		"another flavor replaces the selector": {
			next:        `{metadata: {labels: {a: "1"}}, spec: {parallelism: 3, activeDeadlineSeconds: 9, template: {spec: {nodeSelector: {gpu: a100}, hostname: immutable}}}}`,
			want:        `{metadata: {labels: {a: "1", hook: x}}, spec: {parallelism: 3, activeDeadlineSeconds: 9, backoffLimit: 6, template: {spec: {nodeSelector: {gpu: a100}}}}}`,
			rescheduled: true,
		},
	} {
		job, next := parse(t, rewritten), parse(t, c.next)
		recordApplied(job, fingerprints(kinds.Job(), parse(t, first)))
		rescheduled := applyChanges(kinds.Job(), job, next)
		if rescheduled != c.rescheduled || !cmp.Equal(lastApplied(job), fingerprints(kinds.Job(), next)) {
			t.Errorf("%s: rescheduled is %t, and the fingerprints are %v", name, rescheduled, lastApplied(job))
		}
		delete(tree.Object(job.Object, "metadata", "annotations"), appliedAnnotation)
		if diff := cmp.Diff(parse(t, c.want), job); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

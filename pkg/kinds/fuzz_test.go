package kinds

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/test/jobcases"
)

// checkProperties holds for any object at all.
func checkProperties(t *testing.T, kind Kind, submitted, other *unstructured.Unstructured) {
	t.Helper()
	job := submitted.DeepCopy()
	kind.Default(job)
	before := job.DeepCopy()
	kind.Default(job)
	if !reflect.DeepEqual(before, job) {
		t.Fatalf("Default is not idempotent:\n%s", cmp.Diff(before, job))
	}

	errs := kind.Validate(job)
	if again := kind.Validate(job); !reflect.DeepEqual(errs, again) {
		t.Fatalf("Validate is not stable:\n%v\n%v", errs, again)
	}
	Warnings(kind, job)
	kind.Validate(submitted)
	kind.ValidateUpdate(job, other)
	kind.ValidateUpdate(other, job)
	_, _ = kind.Progress(job)
	for _, part := range kind.Parts(job) {
		if template, err := part.PodTemplate(); err == nil {
			PodRequests(&template.Spec)
		} else if len(errs) == 0 {
			t.Fatalf("Validate accepts a job that cannot be read: %v", err)
		}
	}
	if !reflect.DeepEqual(before, job) {
		t.Fatalf("reading the job changed it:\n%s", cmp.Diff(before, job))
	}

	job.SetFinalizers([]string{"example.com/hold"})
	if _, wellFormed := tree.Object(job.Object, "spec")["suspend"].(bool); wellFormed {
		SetSuspended(job, !Suspended(job))
	}
	if _, wellFormed := before.Object["metadata"].(map[string]any); wellFormed {
		expect(t, kind.ValidateUpdate(job, before), "")
	}
}

// damage replaces a value somewhere in an object.
func damage(random *rand.Rand, value any) any {
	if random.IntN(7) > 0 {
		switch value := value.(type) {
		case map[string]any:
			if keys := slices.Sorted(maps.Keys(value)); len(keys) > 0 {
				key := keys[random.IntN(len(keys))]
				value[key] = damage(random, value[key])
				return value
			}
		case []any:
			if len(value) > 0 {
				i := random.IntN(len(value))
				value[i] = damage(random, value[i])
				return value
			}
		}
	}
	junk := []any{nil, "", "x", true, int64(0), int64(-1), int64(1) << 40, 0.5, []any{}, []any{nil}, map[string]any{}, map[string]any{"x": nil}}
	return runtime.DeepCopyJSONValue(junk[random.IntN(len(junk))])
}

func TestDamagedJobs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range jobcases.All(t) {
		whole := c.Job(t)
		for range 5 {
			job := whole.DeepCopy()
			job.Object["spec"] = damage(random, job.Object["spec"])
			if random.IntN(4) == 0 {
				job.Object["metadata"] = damage(random, job.Object["metadata"])
			}
			checkProperties(t, kindOf(whole), job, defaulted(whole))
		}
	}
}

func FuzzJob(f *testing.F) {
	for _, c := range jobcases.All(f) {
		text, err := json.Marshal(c.Job(f))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, text []byte) {
		job := &unstructured.Unstructured{}
		if utiljson.Unmarshal(text, &job.Object) != nil {
			t.Skip()
		}
		for _, kind := range All() {
			checkProperties(t, kind, job, defaulted(jobcases.Build(t, kind.Name(), "")))
		}
	})
}

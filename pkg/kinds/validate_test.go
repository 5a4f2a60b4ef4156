package kinds

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

func kindOf(job *unstructured.Unstructured) Kind {
	if job.GetKind() == "JobSet" {
		return JobSet()
	}
	return Job()
}

func defaulted(job *unstructured.Unstructured) *unstructured.Unstructured {
	job = job.DeepCopy()
	kindOf(job).Default(job)
	return job
}

func verdictOf(errs field.ErrorList) jobcases.Verdict {
	if len(errs) == 0 {
		return jobcases.Verdict{}
	}
	var fields []string
	for _, err := range errs {
		fields = append(fields, err.Field)
	}
	return jobcases.Refusal(fields...)
}

// expect checks that there are no errors if want is empty, and otherwise that they mention it.
func expect(t *testing.T, errs field.ErrorList, want string) {
	t.Helper()
	if (len(errs) == 0) != (want == "") || !strings.Contains(fmt.Sprint(errs.ToAggregate()), want) {
		t.Errorf("got %v, want %q", errs.ToAggregate(), want)
	}
}

func TestCases(t *testing.T) {
	for _, c := range jobcases.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			submitted := c.Job(t)
			kind, job := kindOf(submitted), defaulted(submitted)
			errs := kind.Validate(job)
			if c.Then != nil {
				expect(t, errs, "")
				errs = kind.ValidateUpdate(defaulted(c.Updated(t)), job)
			}
			if diff := cmp.Diff(c.Want(), verdictOf(errs)); diff != "" {
				t.Errorf("verdict (-want +got):\n%s\n%v", diff, errs)
			}
			if c.Message != "" {
				expect(t, errs, c.Message)
			}
			if warnings := Warnings(kind, submitted); (len(warnings) == 0) != (c.Warning == "") || !strings.Contains(strings.Join(warnings, "\n"), c.Warning) {
				t.Errorf("got the warnings %q, want %q", warnings, c.Warning)
			}
		})
	}
}

func TestNewerFieldsPassUntouched(t *testing.T) {
	const edits = `
spec:
  future: {cpu: 0.5}
  podFailurePolicy: {rules: [{action: Ignore, onFuture: true}]}
  completions: 1
pod:
  volumes: [{name: data, futureSource: {size: 1}}]
container:
  env: [{name: A, valueFrom: {futureRef: {name: a}}}]
  envFrom: [{futureRef: {name: a}}]
  livenessProbe: {futureAction: {}}
  volumeMounts: [{name: data, mountPath: /data}]`
	for _, kind := range All() {
		job := defaulted(jobcases.Build(t, kind.Name(), edits))
		expect(t, kind.Validate(job), "")
		if warnings := Warnings(kind, job); len(warnings) > 0 {
			t.Errorf("%s: got the warnings %q", kind.Name(), warnings)
		}
		part := kind.Parts(job)[0]
		got := []any{part.Spec()["future"], part.PodSpec()["volumes"]}
		want := []any{map[string]any{"cpu": 0.5}, []any{map[string]any{"name": "data", "futureSource": map[string]any{"size": int64(1)}}}}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind.Name(), diff)
		}
	}
}

func TestWrongTypes(t *testing.T) {
	for edits, want := range map[string]string{
		`spec: {suspend: "true"}`:                             `spec.suspend: Invalid value: "true": must be true or false`,
		`spec: {parallelism: 1.5}`:                            "spec.parallelism: Invalid value: 1.5: must be a 32-bit integer",
		`spec: {template: []}`:                                "must be an object",
		`container: {command: echo}`:                          `containers[0].command: Invalid value: "echo": must be a list`,
		`container: {args: [1]}`:                              "args[0]: Invalid value: 1: must be a string; in YAML, put it in quotes",
		`container: {livenessProbe: {tcpSocket: {port: []}}}`: "tcpSocket.port",
		`container: {resources: {limits: {cpu: [1]}}}`:        "limits[cpu]",
		`metadata: {labels: {a: true}}`:                       "metadata.labels[a]",
		`metadata: {annotations: none}`:                       "metadata.annotations",
		// Working with one of these would take minutes.
		`container: {resources: {limits: {cpu: "1e-999999999"}}}`:       "digits of exponent",
		`container: {resources: {limits: {hugepages-1e-999999999: 1}}}`: "page size",
	} {
		t.Run(edits, func(t *testing.T) {
			expect(t, Job().Validate(defaulted(jobcases.Build(t, "Job", edits))), want)
		})
	}
}

// A new release of the API may bring a kind of Go type that mismatch has no case for.
func TestEveryGoTypeIsUnderstood(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(goType reflect.Type) {
		if seen[goType] {
			return
		}
		seen[goType] = true
		switch goType.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(goType.Elem())
		case reflect.Struct:
			for _, member := range members(goType) {
				visit(member.goType)
			}
		case reflect.String, reflect.Bool, reflect.Int, reflect.Int32, reflect.Int64:
		default:
			t.Errorf("a job can hold a %s", goType)
		}
	}
	visit(reflect.TypeFor[batchv1.Job]())
	visit(reflect.TypeFor[jobset.JobSet]())
}

func repeat(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestLimits(t *testing.T) {
	const replicated = `{name: r%d, template: {spec: {template: {spec: {containers: [{name: c, image: i}]}}}}}`
	for name, tt := range map[string]struct{ kind, edits, want string }{
		"largest job":           {"Job", "container: {args: [" + strings.Repeat("x", 511<<10) + "]}", ""},
		"too large":             {"Job", "container: {args: [" + strings.Repeat("x", 512<<10) + "]}", "513 KiB as JSON, and the limit is 512 KiB"},
		"most pod sets":         {"JobSet", "set: {replicatedJobs: " + repeat(18, replicated) + "}", ""},
		"too many pod sets":     {"JobSet", "set: {replicatedJobs: " + repeat(19, replicated) + "}", "spec.replicatedJobs: Too many: 19: must have at most 18"},
		"most dependencies":     {"Job", "pod: {imagePullSecrets: " + repeat(256, "{name: s%d}") + "}", ""},
		"too many dependencies": {"Job", "pod: {imagePullSecrets: " + repeat(257, "{name: s%d}") + "}", "257 ConfigMaps, Secrets, ServiceAccounts and ResourceClaimTemplates"},
	} {
		t.Run(name, func(t *testing.T) {
			job := defaulted(jobcases.Build(t, tt.kind, tt.edits))
			expect(t, kindOf(job).Validate(job), tt.want)

			job.SetAnnotations(map[string]string{workload.LastFailureAnnotation: strings.Repeat("x", 4<<10)})
			expect(t, kindOf(job).Validate(job), tt.want)
		})
	}
}

func TestErrorsAreFewAndShort(t *testing.T) {
	job := defaulted(jobcases.Build(t, "Job", "container: {env: "+repeat(200, "{name: "+strings.Repeat("=", 2000)+"%d}")+"}"))
	errs := Job().Validate(job)
	if size := len(errs.ToAggregate().Error()); len(errs) != maxErrors || size > 32<<10 {
		t.Errorf("got %d errors in %d bytes", len(errs), size)
	}
}

func BenchmarkDefaultAndValidate(b *testing.B) {
	submitted := jobcases.Build(b, "Job", `container: {env: `+repeat(10, "{name: V%d, value: x}")+`, resources: {requests: {cpu: 1, memory: 1Gi}}}`)
	for b.Loop() {
		if errs := Job().Validate(defaulted(submitted)); len(errs) > 0 {
			b.Fatal(errs)
		}
	}
}

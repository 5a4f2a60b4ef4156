package admission

import (
	"testing"

	"github.com/google/cel-go/cel"
	"sigs.k8s.io/yaml"
)

func TestOnlyTheHubsOwnKindOfUpdateIsNotReviewed(t *testing.T) {
	environment, err := cel.NewEnv(cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType))
	if err != nil {
		t.Fatal(err)
	}
	checked, issues := environment.Compile(worthReviewing())
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	program, err := environment.Program(checked)
	if err != nil {
		t.Fatal(err)
	}

	const (
		plain  = "{metadata: {}, spec: {suspend: true, template: {a: [1]}}}"
		marked = "{metadata: {labels: {a: b}, annotations: {c: d}}, spec: {}}"
	)
	for name, test := range map[string]struct {
		old, job string
		want     bool
	}{
		"no change":                 {marked, marked, false},
		"start":                     {plain, "{metadata: {annotations: {workload.kcp.io/target: east}}, spec: {suspend: false, template: {a: [1]}}}", false},
		"first suspension":          {"{metadata: {}, spec: {}}", "{metadata: {}, spec: {suspend: true}}", false},
		"a queued job is suspended": {"{metadata: {annotations: {workload.kcp.io/queued: 'true'}}, spec: {suspend: false}}", "{metadata: {annotations: {workload.kcp.io/queued: 'true'}}, spec: {suspend: true}}", true},
		"the hub stops it":          {"{metadata: {annotations: {workload.kcp.io/queued: 'true'}}, spec: {suspend: false}}", "{metadata: {annotations: {workload.kcp.io/queued: 'true', workload.kcp.io/last-stop: a}}, spec: {suspend: true}}", false},
		"a finalizer":               {plain, "{metadata: {finalizers: [a]}, spec: {suspend: true, template: {a: [1]}}}", false},
		"suspend is removed":        {plain, "{metadata: {}, spec: {template: {a: [1]}}}", true},
		"a deep change":             {plain, "{metadata: {}, spec: {suspend: false, template: {a: [2]}}}", true},
		"a new field":               {plain, "{metadata: {}, spec: {suspend: true, template: {a: [1]}, parallelism: 2}}", true},
		"a removed field":           {plain, "{metadata: {}, spec: {suspend: true}}", true},
		"no spec":                   {plain, "{metadata: {}}", true},
		"a first label":             {"{metadata: {annotations: {c: d}}, spec: {}}", marked, true},
		"the last label goes":       {marked, "{metadata: {annotations: {c: d}}, spec: {}}", true},
		"an annotation changes":     {marked, "{metadata: {labels: {a: b}, annotations: {c: e}}, spec: {}}", true},
		"an annotation goes":        {marked, "{metadata: {labels: {a: b}}, spec: {}}", true},
		"a setting of jobferry's":   {marked, "{metadata: {labels: {a: b}, annotations: {c: d, workload.kcp.io/one-pod-per: zone}}, spec: {}}", true},
	} {
		var variables map[string]any
		if err := yaml.Unmarshal([]byte("{oldObject: "+test.old+", object: "+test.job+"}"), &variables); err != nil {
			t.Fatal(err)
		}
		// kcp skips a webhook that fails open if its condition fails.
		if got, _, err := program.Eval(variables); err != nil || got.Value() != test.want {
			t.Errorf("%s: got %v and %v, want %t", name, got, err, test.want)
		}
	}
}

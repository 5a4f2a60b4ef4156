package schema

import (
	"fmt"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const targetFields = `
	size: {type: integer, maximum: 5, x-kubernetes-validations: [{rule: "self != 3", message: not three}, {rule: "self.tooNew()"}]},
	mode: {type: string, enum: [A]},
	gated: {type: string},
	raw: {type: object, x-kubernetes-preserve-unknown-fields: true},
	parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
		items: {type: object, required: [name], properties: {name: {type: string}, gated: {type: string}}}}`

func newTestFitter() *Fitter {
	return must(NewFitter(
		withField(`{type: object, properties: {`+targetFields+`}}`),
		withField(`{type: object, properties: {retries: {type: integer, default: 6}, net: {type: object, default: {}, properties: {dns: {type: boolean, default: true}}}}}`),
	))
}

// defaultPolicy has a default that depends on another field, as Job's podReplacementPolicy does.
func defaultPolicy(object map[string]any) {
	f := object["f"].(map[string]any)
	for name, value := range map[string]any{"policy": fmt.Sprint("for-", f["size"]), "manual": false, "gated": "off"} {
		if f[name] == nil {
			f[name] = value
		}
	}
}

func TestFit(t *testing.T) {
	fitter := newTestFitter()
	for _, c := range []struct {
		f, fitted string
		misfits   []string
	}{
		{f: `{size: 1, raw: {any: [{thing: 1}]}, mode: null}`, fitted: `{size: 1, raw: {any: [{thing: 1}]}, mode: null}`},
		{f: `{retries: 6, net: {dns: true}, absent: null, none: []}`, fitted: `{}`},
		{f: `{size: 2, policy: for-2, manual: false, gated: "off"}`, fitted: `{size: 2}`},
		{f: `{size: 1, policy: for-2}`, misfits: []string{"does not know f.policy"}},
		{f: `{retries: 0, net: {dns: false}}`, misfits: []string{"does not know f.net", "does not know f.retries"}},
		{f: `{hostUsers: false, emptyDir: {}}`, misfits: []string{"does not know f.emptyDir", "does not know f.hostUsers"}},
		{f: `{parts: [{name: a}, {name: b, color: red}]}`, misfits: []string{"does not know f.parts[1].color"}},
		{f: `{gated: "on", parts: [{name: a}, {name: b, gated: x}]}`, misfits: []string{"discards f.gated", "discards f.parts[1].gated"}},
		{f: `{mode: B}`, misfits: []string{`refuses f.mode (Unsupported value: "B": supported values: "A")`}},
		{f: `{size: 6}`, misfits: []string{"refuses f.size (Invalid value: 6: f.size in body should be less than or equal to 5)"}},
		{f: `{size: 3}`, misfits: []string{"refuses f.size (Invalid value: 3: not three)"}},
		{f: `{parts: [{}]}`, misfits: []string{"refuses f.parts[0].name (Required value)"}},
		{f: `{parts: [{name: a}, {name: a}]}`, misfits: []string{`refuses f.parts[1] (Duplicate value: {"name":"a"})`}},
	} {
		const head = `apiVersion: example.com/v1, kind: Kite, metadata: {name: k, labels: {a: b}}, status: {new: 1}`
		fitted, misfits := fitter.Fit(object("{"+head+", f: "+c.f+"}"), FitOptions{Defaults: defaultPolicy, Discarded: []string{"f.gated", "f.parts[*].gated", "f.net.dns"}})
		var want map[string]any
		if c.fitted != "" {
			want = object("{" + head + ", f: " + c.fitted + "}")
		}
		var got []string
		for _, misfit := range misfits {
			got = append(got, misfit.String())
		}
		if diff := cmp.Diff(want, fitted) + cmp.Diff(c.misfits, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.f, diff)
		}
	}
}

func TestFitterIsSafeForConcurrentUse(t *testing.T) {
	fitter, shared := newTestFitter(), object(`f: {size: 1, retries: 6, parts: [{name: a}]}`)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, misfits := fitter.Fit(shared, FitOptions{Defaults: defaultPolicy}); len(misfits) > 0 {
				t.Error(misfits)
			}
		})
	}
	group.Wait()
}

func TestDiscarded(t *testing.T) {
	const pod = "spec.template.spec."
	for name, c := range map[string]struct {
		sent, stored string
		want         []string
	}{
		"defaults and quantities": {
			sent:   `containers: [{name: a, resources: {limits: {cpu: 0.5}}}]`,
			stored: `dnsPolicy: Default, containers: [{name: a, imagePullPolicy: Always, resources: {limits: {cpu: 500m}}}]`,
		},
		"omitted zeros":        {sent: `hostNetwork: false, hostname: "", volumes: [], nodeSelector: {}, affinity: null, resources: {limits: {}}`},
		"a zero that is set":   {sent: `hostUsers: false`, want: []string{pod + "hostUsers"}},
		"a zero further down":  {sent: `securityContext: {runAsUser: 0}`, want: []string{pod + "securityContext"}},
		"an inlined field":     {sent: `volumes: [{name: v, image: {reference: r}}]`, stored: `volumes: [{name: v, emptyDir: {}}]`, want: []string{pod + "volumes[*].image"}},
		"a whole list":         {sent: `schedulingGates: [{name: g}]`, want: []string{pod + "schedulingGates"}},
		"newer than the types": {sent: `future: {on: true}, later: false`, want: []string{pod + "future"}},
		"a rewritten map":      {sent: `nodeSelector: {a: b}`, stored: `nodeSelector: {c: d}`},
		"a removed item":       {sent: `containers: [{name: a, tty: true}, {name: b}]`, stored: `containers: [{name: b}]`},
		"a sidecar in front": {
			sent:   `containers: [{name: a, image: i, args: [x]}, {name: b, restartPolicy: Always}, {name: c, restartPolicy: Always}]`,
			stored: `containers: [{name: proxy}, {name: c}, {name: b}, {name: a, image: mirror/i, args: [y, x]}]`,
			want:   []string{pod + "containers[*].restartPolicy"},
		},
		"a repeated name": {
			sent:   `containers: [{name: a, env: [{name: X, value: v}, {name: X, valueFrom: {fieldRef: {fieldPath: p}}}]}]`,
			stored: `containers: [{name: a, env: [{name: X, valueFrom: {fieldRef: {fieldPath: p}}}, {name: X, value: v}]}]`,
		},
		"unnamed items, reordered": {
			sent:   `tolerations: [{key: a, operator: Equal, value: v}, {key: b, operator: Exists, effect: NoExecute}]`,
			stored: `tolerations: [{key: added, operator: Exists}, {key: b, operator: Exists, effect: NoExecute}, {key: a, operator: Equal, value: v}]`,
		},
		"unnamed items that lose more than they keep": {
			sent:   `topologySpreadConstraints: [{topologyKey: z, minDomains: 2, nodeTaintsPolicy: Honor}]`,
			stored: `topologySpreadConstraints: [{topologyKey: z}]`,
			want:   []string{pod + "topologySpreadConstraints[*].minDomains", pod + "topologySpreadConstraints[*].nodeTaintsPolicy"},
		},
	} {
		job := func(rest, pod string) map[string]any {
			return object(`{apiVersion: batch/v1, kind: Job, ` + rest + `spec: {template: {` + rest + `spec: {` + pod + `}}}}`)
		}
		sent := job("metadata: {labels: {a: b}}, ", c.sent)
		got := Discarded(sent, job("", c.stored), nil)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		for _, path := range got {
			if !Sets(sent, path) || Sets(job("", c.stored), path) {
				t.Errorf("%s: Sets does not tell the two apart by %s", name, path)
			}
		}
	}
}

func TestDiscardedIgnoresAFieldThatEqualsItsDefault(t *testing.T) {
	defaults := func(job map[string]any) {
		if err := unstructured.SetNestedField(job, "TerminatingOrFailed", "spec", "podReplacementPolicy"); err != nil {
			t.Error(err)
		}
	}
	for policy, want := range map[string][]string{"TerminatingOrFailed": nil, "Failed": {"spec.podReplacementPolicy"}} {
		if diff := cmp.Diff(want, Discarded(object("spec: {podReplacementPolicy: "+policy+"}"), object("spec: {}"), defaults)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", policy, diff)
		}
	}
}

func TestSets(t *testing.T) {
	o := object(`spec: {a.b: {c: 1}, ab: 1, zero: 0, none: null, list: [{}, {deep: [[{x: false}]]}]}`)
	for path, want := range map[string]bool{
		"spec.a.b.c": true, "spec.zero": true, "spec.list[*].deep[*][*].x": true,
		"spec.a": false, "specab": false, "spec.none": false, "spec.list[*].x": false, "spec.list.deep": false, "": false,
	} {
		if Sets(o, path) != want {
			t.Errorf("%q: got %t", path, !want)
		}
	}
}

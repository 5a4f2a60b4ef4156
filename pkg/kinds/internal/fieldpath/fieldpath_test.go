package fieldpath

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const sample = `{spec: {list: [{size: 1}, {}, text], roles: {b: {size: 2}, a: {size: 3}}, grid: [[4], [5]], word: text}}`

func object(document string) (fields map[string]any) {
	utilruntime.Must(yaml.Unmarshal([]byte(document), &fields))
	return fields
}

func parse(text string) Path {
	path, err := Parse(text)
	utilruntime.Must(err)
	return path
}

func TestFind(t *testing.T) {
	for path, want := range map[string]string{
		"spec.word":          "spec.word=text key <nil>",
		"spec.list[*].size":  "spec.list[0].size=1 key 0",
		"spec.roles[*].size": "spec.roles[a].size=3 key a, spec.roles[b].size=2 key b",
		"spec.grid[*][*]":    "spec.grid[0][0]=4 key 0, spec.grid[1][0]=5 key 0",
		"spec.word[*]":       "",
		"spec.word.length":   "",
		"status.phase":       "",
	} {
		var found []string
		for _, place := range parse(path).Find(object(sample), nil) {
			found = append(found, fmt.Sprintf("%s=%v key %v", place.Path, place.Value, place.Key))
		}
		if got := strings.Join(found, ", "); got != want {
			t.Errorf("%s finds %q, want %q", path, got, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", ".spec", "spec.", "spec..a", "spec.a[0]", "spec.a[*", "[*]", "spec['a']", "$.spec", "spec.a b", "spec.a\n"} {
		if path, err := Parse(text); err == nil {
			t.Errorf("%q is read as %q", text, path)
		}
	}
}

func TestSetAndRemove(t *testing.T) {
	job := object(`{spec: {list: [{size: 1}, {}, text]}}`)
	for _, place := range parse("spec.list[*].policy.on").Places(job, nil) {
		place.Set(true)
	}
	for _, place := range parse("spec.list[*].size").Places(job, nil) {
		place.Remove()
	}
	if diff := cmp.Diff(object(`{spec: {list: [{policy: {"on": true}}, {policy: {"on": true}}, text]}}`), job); diff != "" {
		t.Error(diff)
	}
}

func TestWithout(t *testing.T) {
	for document, want := range map[string]string{
		`{spec: {policy: {paused: true}, a: 1}}`: `{spec: {a: 1}}`,
		`{spec: {policy: {paused: true, a: 1}}}`: `{spec: {policy: {a: 1}}}`,
		`{spec: {policy: text}}`:                 `{spec: {policy: text}}`,
		`{spec: {a: 1}}`:                         `{spec: {a: 1}}`,
	} {
		job := object(document)
		if diff := cmp.Diff(object(want), parse("spec.policy.paused").Without(job)) + cmp.Diff(object(document), job); diff != "" {
			t.Errorf("%s: %s", document, diff)
		}
	}
}

// FuzzParse checks that a path prints as it was written, and that what is set at its places is found there.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"spec.word", "spec.list[*].size", "spec.grid[*][*].a", "spec.word.a-b", "a..b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			return
		}
		if path.String() != text {
			t.Errorf("%q prints as %q", text, path)
		}
		if job := object(sample); path.EndsInField() {
			for _, place := range path.Places(job, nil) {
				place.Set("set")
			}
			found := path.Find(job, nil)
			if path.IsSingle() && len(found) != 1 {
				t.Errorf("%s has %d values", path, len(found))
			}
			for _, place := range found {
				if place.Value != "set" {
					t.Errorf("%s is %v", place.Path, place.Value)
				}
			}
		}
	})
}

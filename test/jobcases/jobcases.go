// Package jobcases holds valid and invalid jobs, and updates of them, with their verdicts. Unit tests
// hold pkg/kinds to the verdicts, and an e2e test holds a workspace and a real cluster to them.
package jobcases

import (
	"cmp"
	"embed"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// Edits are merge patches of the parts of a small valid job.
type Edits struct {
	Metadata json.RawMessage `json:"metadata"`
	// Set is a JobSet's spec, and Replicated its first replicated job.
	Set        json.RawMessage `json:"set"`
	Replicated json.RawMessage `json:"replicated"`
	// Second adds a replicated job named "second", as a patch of the first.
	Second json.RawMessage `json:"second"`
	// Spec is the Job's spec.
	Spec      json.RawMessage `json:"spec"`
	Pod       json.RawMessage `json:"pod"`
	Container json.RawMessage `json:"container"`
}

// Case is a job, or an update of one, and its verdict.
type Case struct {
	Name string `json:"name"`
	// Kind is Job or JobSet, by the file's name.
	Kind string `json:"-"`
	Edits
	// Then, if set, is an update of the job, and the verdict is about that.
	Then *Edits `json:"then"`

	// Refused lists the fields at fault, separated by spaces. $spec, $pod and $container stand for
	// the paths of those parts.
	Refused string `json:"refused"`
	// Cluster is set where a cluster's verdict differs: "accepts", "refuses" if it names no field, or
	// the fields that it names.
	Cluster string `json:"cluster"`
	// Message is part of jobferry's refusal, and Warning part of a warning.
	Message string `json:"message"`
	Warning string `json:"warning"`
}

// Verdict is an answer to a request.
type Verdict struct {
	Refused bool
	Fields  []string
}

var mapKey = regexp.MustCompile(`\[([^\]0-9][^\]]*)\]`)

// Refusal returns the verdict that names some fields. A schema's errors write a map's key as ".key"
// and all others as "[key]", so it makes them alike.
func Refusal(fields ...string) Verdict {
	verdict := Verdict{Refused: true}
	for _, name := range fields {
		if name != "" && name != "<nil>" {
			verdict.Fields = append(verdict.Fields, mapKey.ReplaceAllString(name, ".$1"))
		}
	}
	slices.Sort(verdict.Fields)
	verdict.Fields = slices.Compact(verdict.Fields)
	return verdict
}

// All returns every case.
func All(t testing.TB) []Case {
	t.Helper()
	entries, err := files.ReadDir(".")
	must(t, err)
	var all []Case
	for _, entry := range entries {
		text, err := files.ReadFile(entry.Name())
		must(t, err)
		var cases []Case
		must(t, yaml.UnmarshalStrict(text, &cases))
		for _, c := range cases {
			c.Name, c.Kind = path.Join(strings.TrimSuffix(entry.Name(), ".yaml"), c.Name), "Job"
			if strings.HasPrefix(entry.Name(), "jobset") {
				c.Kind = "JobSet"
			}
			all = append(all, c)
		}
	}
	return all
}

// Want returns jobferry's verdict.
func (c Case) Want() Verdict { return c.verdict(c.Refused) }

// WantOfCluster returns a cluster's verdict.
func (c Case) WantOfCluster() Verdict { return c.verdict(cmp.Or(c.Cluster, c.Refused)) }

func (c Case) verdict(text string) Verdict {
	switch text {
	case "", "accepts":
		return Verdict{}
	case "refuses":
		return Refusal()
	}
	spec := "spec"
	if c.Kind == "JobSet" {
		spec = "spec.replicatedJobs[0].template.spec"
	}
	text = strings.NewReplacer("$spec", spec, "$pod", spec+".template.spec", "$container", spec+".template.spec.containers[0]").Replace(text)
	return Refusal(strings.Fields(text)...)
}

// Job returns the job as it is first submitted.
func (c Case) Job(t testing.TB) *unstructured.Unstructured {
	t.Helper()
	return build(t, c.Kind, c.Edits, Edits{})
}

// Updated returns the job after its update.
func (c Case) Updated(t testing.TB) *unstructured.Unstructured {
	t.Helper()
	return build(t, c.Kind, c.Edits, *c.Then)
}

// Build returns a job of a kind with some edits, which are given as YAML.
func Build(t testing.TB, kind, edits string) *unstructured.Unstructured {
	t.Helper()
	var parsed Edits
	must(t, yaml.UnmarshalStrict([]byte(edits), &parsed))
	return build(t, kind, parsed, Edits{})
}

func build(t testing.TB, kind string, first, then Edits) *unstructured.Unstructured {
	t.Helper()
	edit := func(base string, patches ...json.RawMessage) string {
		for _, patch := range patches {
			if patch != nil {
				merged, err := jsonpatch.MergePatch([]byte(base), patch)
				must(t, err)
				base = string(merged)
			}
		}
		return base
	}
	container := edit(`{"name":"main","image":"busybox:1.36"}`, first.Container, then.Container)
	pod := edit(`{"restartPolicy":"Never","containers":[`+container+`]}`, first.Pod, then.Pod)
	spec := edit(`{"template":{"spec":`+pod+`}}`, first.Spec, then.Spec)
	apiVersion := "batch/v1"
	if kind == "JobSet" {
		replicated := edit(`{"name":"first","template":{"spec":`+spec+`}}`, first.Replicated, then.Replicated)
		if first.Second != nil || then.Second != nil {
			replicated += "," + edit(replicated, json.RawMessage(`{"name":"second"}`), first.Second, then.Second)
		}
		apiVersion, spec = "jobset.x-k8s.io/v1alpha2", edit(`{"replicatedJobs":[`+replicated+`]}`, first.Set, then.Set)
	}
	metadata := edit(`{"name":"sample"}`, first.Metadata, then.Metadata)

	job := &unstructured.Unstructured{}
	must(t, job.UnmarshalJSON([]byte(`{"apiVersion":"`+apiVersion+`","kind":"`+kind+`","metadata":`+metadata+`,"spec":`+spec+`}`)))
	return job
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

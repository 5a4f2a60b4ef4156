package negotiation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// importsOf makes an import for each "field:type field:type", the first the oldest.
func importsOf(members ...string) []*apiresourcev1alpha1.APIResourceImport {
	var imports []*apiresourcev1alpha1.APIResourceImport
	for i, fields := range members {
		var properties []string
		for field := range strings.FieldsSeq(fields) {
			name, kind, _ := strings.Cut(field, ":")
			properties = append(properties, fmt.Sprintf(`%q:{"type":%q}`, name, kind))
		}
		imported := &apiresourcev1alpha1.APIResourceImport{}
		imported.Name, imported.CreationTimestamp = fmt.Sprint(len(members)-i), metav1.NewTime(time.Unix(int64(i), 0))
		imported.Spec.Resource = apiresourcev1alpha1.Resource{GroupVersion: "example.com/v1", Plural: "kites", Kind: "Kite"}
		imported.Spec.OpenAPIV3Schema.Raw = []byte(`{"type":"object","properties":{` + strings.Join(properties, ",") + `}}`)
		imports = append(imports, imported)
	}
	return imports
}

func reasonsOf(a agreement, imports []*apiresourcev1alpha1.APIResourceImport) (reasons []string) {
	for _, imported := range imports {
		reasons = append(reasons, a.verdicts[imported.Name].reason)
	}
	return reasons
}

func TestArrivalOrderDoesNotMatterAmongCompatibleImports(t *testing.T) {
	members := []string{"a:string", "b:integer a:string", "c:boolean", "a:string", "d:string c:boolean"}
	want := importsOf("a:string b:integer c:boolean d:string")[0].Spec.OpenAPIV3Schema.Raw
	for seed := range uint64(30) {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		imports := importsOf(members...)
		var published *apiresourcev1alpha1.Resource
		for i := range imports {
			a, err := negotiate(terms{base: published, published: true}, imports[:i+1], nil)
			if err != nil {
				t.Fatal(err)
			}
			published = a.resource
		}
		if got := published.OpenAPIV3Schema.Raw; !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %s", seed, got)
		}
		if again, _ := negotiate(terms{base: published}, imports, nil); again.resource != published {
			t.Fatalf("seed %d: a second pass changed the resource", seed)
		}
	}
}

func TestTheOlderImportWinsAndALoserAddsNothing(t *testing.T) {
	imports := importsOf("a:string", "a:integer b:string", "a:integer b:string", "c:string")
	a, err := negotiate(terms{}, imports, nil)
	if diff := cmp.Diff([]string{"Merged", "Conflict", "Conflict", "Merged"}, reasonsOf(a, imports)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if !sameResource(a.resource, &importsOf("a:string c:string")[0].Spec.Resource) {
		t.Errorf("got %s", a.resource.OpenAPIV3Schema.Raw)
	}
}

func TestOnlyARefusalLeavesAnImportOut(t *testing.T) {
	imports := importsOf("bad:string", "good:string")
	check := func(answer error) func(*apiresourcev1alpha1.Resource) error {
		return func(r *apiresourcev1alpha1.Resource) error {
			if strings.Contains(string(r.OpenAPIV3Schema.Raw), "bad") {
				return answer
			}
			return nil
		}
	}
	a, err := negotiate(terms{}, imports, check(refusal("no")))
	if diff := cmp.Diff([]string{"SchemaRefused", "Merged"}, reasonsOf(a, imports)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	outage := errors.New("connection refused")
	if _, err := negotiate(terms{}, imports, check(outage)); !errors.Is(err, outage) {
		t.Errorf("got %v", err)
	}
}

func TestTheMostWidelyServedVersionIsPreferredUntilOneIsPublished(t *testing.T) {
	served := func(name string, clusters int) *version {
		v := &version{name: name, negotiated: &apiresourcev1alpha1.NegotiatedAPIResource{}, compatible: map[string]verdict{"conflicting": {}}}
		for i := range clusters {
			v.compatible[fmt.Sprint(i)] = verdict{ok: true}
		}
		return v
	}
	p := &pass{versions: []*version{served("v1alpha1", 1), served("v2", 1), served("v1beta1", 2), served("v1", 2)}}
	order := func() (names []string) {
		for _, v := range p.byPreference() {
			names = append(names, v.name)
		}
		return names
	}
	if diff := cmp.Diff([]string{"v1", "v1beta1", "v2", "v1alpha1"}, order()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	p.listed = "v1alpha1-hash.kites.example.com"
	p.versions[0].negotiated.Status.SchemaName, p.versions[1].negotiated.Spec.Pinned = p.listed, true
	if diff := cmp.Diff([]string{"v1alpha1", "v2", "v1", "v1beta1"}, order()); diff != "" {
		t.Errorf("once published (-want +got):\n%s", diff)
	}
}

func TestAVersionIsSupersededOnlyWithoutLoss(t *testing.T) {
	build := func(name, fields string, served bool) *version {
		imports := importsOf(fields)
		v := &version{name: name, negotiated: &apiresourcev1alpha1.NegotiatedAPIResource{}}
		v.negotiated.Spec.Resource = imports[0].Spec.Resource
		if served {
			v.imports, v.compatible = imports, map[string]verdict{imports[0].Name: {ok: true}}
		}
		return v
	}
	abandoned := build("v1beta1", "a:string", false)
	for name, c := range map[string]struct {
		successor, old *version
		want           bool
	}{
		"wider":         {build("v1", "a:string b:string", true), abandoned, true},
		"loses a field": {build("v1", "b:string", true), abandoned, false},
		"conflicts":     {build("v1", "a:integer", true), abandoned, false},
		"less mature":   {build("v1alpha1", "a:string", true), abandoned, false},
		"not served":    {build("v1", "a:string", false), abandoned, false},
		"old is served": {build("v1", "a:string", true), build("v1beta1", "a:string", true), false},
	} {
		if got := c.successor.supersedes(c.old); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestListSchemaKeepsWhatTheProviderAdded(t *testing.T) {
	spec := &apisv1alpha1.APIExportSpec{LatestResourceSchemas: []string{"mine.apples.example.com", "v1-old.jobs.batch", "v1-a.services.core"}}
	listSchema(spec, "jobs.batch", "v1-new.jobs.batch")
	listSchema(spec, "services.core", "")
	if diff := cmp.Diff([]string{"v1-new.jobs.batch", "mine.apples.example.com"}, spec.LatestResourceSchemas); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

package schema

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRepair(t *testing.T) {
	const (
		open  = "x-kubernetes-preserve-unknown-fields: true"
		named = "items: {type: object, properties: {name: {type: string}}}"
		strs  = "{type: object, additionalProperties: {type: string}}"
	)
	for _, c := range []struct{ field, want, repair string }{
		{`{type: array, x-kubernetes-list-type: atomic, x-kubernetes-list-map-keys: [name], ` + named + `}`, `{type: array, x-kubernetes-list-type: atomic, ` + named + `}`, ".f ListMapKeys"},
		{`{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], ` + named + `}`, `{type: array, x-kubernetes-list-type: atomic, ` + named + `}`, ".f ListType"},
		{`{type: array, x-kubernetes-list-type: set, ` + named + `}`, `{type: array, x-kubernetes-list-type: atomic, ` + named + `}`, ".f ListType"},
		{`{type: array}`, `{type: array, items: {` + open + `}}`, ".f[*] MissingType"},
		{`{properties: {a: {type: string}}}`, `{type: object, properties: {a: {type: string}}}`, ".f MissingType"},
		{`{description: Mine., allOf: [{type: string, description: Its.}]}`, `{type: string, description: Mine.}`, ".f WrappedSchema"},
		{`{type: string, anyOf: [{type: string}]}`, `{type: string}`, ".f NotStructural"},
		{`{type: string, pattern: "(?!x)"}`, `{type: string}`, ".f UnsupportedKeyword"},
		{`{type: string, format: date-time, default: {}}`, `{type: string, format: date-time}`, ".f InvalidDefault"},
		{`{type: object, properties: {a: {type: string}}, additionalProperties: true}`, `{type: object, properties: {a: {type: string}}, ` + open + `}`, ".f AdditionalProperties"},
		{`{type: object, x-kubernetes-map-type: atomic, ` + open + `}`, `{type: object, ` + open + `}`, ".f AtomicOpenObject"},
		{`{type: object, properties: {a.b: {}}}`, `{type: object, properties: {a.b: {` + open + `}}}`, `.f["a.b"] MissingType`},
		{
			`{type: object, properties: {spec: {type: object}, metadata: {type: object, ` + open + `, properties: {annotations: ` + strs + `}}}}`,
			`{type: object, properties: {spec: {type: object}, metadata: {type: object, ` + open + `, properties: {annotations: ` + strs + `, labels: ` + strs + `}}}}`,
			".f.metadata.labels TemplateMetadata",
		},
	} {
		got, repairs, err := Repair(withField(c.field))
		if diff := cmp.Diff(withField(c.want), got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", c.field, err, diff)
		}
		if diff := cmp.Diff([]string{c.repair}, reasons(repairs)); diff != "" {
			t.Errorf("%s: repairs (-want +got):\n%s", c.field, diff)
		}
	}
}

func TestRepairLeavesAValidSchemaAlone(t *testing.T) {
	valid := parse(`
type: object
oneOf: [{required: [spec]}, {properties: {port: {minimum: 1}}}]
properties:
  metadata: {type: object, properties: {name: {type: string, maxLength: 9}}}
  port: {x-kubernetes-int-or-string: true, allOf: [{anyOf: [{type: integer}, {type: string}]}, {maxLength: 5}]}
  spec: {type: object, default: {size: 0}, required: [size], properties: {size: {type: integer, default: 1}}}
  raw: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
`)
	if err := serverRefusal(valid); err != nil {
		t.Fatal(err)
	}
	got, repairs, err := Repair(valid)
	if diff := cmp.Diff(valid, got); err != nil || len(repairs) > 0 || diff != "" {
		t.Errorf("%v, %v (-want +got):\n%s", repairs, err, diff)
	}
}

func TestRulesThatAServerRefusesAreFound(t *testing.T) {
	s := withField(`{type: array, maxItems: 1, items: {type: object, additionalProperties: {type: integer,
		x-kubernetes-validations: [{rule: "self > 0"}, {rule: "self.absent()"}]}}}`)
	refusal := serverRefusal(s)
	if refusal == nil {
		t.Fatal("the rule compiles")
	}
	refused := RefusedRules(s, refusal.Error())
	if len(refused) != 1 || refused[0].Path != ".f[*].*" || refused[0].Rule != "self.absent()" || !strings.HasPrefix(refused[0].Message, "compilation failed") {
		t.Fatalf("got %+v from %v", refused, refusal)
	}
	kept, dropped := DropRules(s, refused)
	if err := serverRefusal(kept); err != nil || !cmp.Equal(refused, dropped) || !strings.Contains(compact(kept), `"rule"`) {
		t.Errorf("got %s, %v, %v", compact(kept), dropped, err)
	}
}

func TestUnportableRules(t *testing.T) {
	s := withField(`{type: object, properties: {namespace: {type: string}},
		x-kubernetes-validations: [{rule: "has(self.__namespace__)"}, {rule: "has(self.namespace)"}]}`)
	if found := UnportableRules(s); len(found) != 1 || found[0].Rule != "has(self.namespace)" {
		t.Errorf("got %+v", found)
	}
}

func TestUnknownKeywords(t *testing.T) {
	found := UnknownKeywords(object(`{type: object, properties: {type: {type: array, items: {tpye: string}}}}`))
	if len(found) != 1 || found[0].Path != ".type[*]" || found[0].Message != "removed tpye" {
		t.Errorf("got %+v", found)
	}
}

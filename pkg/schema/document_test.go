package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

var kite = runtimeschema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Kite"}

const (
	builtInKite = "io.k8s.api.toys.v1.Kite"
	customKite  = "com.example.v1.Kite"
)

// documentWith returns a document whose Kite, under this name, has the one field f.
func documentWith(name, field string) []byte {
	return must(yaml.YAMLToJSON([]byte(`
components:
  schemas:
    ` + name + `:
      type: object
      x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Kite}]
      properties:
        metadata: {default: {}, allOf: [{$ref: "#/components/schemas/Part"}]}
        f: ` + field + `
    Part: {type: object, description: A part., required: [name], properties: {name: {type: string, default: ""}}}
    Port: {type: object, required: [port], properties: {port: {type: integer, default: 0}, protocol: {type: string, default: TCP}}}
    Tag: {type: object, properties: {name: {type: string, default: ""}}}
    Tree: {type: object, properties: {left: {$ref: "#/components/schemas/Tree"}}}
    Raw: {type: object}
    IntOrString: {format: int-or-string, oneOf: [{type: integer}, {type: string}]}
    io.k8s.api.core.v1.EnvVar: {type: object, required: [name], properties: {name: {type: string}}}
    io.k8s.apimachinery.pkg.api.resource.Quantity: {oneOf: [{type: string}, {type: number}]}
`)))
}

var conversions = map[string]struct {
	custom      bool
	field, want string
	repairs     []string
}{
	"a wrapped reference takes the field's description": {
		field:   `{description: Mine., default: {}, allOf: [{$ref: "#/components/schemas/Part"}]}`,
		want:    `{type: object, description: Mine., properties: {name: {type: string}}}`,
		repairs: []string{".f ZeroDefault", ".f.name ZeroDefault", ".f.name UnenforcedRequired"},
	},
	"a merge key on an atomic list makes no map keys": {
		field:   `{type: array, items: {type: string}, x-kubernetes-list-type: atomic, x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: type}`,
		want:    `{type: array, items: {type: string}, x-kubernetes-list-type: atomic}`,
		repairs: []string{".f MergeKey"},
	},
	"a merge key alone makes a map list, whose key stays required": {
		field: `{type: array, items: {$ref: "#/x/Part"}, x-kubernetes-patch-strategy: "merge,retainKeys", x-kubernetes-patch-merge-key: name}`,
		want: `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
			items: {type: object, description: A part., required: [name], properties: {name: {type: string}}}}`,
		repairs: []string{".f MergeKey", ".f[*].name ZeroDefault"},
	},
	"declared keys win over the merge key, and keep their defaults": {
		field: `{type: array, items: {$ref: "#/x/Port"}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port, protocol], x-kubernetes-patch-merge-key: port}`,
		want: `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port, protocol],
			items: {type: object, required: [port], properties: {port: {type: integer}, protocol: {type: string, default: TCP}}}}`,
		repairs: []string{".f[*].port ZeroDefault"},
	},
	"an optional key keeps its zero default": {
		field: `{type: array, items: {$ref: "#/x/Tag"}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}`,
		want:  `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, properties: {name: {type: string, default: ""}}}}`,
	},
	"a list whose keys may repeat is atomic": {
		field:   `{type: array, items: {$ref: "#/x/io.k8s.api.core.v1.EnvVar"}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}`,
		want:    `{type: array, x-kubernetes-list-type: atomic, items: {type: object, properties: {name: {type: string}}}}`,
		repairs: []string{".f RepeatableKey", ".f[*].name UnenforcedRequired"},
	},
	"a merged list of scalars is a set": {
		field:   `{type: array, items: {type: string, default: ""}, x-kubernetes-patch-strategy: merge}`,
		want:    `{type: array, items: {type: string}, x-kubernetes-list-type: set}`,
		repairs: []string{".f[*] ZeroDefault", ".f MergeKey"},
	},
	"a cycle is cut": {
		field:   `{$ref: "#/x/Tree"}`,
		want:    `{type: object, properties: {left: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
		repairs: []string{".f.left Recursion"},
	},
	"a bare object keeps its content": {
		field:   `{$ref: "#/x/Raw"}`,
		want:    `{type: object, x-kubernetes-preserve-unknown-fields: true}`,
		repairs: []string{".f BareObject"},
	},
	"a missing definition keeps its content": {
		field:   `{$ref: "#/x/Absent"}`,
		want:    `{x-kubernetes-preserve-unknown-fields: true}`,
		repairs: []string{".f MissingDefinition"},
	},
	"oneOf becomes int-or-string": {
		field:   `{default: {}, allOf: [{$ref: "#/x/IntOrString"}]}`,
		want:    `{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}`,
		repairs: []string{".f ZeroDefault", ".f IntOrString"},
	},
	"an enum and a real default stay": {
		field:   `{type: string, enum: [A, B], default: A}`,
		want:    `{type: string, enum: [A, B, ""], default: A}`,
		repairs: []string{".f EmptyEnumValue"},
	},
	"a declared false stays": {field: `{type: boolean, default: false}`, want: `{type: boolean, default: false}`},
	"a custom resource is taken at its word": {
		custom: true,
		field: `{type: object, default: {}, maxProperties: 3, x-kubernetes-validations: [{rule: "true"}],
			properties: {a: {type: object, required: [z]}, b: {type: integer, default: 0}, c: {type: string, enum: [A], nullable: true}}}`,
		want: `{type: object, maxProperties: 3, x-kubernetes-validations: [{rule: "true"}], default: {},
			properties: {a: {type: object, required: [z]}, b: {type: integer, default: 0}, c: {type: string, enum: [A], nullable: true}}}`,
	},
}

func TestConvert(t *testing.T) {
	for name, c := range conversions {
		t.Run(name, func(t *testing.T) {
			definition := builtInKite
			if c.custom {
				definition = customKite
			}
			got, repairs, err := must(ParseDocument(documentWith(definition, c.field))).Convert(kite)
			if err != nil {
				t.Fatal(err)
			}
			want := withField(c.want)
			want.Properties["metadata"] = props{Type: typeObject}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("schema (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(c.repairs, reasons(repairs)); diff != "" {
				t.Errorf("repairs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestQuantitiesAreNumbersOrStrings(t *testing.T) {
	s, _, err := must(ParseDocument(documentWith(builtInKite, `{$ref: "#/x/`+quantityDefinition+`"}`))).Convert(kite)
	stores := server(must(s, err))
	for value, want := range map[string]bool{
		`0.5`: true, `2`: true, `"500m"`: true, `"1.5Gi"`: true, `"1e3"`: true, `".5"`: true, `"-1k"`: true,
		`"lots"`: false, `"1GB"`: false, `""`: false, `true`: false, `{}`: false, `{a: 1}`: false, `[]`: false, `[1]`: false,
	} {
		if err := stores(object("f: " + value)); (err == nil) != want {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestConvertReadsOpenAPIV2(t *testing.T) {
	document := must(yaml.YAMLToJSON([]byte(`
definitions:
  Kite:
    type: object
    x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Kite}]
    properties: {f: {description: A port., $ref: "#/definitions/IntOrString"}}
  IntOrString: {type: string, format: int-or-string}
  com.example.v1.Open: {type: object, x-kubernetes-group-version-kind: [{group: example.com, version: v1, kind: Open}]}
`)))
	d := must(ParseDocument(document))
	for kind, want := range map[string]*props{
		"Kite": withField(`{description: A port., x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}`),
		"Open": parse(`{type: object, x-kubernetes-preserve-unknown-fields: true}`),
	} {
		got, _, err := d.Convert(kite.GroupVersion().WithKind(kind))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", kind, err, diff)
		}
	}
	if _, _, err := d.Convert(kite.GroupVersion().WithKind("Absent")); !errors.Is(err, ErrNoSchema) {
		t.Errorf("an absent kind: %v", err)
	}
}

func nested(depth int) string {
	return strings.Repeat("{type: array, items: ", depth-1) + "{type: string}" + strings.Repeat("}", depth-1)
}

func wide(fields int, field string) string {
	var text strings.Builder
	for i := range fields {
		fmt.Fprintf(&text, "f%d: %s, ", i, field)
	}
	return "{type: object, properties: {" + text.String() + "}}"
}

func TestConvertRefusesWhatIsPastALimit(t *testing.T) {
	doubling := `{$ref: "#/x/D0"}`
	for i := range 25 {
		doubling += fmt.Sprintf("\n    D%d: {type: object, description: %s, properties: {a: {$ref: D%d}, b: {$ref: D%[3]d}}}", i, strings.Repeat("x", 2000), i+1)
	}
	for field, want := range map[string]string{
		nested(MaxDepth):     "",
		nested(MaxDepth + 1): "nested more than 64 levels deep at .f[*][*]",
		doubling:             "references expand to more than 16 MiB",
		wide(600, "{type: string, pattern: "+strings.Repeat("x", 2000)+"}"): "without descriptions, and the limit is 1024 KiB",
	} {
		_, _, err := must(ParseDocument(documentWith(customKite, field))).Convert(kite)
		if want == "" && err != nil || want != "" && (!errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALargeSchemaLosesItsDeepestDescriptions(t *testing.T) {
	large := withField(wide(600, "{type: string, description: "+strings.Repeat("x", 2000)+"}"))
	large.Description = "Kept."
	got, repairs, err := Repair(large)
	if err != nil || got.Description != "Kept." || len(got.Properties["f"].Properties) != 600 || len(compact(got)) > MaxSize {
		t.Fatalf("got %.200s, %v", compact(got), err)
	}
	if diff := cmp.Diff([]string{". TooLarge"}, reasons(repairs)); diff != "" {
		t.Error(diff)
	}
}

func FuzzConvert(f *testing.F) {
	for _, c := range conversions {
		f.Add(documentWith(builtInKite, c.field))
		f.Add(documentWith(customKite, c.field))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		document, err := ParseDocument(data)
		if err != nil {
			return
		}
		for kind := range document.kinds {
			s, _, err := document.Convert(kind)
			if err != nil {
				continue
			}
			if _, repairs, err := Repair(s); err != nil || len(repairs) > 0 {
				t.Errorf("the result needs the repairs %v, %v", repairs, err)
			}
			if _, err := NewFitter(s, union(s, s)); err != nil {
				t.Error(err)
			}
		}
	})
}

package schema

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// ErrNoSchema is wrapped by the error for a kind that a Document does not describe.
var ErrNoSchema = errors.New("the cluster's OpenAPI has no schema")

// Document is an OpenAPI v3 or v2 document, as an API server publishes it.
type Document struct {
	definitions map[string]stdjson.RawMessage
	kinds       map[runtimeschema.GroupVersionKind]string
}

// ParseDocument reads a JSON document. A malformed definition fails only the kinds that use it.
func ParseDocument(data []byte) (*Document, error) {
	if len(data) > MaxDocumentSize {
		return nil, fmt.Errorf("%w: the OpenAPI document is larger than %d MiB", ErrLimit, MaxDocumentSize>>20)
	}
	var file struct {
		V2 map[string]stdjson.RawMessage `json:"definitions"`
		V3 struct {
			Schemas map[string]stdjson.RawMessage `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("not an OpenAPI document: %w", err)
	}
	d := &Document{definitions: file.V3.Schemas, kinds: map[runtimeschema.GroupVersionKind]string{}}
	if d.definitions == nil {
		d.definitions = file.V2
	}
	for _, name := range sortedKeys(d.definitions) {
		var head struct {
			Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		}
		if json.Unmarshal(d.definitions[name], &head) == nil {
			for _, kind := range head.Kinds {
				d.kinds[runtimeschema.GroupVersionKind(kind)] = name
			}
		}
	}
	return d, nil
}

// Convert returns the structural schema of a kind, and the repairs that it took.
func (d *Document) Convert(kind runtimeschema.GroupVersionKind) (*apiextensionsv1.JSONSchemaProps, []apiresourcev1alpha1.Repair, error) {
	name, ok := d.kinds[kind]
	if !ok {
		return nil, nil, fmt.Errorf("%w for %s in %s", ErrNoSchema, kind.Kind, kind.GroupVersion())
	}
	e := &expander{document: d, builtIn: name != customResourceName(kind), active: map[string]bool{}}
	tree, err := e.reference(name, rootPath, 0)
	if err != nil {
		return nil, nil, err
	}
	if tree["properties"] == nil {
		// OpenAPI v2 says no more than this about a custom resource that keeps unknown fields.
		e.keepContent(tree, rootPath, "BareObject", "no fields are declared")
	}
	if e.builtIn {
		e.relaxBuiltIn(tree, rootPath, nil)
	}
	s, err := Parse([]byte(compact(tree)))
	if err != nil {
		return nil, nil, fmt.Errorf("definition %s: %w", name, err)
	}
	s, repairs, err := Repair(s)
	if err != nil {
		return nil, nil, err
	}
	return s, append(e.repairs, repairs...), nil
}

// customResourceName is the name that an API server gives the definition of a CRD's kind.
// Definitions of compiled-in kinds are named after their Go package instead.
func customResourceName(kind runtimeschema.GroupVersionKind) string {
	labels := strings.Split(kind.Group, ".")
	slices.Reverse(labels)
	return strings.Join(append(labels, kind.Version, kind.Kind), ".")
}

// A node is a schema as JSON. It has the extensions that JSONSchemaProps lacks.
type node = map[string]any

// definitionKey records in a node which definition it was expanded from.
const definitionKey = "x-jobferry-definition"

// An expander inlines the references under one kind.
type expander struct {
	document *Document
	// builtIn is set for a kind that the server decodes into a Go type. Its OpenAPI only documents
	// that type, whereas a custom resource's is what the server enforces.
	builtIn bool
	active  map[string]bool
	size    int
	repairs journal
}

func (e *expander) reference(name string, path fieldPath, depth int) (node, error) {
	raw, known := e.document.definitions[name]
	switch {
	case e.active[name]:
		return e.keepContent(node{"type": typeObject}, path, "Recursion", name+" contains itself"), nil
	case !known:
		return e.keepContent(node{}, path, "MissingDefinition", "the document lacks "+name), nil
	}
	if e.size += len(raw); e.size > MaxExpandedSize {
		return nil, fmt.Errorf("%w: references expand to more than %d MiB at %s", ErrLimit, MaxExpandedSize>>20, path)
	}
	n := node{}
	if err := json.Unmarshal(raw, &n); err != nil || n == nil {
		return nil, fmt.Errorf("definition %s, used at %s, is not an object", name, path)
	}
	if name == quantityDefinition {
		e.repairs.add(path, "Quantity", "takes a number, or a string that is a quantity")
		return quantityNode(n["description"]), nil
	}
	n[definitionKey] = name
	e.active[name] = true
	defer delete(e.active, name)
	return e.expand(n, path, depth)
}

// expand may change n.
func (e *expander) expand(n node, path fieldPath, depth int) (node, error) {
	if depth > MaxDepth {
		return nil, tooDeep(path)
	}
	if name := referenceOf(n); name != "" {
		delete(n, "$ref")
		delete(n, "allOf")
		target, err := e.reference(name, path, depth+1)
		if err != nil {
			return nil, err
		}
		// What a field says about itself wins over what its type says.
		maps.Copy(target, n)
		return target, nil
	}

	properties, _ := n["properties"].(node)
	for _, name := range sortedKeys(properties) {
		if name == "metadata" && (path == rootPath || n["x-kubernetes-embedded-resource"] == true) {
			// The server knows an object's own metadata, and takes no schema for it.
			properties[name] = node{"type": typeObject}
			continue
		}
		if err := e.expandChild(properties, name, path.field(name), depth); err != nil {
			return nil, err
		}
	}
	if err := e.expandChild(n, "items", path.items(), depth); err != nil {
		return nil, err
	}
	if err := e.expandChild(n, "additionalProperties", path.values(), depth); err != nil {
		return nil, err
	}
	return n, nil
}

func (e *expander) expandChild(parent node, key string, path fieldPath, depth int) (err error) {
	if child, ok := parent[key].(node); ok {
		parent[key], err = e.expand(child, path, depth+1)
	}
	return err
}

func (e *expander) keepContent(n node, path fieldPath, reason, cause string) node {
	if n["x-kubernetes-preserve-unknown-fields"] != true {
		n["x-kubernetes-preserve-unknown-fields"] = true
		e.repairs.add(path, reason, "%s; any content is kept", cause)
	}
	return n
}

// referenceOf returns the definition that a node refers to. OpenAPI v3 ignores the siblings of a
// $ref, so servers wrap it in an allOf when the field has a description.
func referenceOf(n node) string {
	if wrapped, _ := n["allOf"].([]any); len(wrapped) == 1 && n["$ref"] == nil {
		n, _ = wrapped[0].(node)
	}
	ref, _ := n["$ref"].(string)
	return pointerEscapes.Replace(ref[strings.LastIndexByte(ref, '/')+1:])
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func tooDeep(path fieldPath) error {
	return fmt.Errorf("%w: nested more than %d levels deep at %s", ErrLimit, MaxDepth, path)
}

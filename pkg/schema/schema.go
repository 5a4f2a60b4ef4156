// Package schema turns a cluster's OpenAPI into structural schemas that kcp accepts, merges and
// compares such schemas, and decides whether an object fits one.
//
// The package is pure: it uses no client and no clock, and no function changes its arguments.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/utils/ptr"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// Limits on what is converted and merged.
const (
	// MaxDepth is the deepest nesting of objects, lists and references.
	MaxDepth = 64
	// MaxSize is the size in bytes of the largest schema, as JSON. It leaves room for the rest of an
	// object within etcd's limit. A larger schema loses descriptions before it is refused.
	MaxSize = 1 << 20
	// MaxUnionSize is the size in bytes to which merging may grow a schema.
	MaxUnionSize = MaxSize + MaxSize/4
	// MaxExpandedSize is the number of bytes that a schema's references may expand to.
	MaxExpandedSize = 16 << 20
	// MaxDocumentSize is the size in bytes of the largest OpenAPI document.
	MaxDocumentSize = 128 << 20
)

// ErrLimit is wrapped by the errors that refuse input past a limit.
var ErrLimit = errors.New("schema limit exceeded")

type props = apiextensionsv1.JSONSchemaProps

const (
	typeObject  = "object"
	typeArray   = "array"
	typeString  = "string"
	typeInteger = "integer"
	typeNumber  = "number"
	typeBoolean = "boolean"

	listAtomic = "atomic"
	listSet    = "set"
	listMap    = "map"
)

// A fieldPath is the JSON path of the values that a schema node describes.
type fieldPath string

const rootPath fieldPath = ""

func (p fieldPath) field(name string) fieldPath {
	if name == "" || strings.ContainsAny(name, `.[]*'" `) {
		return p + fieldPath(fmt.Sprintf("[%q]", name))
	}
	return p + "." + fieldPath(name)
}

func (p fieldPath) items() fieldPath  { return p + "[*]" }
func (p fieldPath) values() fieldPath { return p + ".*" }

func (p fieldPath) String() string {
	if p == rootPath {
		return "."
	}
	return string(p)
}

// A journal collects repairs.
type journal []apiresourcev1alpha1.Repair

func (j *journal) add(path fieldPath, reason, format string, args ...any) {
	*j = append(*j, apiresourcev1alpha1.Repair{Path: path.String(), Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func itemsOf(s *props) *props {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}

func valuesOf(s *props) *props {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

func preserves(s *props) bool { return ptr.Deref(s.XPreserveUnknownFields, false) }

// isOpen reports whether s takes any value for a field that it does not name.
func isOpen(s *props) bool { return preserves(s) && valuesOf(s) == nil }

func listType(s *props) string { return ptr.Deref(s.XListType, listAtomic) }

// editChildren lets edit change the schemas of s's fields, items and values, in a stable order.
func editChildren(s *props, path fieldPath, edit func(*props, fieldPath)) {
	for _, name := range sortedKeys(s.Properties) {
		child := s.Properties[name]
		edit(&child, path.field(name))
		s.Properties[name] = child
	}
	if items := itemsOf(s); items != nil {
		edit(items, path.items())
	}
	if values := valuesOf(s); values != nil {
		edit(values, path.values())
	}
}

func sortedKeys[V any](sets ...map[string]V) []string {
	var keys []string
	for _, set := range sets {
		keys = slices.AppendSeq(keys, maps.Keys(set))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// compact renders a part of a schema, which always encodes, as JSON.
func compact(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// compile prepares a schema for the API server's own defaulting, pruning and validation code.
func compile(s *props) (*schema.Structural, validation.SchemaValidator, error) {
	internal := &apiextensions.JSONSchemaProps{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(s, internal, nil); err != nil {
		return nil, nil, err
	}
	structural, err := schema.NewStructural(internal)
	if err != nil {
		return nil, nil, err
	}
	validator, _, err := validation.NewSchemaValidator(internal)
	return structural, validator, err
}

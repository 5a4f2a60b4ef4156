package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// Repair returns a structural copy of a resource's schema, and what it changed. Repairing the
// result changes nothing. CEL rules are left alone, as only the server knows which it takes: see
// DropRules.
func Repair(s *apiextensionsv1.JSONSchemaProps) (*apiextensionsv1.JSONSchemaProps, []apiresourcev1alpha1.Repair, error) {
	s = s.DeepCopy()
	r := &repairer{}
	if s.Type == "" && !s.XIntOrString {
		s.Type = typeObject
		r.add(rootPath, "MissingType", "set the type to object")
	}
	if s.Type != typeObject || s.XIntOrString {
		return nil, nil, fmt.Errorf("a resource's schema must have the type object, not %s", shape(s))
	}
	if r.repair(s, rootPath, 0); r.err != nil {
		return nil, nil, r.err
	}
	if err := r.limitSize(s); err != nil {
		return nil, nil, err
	}
	return s, r.journal, nil
}

type repairer struct {
	journal
	err error
}

func (r *repairer) repair(s *props, path fieldPath, depth int) {
	if r.err != nil {
		return
	}
	if depth > MaxDepth {
		r.err = tooDeep(path)
		return
	}
	r.unwrapAllOf(s, path)
	r.dropUnsupported(s, path)
	r.settleType(s, path)
	r.settleContent(s, path)
	editChildren(s, path, func(child *props, path fieldPath) { r.repair(child, path, depth+1) })

	// The rest depends on the repaired children.
	if path == rootPath || s.XEmbeddedResource {
		r.settleResource(s, path)
	} else {
		r.typeTemplateMetadata(s, path)
	}
	r.dropJunctors(s, path)
	r.settleList(s, path)
	r.dropInvalidDefault(s, path)
}

func (r *repairer) keepContent(s *props, path fieldPath, reason, cause string) {
	s.XPreserveUnknownFields = new(true)
	r.add(path, reason, "%s; any content is kept", cause)
}

func (r *repairer) dropUnsupported(s *props, path fieldPath) {
	var dropped []string
	drop := func(keyword string, present bool) {
		if present {
			dropped = append(dropped, keyword)
		}
	}
	drop("$ref", s.Ref != nil)
	drop("patternProperties", len(s.PatternProperties) > 0)
	if len(dropped) > 0 {
		s.XPreserveUnknownFields = new(true)
	}
	drop("id", s.ID != "")
	drop("$schema", s.Schema != "")
	drop("definitions", len(s.Definitions) > 0)
	drop("dependencies", s.Dependencies != nil)
	drop("additionalItems", s.AdditionalItems != nil)
	drop("uniqueItems", s.UniqueItems)
	s.Ref, s.PatternProperties, s.ID, s.Schema = nil, nil, "", ""
	s.Definitions, s.Dependencies, s.AdditionalItems, s.UniqueItems = nil, nil, nil, false

	if _, err := regexp.Compile(s.Pattern); err != nil {
		drop("a pattern that is not RE2", true)
		s.Pattern = ""
	}
	if s.XPreserveUnknownFields != nil && !preserves(s) {
		drop("x-kubernetes-preserve-unknown-fields: false", true)
		s.XPreserveUnknownFields = nil
	}
	if len(dropped) > 0 {
		r.add(path, "UnsupportedKeyword", "removed %s", strings.Join(dropped, ", "))
	}
}

func (r *repairer) settleType(s *props, path fieldPath) {
	if path != rootPath && (s.XIntOrString || s.Format == "int-or-string" || s.Type == "" && (isIntOrString(s.OneOf) || isIntOrString(s.AnyOf))) {
		if !s.XIntOrString || s.Type != "" || s.Format == "int-or-string" || preserves(s) || s.XEmbeddedResource || isIntOrString(s.OneOf) {
			s.XIntOrString, s.Type, s.Format, s.XPreserveUnknownFields, s.XEmbeddedResource = true, "", "", nil, false
			s.OneOf, s.AnyOf = nil, intOrString()
			r.add(path, "IntOrString", "marked as x-kubernetes-int-or-string")
		}
		return
	}
	if s.Type != "" && s.Type != typeObject && s.Type != typeArray && !isScalar(s.Type) {
		r.add(path, "UnsupportedKeyword", "removed the type %q", s.Type)
		s.Type = ""
	}
	if s.XEmbeddedResource && s.Type != "" && s.Type != typeObject {
		s.XEmbeddedResource = false
		r.add(path, "UnsupportedKeyword", "removed x-kubernetes-embedded-resource from a %s", s.Type)
	}
	switch {
	case s.Type != "" || preserves(s) && !s.XEmbeddedResource:
	case s.XEmbeddedResource || len(s.Properties) > 0 || s.AdditionalProperties != nil:
		s.Type = typeObject
		r.add(path, "MissingType", "set the type to object")
	case s.Items != nil:
		s.Type = typeArray
		r.add(path, "MissingType", "set the type to array")
	default:
		r.keepContent(s, path, "MissingType", "no single type is declared")
	}
}

// settleContent leaves one description of what s holds: items, named fields, or map values.
func (r *repairer) settleContent(s *props, path fieldPath) {
	typed := s.Type != "" || s.XIntOrString
	if s.Type == "" && s.Format != "" {
		r.add(path, "UnsupportedKeyword", "removed the format %s from a value with no single type", s.Format)
		s.Format = ""
	}
	if s.Items != nil && s.Type != typeArray && (typed || itemsOf(s) == nil) {
		s.Items = nil
		r.add(path, "UnsupportedKeyword", "removed items from a value that is no list")
	}
	if (len(s.Properties) > 0 || s.AdditionalProperties != nil) && typed && s.Type != typeObject {
		s.Properties, s.AdditionalProperties = nil, nil
		r.add(path, "UnsupportedKeyword", "removed fields from a value that is no object")
	}
	if s.Type == typeArray && itemsOf(s) == nil {
		s.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{}}
		r.keepContent(itemsOf(s), path.items(), "MissingType", "the items have no single schema")
	}

	extra, isResource := s.AdditionalProperties, path == rootPath || s.XEmbeddedResource
	switch {
	case extra == nil || extra.Schema != nil && len(s.Properties) == 0 && !isResource:
	case extra.Schema == nil && !extra.Allows:
		s.AdditionalProperties = nil
		r.add(path, "AdditionalProperties", "removed additionalProperties: false; unknown fields are pruned")
	default:
		s.AdditionalProperties, s.XPreserveUnknownFields = nil, new(true)
		r.add(path, "AdditionalProperties", "replaced additionalProperties; unknown fields are kept")
	}
	if s.XEmbeddedResource && len(s.Properties) == 0 && !preserves(s) {
		r.keepContent(s, path, "BareObject", "no fields are declared")
	}
	if items := itemsOf(s); preserves(s) && items != nil && !preserves(items) && !isScalar(items.Type) && !items.XIntOrString {
		r.keepContent(items, path.items(), "OpenList", "the list keeps unknown fields")
	}
	if kind := s.XMapType; kind != nil && (s.Type != typeObject || *kind != "atomic" && *kind != "granular") {
		s.XMapType = nil
		r.add(path, "UnsupportedKeyword", "removed x-kubernetes-map-type: %s", *kind)
	}
	if isAtomicAndOpen(s) {
		s.XMapType = nil
		r.add(path, "AtomicOpenObject", "removed x-kubernetes-map-type: atomic, with which kcp cannot serve an object that keeps unknown fields")
	}
}

// isAtomicAndOpen finds a field for which kcp publishes a resource, and then answers 404 in the virtual workspace.
func isAtomicAndOpen(s *props) bool {
	return mapType(s) == "atomic" && preserves(s)
}

// settleResource repairs the fields that the server itself defines for an object.
func (r *repairer) settleResource(s *props, path fieldPath) {
	isRoot := path == rootPath
	if isRoot && s.Nullable {
		s.Nullable = false
		r.add(path, "UnsupportedKeyword", "removed nullable")
	}
	for _, name := range []string{"apiVersion", "kind"} {
		if field, ok := s.Properties[name]; ok && !isPlainString(&field, !isRoot) {
			s.Properties[name] = props{Type: typeString, Description: field.Description}
			r.add(path.field(name), "ObjectMetadata", "made a plain string")
		}
	}
	metadata, ok := s.Properties["metadata"]
	if !ok || !isRoot && metadata.Type == typeObject && onlyDescribes(&metadata) {
		return
	}
	allowed := props{Type: typeObject}
	for _, name := range []string{"name", "generateName"} {
		if field, ok := metadata.Properties[name]; ok && isPlainString(&field, false) {
			if allowed.Properties == nil {
				allowed.Properties = map[string]props{}
			}
			allowed.Properties[name] = field
		}
	}
	if !equality.Semantic.DeepEqual(metadata, allowed) {
		s.Properties["metadata"] = allowed
		r.add(path.field("metadata"), "ObjectMetadata", "removed all but the constraints on name and generateName")
	}
}

// onlyDescribes reports whether s has no default and no resource, which metadata's rules restrict.
func onlyDescribes(s *props) bool {
	plain := s.Default == nil && !s.XEmbeddedResource
	editChildren(s, rootPath, func(child *props, _ fieldPath) { plain = plain && onlyDescribes(child) })
	return plain
}

func isPlainString(s *props, mayDefault bool) bool {
	return s.Type == typeString && (mayDefault || s.Default == nil)
}

// typeTemplateMetadata keeps a label that is a number out of storage, where it would break every
// client that decodes the object into its Go type.
func (r *repairer) typeTemplateMetadata(s *props, path fieldPath) {
	metadata := s.Properties["metadata"]
	if _, isTemplate := s.Properties["spec"]; !isTemplate || metadata.Type != typeObject || !isOpen(&metadata) {
		return
	}
	path = path.field("metadata")
	for _, name := range []string{"annotations", "labels"} {
		if _, typed := metadata.Properties[name]; typed {
			continue
		}
		if metadata.Properties == nil {
			metadata.Properties = map[string]props{}
		}
		metadata.Properties[name] = props{
			Type:                 typeObject,
			AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &props{Type: typeString}},
		}
		r.add(path.field(name), "TemplateMetadata", "typed as a map of strings")
	}
	s.Properties["metadata"] = metadata
}

func (r *repairer) settleList(s *props, path fieldPath) {
	if s.XListType != nil && s.Type != typeArray {
		s.XListType = nil
		r.add(path, "ListType", "removed the list type from a value that is no list")
	}
	if flaw := listFlaw(s); flaw != "" {
		s.XListType, s.XListMapKeys = new(listAtomic), nil
		r.add(path, "ListType", "made atomic, because %s", flaw)
	}
	if listType(s) != listMap && len(s.XListMapKeys) > 0 {
		r.add(path, "ListMapKeys", "removed the keys %s, because the list type is not map", compact(s.XListMapKeys))
		s.XListMapKeys = nil
	}
}

// listFlaw says why s cannot have the list type that it declares.
func listFlaw(s *props) string {
	items := itemsOf(s)
	switch kind := listType(s); {
	case kind == listAtomic:
		return ""
	case kind != listSet && kind != listMap:
		return fmt.Sprintf("%q is no list type", kind)
	case items == nil || items.Nullable:
		return "items may be null"
	case kind == listSet:
		if items.Type == typeObject && mapType(items) != "atomic" || items.Type == typeArray && listType(items) != listAtomic {
			return "the items of a set must be atomic"
		}
		return ""
	case items.Type != typeObject || len(s.XListMapKeys) == 0:
		return "a map list needs objects with keys"
	}
	for i, name := range s.XListMapKeys {
		key, ok := items.Properties[name]
		switch {
		case !ok || key.Nullable || key.Type == typeObject || key.Type == typeArray || slices.Contains(s.XListMapKeys[:i], name):
			return fmt.Sprintf("the key %s is not a distinct scalar field", name)
		case key.Default == nil && !slices.Contains(items.Required, name):
			return fmt.Sprintf("the key %s is neither required nor defaulted", name)
		}
	}
	return ""
}

func (r *repairer) dropInvalidDefault(s *props, path fieldPath) {
	if s.Default != nil && r.err == nil && (path == rootPath || !takesOwnDefault(s)) {
		r.add(path, "InvalidDefault", "removed the default %.80s, which the field refuses", s.Default.Raw)
		s.Default = nil
	}
}

func takesOwnDefault(s *props) bool {
	var value any
	structural, validator, err := compile(s)
	if err != nil || json.Unmarshal(s.Default.Raw, &value) != nil {
		return false
	}
	pruned := runtime.DeepCopyJSONValue(value)
	pruning.Prune(pruned, structural, s.XEmbeddedResource)
	return equality.Semantic.DeepEqual(pruned, value) &&
		len(objectmeta.Validate(nil, value, structural, s.XEmbeddedResource)) == 0 &&
		len(validation.ValidateCustomResource(nil, value, validator)) == 0
}

// limitSize gives up descriptions, the deepest first, until the schema fits.
func (r *repairer) limitSize(s *props) error {
	size := len(compact(s))
	if size <= MaxSize {
		return nil
	}
	for _, depth := range []int{12, 8, 6, 4, 2, 0} {
		dropDescriptions(s, depth)
		if size = len(compact(s)); size <= MaxSize {
			r.add(rootPath, "TooLarge", "removed the descriptions from level %d down, to fit %d KiB", depth, MaxSize>>10)
			return nil
		}
	}
	return fmt.Errorf("%w: the schema takes %d KiB without descriptions, and the limit is %d KiB", ErrLimit, size>>10, MaxSize>>10)
}

func dropDescriptions(s *props, fromDepth int) {
	if fromDepth <= 0 {
		s.Description = ""
	}
	editChildren(s, rootPath, func(child *props, _ fieldPath) { dropDescriptions(child, fromDepth-1) })
}

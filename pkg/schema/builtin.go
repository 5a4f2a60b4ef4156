package schema

import (
	"slices"
	"strings"
)

// This file has the repairs for kinds that a server decodes into Go types. kcp enforces all that a
// schema says, and such a server does not, so a literal copy would refuse ordinary manifests.

const (
	quantityDefinition = "io.k8s.apimachinery.pkg.api.resource.Quantity"
	quantityPattern    = `^\s*[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?\s*$`
)

// quantityNode takes 0.5 as well as "500m". A structural schema has no type for that, so the node
// has none, and bounds that nothing can meet keep out objects and lists.
func quantityNode(description any) node {
	return node{
		"description":                          description,
		"x-kubernetes-preserve-unknown-fields": true,
		"pattern":                              quantityPattern,
		"not":                                  node{"enum": []any{true, false}},
		"minProperties":                        1,
		"maxProperties":                        0,
		"minItems":                             1,
		"maxItems":                             0,
	}
}

// repeatableItems are the types whose lists Kubernetes declares to be keyed, and yet stores with a
// key repeated. OpenAPI does not tell them from the others.
var repeatableItems = []string{
	"io.k8s.api.core.v1.ContainerPort",
	"io.k8s.api.core.v1.EnvVar",
	"io.k8s.api.core.v1.HostAlias",
	"io.k8s.api.core.v1.LocalObjectReference",
	"io.k8s.api.core.v1.NodeAddress",
	"io.k8s.api.core.v1.ObjectReference",
	"io.k8s.apimachinery.pkg.apis.meta.v1.OwnerReference",
}

// relaxBuiltIn repairs an expanded tree in place. listKeys are the fields that identify n in the
// list that holds it.
func (e *expander) relaxBuiltIn(n node, path fieldPath, listKeys []any) {
	properties, _ := n["properties"].(node)
	isMetadata := path == rootPath.field("metadata")
	if n["type"] == typeObject && len(properties) == 0 && n["additionalProperties"] == nil && !isMetadata {
		e.keepContent(n, path, "BareObject", "no fields are declared")
	}
	if enum, ok := n["enum"].([]any); ok && n["type"] == typeString && !slices.Contains(enum, any("")) {
		n["enum"] = append(enum, "")
		e.repairs.add(path, "EmptyEnumValue", `allowed "", which the cluster reads as unset`)
	}
	for _, name := range sortedKeys(properties) {
		if child, ok := properties[name].(node); ok {
			e.relaxField(n, name, child, path.field(name), slices.Contains(listKeys, any(name)))
			e.relaxBuiltIn(child, path.field(name), nil)
		}
	}
	if items, ok := n["items"].(node); ok {
		e.dropZeroDefault(items, path.items())
		e.relaxBuiltIn(items, path.items(), e.settleListType(n, items, path))
	}
	if values, ok := n["additionalProperties"].(node); ok {
		e.dropZeroDefault(values, path.values())
		e.relaxBuiltIn(values, path.values(), nil)
	}
}

func (e *expander) relaxField(parent node, name string, field node, path fieldPath, isListKey bool) {
	required, _ := parent["required"].([]any)
	at := slices.Index(required, any(name))
	switch {
	case at < 0 && isListKey:
		// A list key must be required or have a default, so this one keeps even a zero.
	case at < 0 && field["default"] == false:
		// The generator gives false only to required fields: this one was declared.
	default:
		e.dropZeroDefault(field, path)
	}
	if kind, _ := field["type"].(string); at >= 0 && !isListKey && isScalar(kind) {
		if parent["required"] = slices.Delete(required, at, at+1); len(required) == 1 {
			delete(parent, "required")
		}
		e.repairs.add(path, "UnenforcedRequired", "made optional: the cluster reads an absent value as zero, and may default or accept that")
	}
}

// dropZeroDefault removes a default that only says that the Go field is not a pointer.
func (e *expander) dropZeroDefault(n node, path fieldPath) {
	if value, ok := n["default"]; ok && isZero(value) {
		delete(n, "default")
		e.repairs.add(path, "ZeroDefault", "removed the default %s", compact(value))
	}
}

// settleListType gives a list its final type, and returns its keys if that type is map.
func (e *expander) settleListType(list, items node, path fieldPath) []any {
	strategy, _ := list["x-kubernetes-patch-strategy"].(string)
	mergeKey, _ := list["x-kubernetes-patch-merge-key"].(string)
	itemType, _ := items["type"].(string)
	switch declared := list["x-kubernetes-list-type"]; {
	case declared == listAtomic && mergeKey != "":
		e.repairs.add(path, "MergeKey", "ignored the patch merge key %s, because the list is atomic", mergeKey)
	case declared != nil || !strings.Contains(strategy, "merge"):
	case mergeKey != "":
		list["x-kubernetes-list-type"], list["x-kubernetes-list-map-keys"] = listMap, []any{mergeKey}
		e.repairs.add(path, "MergeKey", "made a map list from the patch merge key %s", mergeKey)
	case isScalar(itemType):
		list["x-kubernetes-list-type"] = listSet
		e.repairs.add(path, "MergeKey", "made a set from the patch strategy")
	}
	if list["x-kubernetes-list-type"] != listMap {
		return nil
	}
	if definition, _ := items[definitionKey].(string); slices.Contains(repeatableItems, definition) {
		list["x-kubernetes-list-type"] = listAtomic
		delete(list, "x-kubernetes-list-map-keys")
		e.repairs.add(path, "RepeatableKey", "made atomic, because the cluster takes two items with one key")
		return nil
	}
	keys, _ := list["x-kubernetes-list-map-keys"].([]any)
	return keys
}

func isScalar(kind string) bool {
	return kind == typeString || kind == typeInteger || kind == typeNumber || kind == typeBoolean
}

func isZero(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0) || value == float64(0)
}

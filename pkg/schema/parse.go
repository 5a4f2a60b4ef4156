package schema

import (
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// Parse decodes a schema that anyone may have written, as JSON.
func Parse(data []byte) (*apiextensionsv1.JSONSchemaProps, error) {
	// Decoding takes time quadratic in the depth, so that is checked first. A level of a schema is at
	// most two of JSON, and defaults and junctors nest further.
	if jsonDepth(data) > 4*MaxDepth {
		return nil, fmt.Errorf("%w: nested more than %d levels deep", ErrLimit, MaxDepth)
	}
	s := &props{}
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("not a schema: %w", err)
	}
	return s, nil
}

func jsonDepth(data []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}

// UnknownKeywords lists what Parse leaves out of an unstructured schema, such as a misspelt keyword
// or a patch strategy.
func UnknownKeywords(content map[string]any) []apiresourcev1alpha1.Repair {
	var found journal
	found.unknownKeywords(content, rootPath)
	return found
}

func (j *journal) unknownKeywords(value any, path fieldPath) {
	n, ok := value.(node)
	if !ok {
		return
	}
	for _, keyword := range sortedKeys(n) {
		if memberType(reflect.TypeFor[props](), keyword) == nil {
			j.add(path, "UnsupportedKeyword", "removed %s", keyword)
		}
	}
	properties, _ := n["properties"].(node)
	for _, name := range sortedKeys(properties) {
		j.unknownKeywords(properties[name], path.field(name))
	}
	j.unknownKeywords(n["items"], path.items())
	j.unknownKeywords(n["additionalProperties"], path.values())
}

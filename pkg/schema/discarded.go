package schema

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	jobsetv1alpha2 "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// Discarded returns the sorted paths, such as spec.template.spec.containers[*].resizePolicy, of the
// fields that a server accepted and did not store. That is what it does when a feature gate is off.
//
// Whatever a server or its webhooks add, reorder or rewrite is not reported. Nor are metadata,
// status, list items and map entries that were removed, zero values that the server only omits,
// or fields that equal their default. defaults may be nil.
func Discarded(sent, stored map[string]any, defaults Defaulter) []string {
	kind := (&unstructured.Unstructured{Object: sent}).GroupVersionKind()
	missing := missingFields(nil, sent, stored, goTypes().AllKnownTypes()[kind], nil)

	if len(missing) > 0 && defaults != nil {
		defaulted := without(sent, missing)
		defaults(defaulted)
		missing = slices.DeleteFunc(missing, func(path objectPath) bool { return isPartOf(path.in(sent), path.in(defaulted)) })
	}
	var patterns []string
	for _, path := range missing {
		patterns = append(patterns, path.pattern())
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// goTypes know two things that JSON does not: hostUsers: false is a choice where hostNetwork: false
// is an omission, and the keys of a nodeSelector are not fields.
var goTypes = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(appsv1.AddToScheme, batchv1.AddToScheme, corev1.AddToScheme, jobsetv1alpha2.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
})

// missingFields appends the fields of sent that stored lacks. goType is nil where it is not known.
func missingFields(found []objectPath, sent, stored any, goType reflect.Type, at objectPath) []objectPath {
	switch sent := sent.(type) {
	case []any:
		storedItems, _ := stored.([]any)
		for i, item := range sent {
			if match := counterpart(item, i, len(sent), storedItems); match != nil {
				found = missingFields(found, item, match, memberType(goType, ""), at.with(i))
			}
		}
	case map[string]any:
		storedFields, ok := stored.(map[string]any)
		if !ok || goType != nil && goType.Kind() == reflect.Map {
			break
		}
		for name, value := range sent {
			switch fieldType := memberType(goType, name); {
			case name == "metadata" || len(at) == 0 && name == "status":
			case storedFields[name] != nil:
				found = missingFields(found, value, storedFields[name], fieldType, at.with(name))
			case saysSomething(value, fieldType):
				found = append(found, at.with(name))
			}
		}
	}
	return found
}

func saysSomething(value any, goType reflect.Type) bool {
	if object, ok := value.(map[string]any); ok {
		for name, field := range object {
			if saysSomething(field, memberType(goType, name)) {
				return true
			}
		}
		return false
	}
	return !isZero(value) || !isUnset(value) && goType != nil && goType.Kind() == reflect.Pointer
}

// memberType returns the type of a struct's JSON field or of a collection's elements, or nil.
func memberType(t reflect.Type, name string) reflect.Type {
	switch {
	case t == nil:
	case t.Kind() == reflect.Pointer:
		return memberType(t.Elem(), name)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return t.Elem()
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if tag == "" && field.Anonymous {
				if inlined := memberType(field.Type, name); inlined != nil {
					return inlined
				}
			} else if tag == name {
				return field.Type
			}
		}
	}
	return nil
}

// counterpart finds what became of the index'th of count items: the stored item of the same name,
// or else the one most like it. It returns nil if a webhook has removed the item.
func counterpart(item any, index, count int, stored []any) any {
	object, ok := item.(map[string]any)
	if !ok {
		return nil
	}
	name, named := object["name"].(string)
	var best any
	bestScore := 0
	for i, candidate := range stored {
		fields, _ := candidate.(map[string]any)
		if named && fields["name"] != name {
			continue
		}
		// Agreement counts for more than position, and position only while the list is as long.
		score := 2 * agreement(object, fields)
		if i == index && count == len(stored) {
			score++
		}
		// One shared value, such as a toleration's operator, does not make two items the same.
		alike := named || score%2 == 1 || score > agreement(object, object)
		if alike && score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

// agreement counts the values of a that b has too.
func agreement(a, b any) int {
	object, ok := a.(map[string]any)
	if !ok {
		if reflect.DeepEqual(a, b) {
			return 1
		}
		return 0
	}
	other, _ := b.(map[string]any)
	count := 0
	for name, value := range object {
		count += agreement(value, other[name])
	}
	return count
}

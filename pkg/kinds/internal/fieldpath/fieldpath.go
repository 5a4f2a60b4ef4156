// Package fieldpath reads the paths of a JobKind, such as spec.groups[*].template, and follows them in a job.
package fieldpath

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/jobferry/jobferry/internal/tree"
)

// each is the step that stands for every item of a list or a map.
const each = "[*]"

// Path is a sequence of steps. The empty one leads to where it starts.
type Path []string

var segment = regexp.MustCompile(`^([A-Za-z_][\w-]*)((?:\[\*\])*)$`)

// Parse takes field names that are joined by dots, each with any number of [*] after it.
func Parse(text string) (Path, error) {
	var path Path
	for part := range strings.SplitSeq(text, ".") {
		found := segment.FindStringSubmatch(part)
		if found == nil {
			return nil, fmt.Errorf("%q is not a field's name: write a path like spec.workers[*].template, with no leading dot, index or quotes", part)
		}
		path = append(path, found[1])
		path = append(path, slices.Repeat([]string{each}, len(found[2])/len(each))...)
	}
	return path, nil
}

func (p Path) String() string {
	return strings.ReplaceAll(strings.Join(p, "."), "."+each, each)
}

// IsSingle reports whether the path leads to one place in any job.
func (p Path) IsSingle() bool { return !slices.Contains(p, each) }

// EndsInField reports whether its places can be set and removed.
func (p Path) EndsInField() bool { return len(p) > 0 && p[len(p)-1] != each }

// Overlaps reports whether one of two paths can lead to a place that is within the other's.
func (p Path) Overlaps(other Path) bool {
	common := min(len(p), len(other))
	return slices.EqualFunc(p[:common], other[:common], func(a, b string) bool { return a == b || a == each || b == each })
}

// Place is where a path leads in one job.
type Place struct {
	Path *field.Path
	// Key is the index or the key that the last [*] stood for, or nil.
	Key any
	// Value is nil if the job has nothing there.
	Value any

	// fields lead here from holder, which is the item that the last [*] stood for.
	holder map[string]any
	fields []string
}

// Places follows the path from an object, which is at a path itself. Its places are in a stable order, and include
// those whose fields after the last [*] are absent.
func (p Path) Places(from map[string]any, at *field.Path) []Place {
	places := []Place{{Path: at, Value: from, holder: from}}
	for _, step := range p {
		var next []Place
		for _, place := range places {
			if step == each {
				next = append(next, place.items()...)
			} else {
				next = append(next, place.child(step))
			}
		}
		places = next
	}
	return places
}

// Find is Places without those that have no value.
func (p Path) Find(from map[string]any, at *field.Path) []Place {
	return slices.DeleteFunc(p.Places(from, at), func(place Place) bool { return place.Value == nil })
}

// Get returns the first value that the path leads to, or nil.
func (p Path) Get(from map[string]any) any {
	if found := p.Find(from, nil); len(found) > 0 {
		return found[0].Value
	}
	return nil
}

func (p Place) child(name string) Place {
	object, _ := p.Value.(map[string]any)
	return Place{Path: p.Path.Child(name), Key: p.Key, Value: object[name], holder: p.holder, fields: append(slices.Clip(p.fields), name)}
}

func (p Place) items() []Place {
	var items []Place
	add := func(path *field.Path, key, value any) {
		holder, _ := value.(map[string]any)
		items = append(items, Place{Path: path, Key: key, Value: value, holder: holder})
	}
	switch collection := p.Value.(type) {
	case []any:
		for i, item := range collection {
			add(p.Path.Index(i), int64(i), item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(collection)) {
			add(p.Path.Key(key), key, collection[key])
		}
	}
	return items
}

// The methods below are for the places of a path that ends in a field.

// Field returns the object that has the field, which is nil if the job lacks it, and the field's name.
func (p Place) Field() (object map[string]any, name string) {
	last := len(p.fields) - 1
	return tree.Object(p.holder, p.fields[:last]...), p.fields[last]
}

// Set creates the objects on the way. It does nothing in an item that is no object.
func (p Place) Set(value any) {
	if last := len(p.fields) - 1; p.holder != nil {
		tree.Ensure(p.holder, p.fields[:last]...)[p.fields[last]] = value
	}
}

// Remove leaves the objects on the way.
func (p Place) Remove() {
	object, name := p.Field()
	delete(object, name)
}

// Without returns a view of an object that lacks the field of a single path, and the objects which held nothing else.
func (p Path) Without(from map[string]any) map[string]any {
	if len(p) == 0 || from[p[0]] == nil {
		return from
	}
	view := maps.Clone(from)
	delete(view, p[0])
	if len(p) > 1 {
		inner, isObject := from[p[0]].(map[string]any)
		if !isObject {
			return from
		}
		if rest := p[1:].Without(inner); len(rest) > 0 {
			view[p[0]] = rest
		}
	}
	return view
}

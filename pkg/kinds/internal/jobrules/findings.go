// Package jobrules restates what Kubernetes and JobSet's webhook refuse, since neither can be
// imported. Errors have the field paths that a cluster reports, odd ones included.
//
// The rules err on the side of accepting: where releases or feature gates differ, whatever some
// cluster takes passes, and the cluster has the last word. They expect defaulted objects.
package jobrules

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// OriginEmptyUnion marks an error about an object that sets none of its alternatives. It is void if
// the object has a field that the Go types lack, which may be a newer alternative.
const OriginEmptyUnion = "emptyUnion"

// findings collects errors. Each rule is a method.
type findings struct {
	errs field.ErrorList
}

func (f *findings) add(errs ...*field.Error) {
	f.errs = append(f.errs, errs...)
}

// invalid adds an error for each reason.
func (f *findings) invalid(path *field.Path, value any, reasons ...string) {
	for _, reason := range reasons {
		f.add(field.Invalid(path, value, reason))
	}
}

// required checks that a value is set, and that it passes the formats.
func (f *findings) required(path *field.Path, value string, formats ...func(string) []string) {
	if value == "" {
		f.add(field.Required(path, ""))
	}
	f.optional(path, value, formats...)
}

// optional checks that a value, if it is set, passes the formats.
func (f *findings) optional(path *field.Path, value string, formats ...func(string) []string) {
	if value == "" {
		return
	}
	for _, format := range formats {
		f.invalid(path, value, format(value)...)
	}
}

// unique checks that a value has not been seen, and records it.
func (f *findings) unique(path *field.Path, value string, seen sets.Set[string]) {
	if seen.Has(value) {
		f.add(field.Duplicate(path, value))
	}
	seen.Insert(value)
}

// identifier checks a value that is both required and unique.
func (f *findings) identifier(path *field.Path, value string, seen sets.Set[string], formats ...func(string) []string) {
	f.required(path, value, formats...)
	f.unique(path, value, seen)
}

func (f *findings) between(path *field.Path, value int64, low, high int) {
	if value < int64(low) || value > int64(high) {
		f.invalid(path, value, validation.InclusiveRangeError(low, high))
	}
}

func (f *findings) atLeastOne(path *field.Path, items int, detail string) {
	if items == 0 {
		f.add(field.Required(path, detail))
	}
}

func (f *findings) atMost(path *field.Path, items, limit int) {
	if items > limit {
		f.add(field.TooMany(path, items, limit))
	}
}

func (f *findings) labelSelector(path *field.Path, selector *metav1.LabelSelector) {
	f.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)...)
}

// exactlyOne checks an object whose fields are alternatives.
func (f *findings) exactlyOne(path *field.Path, names string, set ...bool) {
	switch first := slices.Index(set, true); {
	case first < 0:
		f.add(field.Invalid(path, field.OmitValueType{}, "must specify one of: "+names).WithOrigin(OriginEmptyUnion))
	case slices.Contains(set[first+1:], true):
		f.invalid(path, field.OmitValueType{}, "may not specify more than one of: "+names)
	}
}

// oneOf checks an enumeration, unless value is nil.
func oneOf[T ~string](f *findings, path *field.Path, value *T, supported ...T) {
	if value != nil && !slices.Contains(supported, *value) {
		f.add(field.NotSupported(path, string(*value), supported))
	}
}

// nonNegative checks a number, unless it is nil.
func nonNegative[T int32 | int64](f *findings, path *field.Path, value *T) {
	if value != nil && *value < 0 {
		f.invalid(path, int64(*value), "must be greater than or equal to 0")
	}
}

func noBacksteps(path string) []string {
	if slices.Contains(strings.Split(path, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}

func descendingPath(path string) []string {
	if strings.HasPrefix(path, "/") {
		return []string{"must be a relative path"}
	}
	return noBacksteps(path)
}

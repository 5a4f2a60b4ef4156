package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/jobferry/jobferry/pkg/schema"
)

// compareSchemas lists the differences that could refuse, drop or change what the release stored.
func compareSchemas(released, current *apiextensionsv1.JSONSchemaProps) (breaks []string) {
	for _, d := range schema.Diff(released, current) {
		switch {
		case loosens(d):
		case d.Aspect == schema.AspectField:
			breaks = append(breaks, "the field "+d.Path+" was removed")
		case d.Aspect == "required":
			breaks = append(breaks, "the field "+d.Path+" is newly required")
		default:
			breaks = append(breaks, d.Describe("the release", "this checkout"))
		}
	}
	return breaks
}

// loosens reports whether a difference only lets more objects in. Left is the release. Whatever is
// not known to be harmless counts as a break, such as any other pattern.
func loosens(d schema.Difference) bool {
	added, dropped := d.Left == "", d.Right == ""
	switch d.Aspect {
	case schema.AspectField, "nullable", "unknown fields kept":
		return added
	case "required", "rule", "pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not":
		return dropped
	case "enum":
		return dropped || keepsValues(d.Left, d.Right)
	case "minimum", "minLength", "minItems", "minProperties":
		return dropped || widens(d.Left, d.Right, downwards)
	case "maximum", "maxLength", "maxItems", "maxProperties":
		return dropped || widens(d.Left, d.Right, upwards)
	}
	return false
}

// keepsValues takes two enums as JSON. The first is empty if any value was allowed.
func keepsValues(released, current string) bool {
	var before, after []json.RawMessage
	if json.Unmarshal([]byte(released), &before) != nil || json.Unmarshal([]byte(current), &after) != nil {
		return false
	}
	for _, value := range before {
		if !slices.ContainsFunc(after, func(other json.RawMessage) bool { return slices.Equal(value, other) }) {
			return false
		}
	}
	return true
}

// The directions in which a bound can move.
const downwards, upwards = -1.0, 1.0

// widens takes two different bounds, such as "5" or "5 (exclusive)". The first is empty if there was none.
func widens(released, current string, outwards float64) bool {
	released, wasExclusive := strings.CutSuffix(released, " (exclusive)")
	current = strings.TrimSuffix(current, " (exclusive)")
	before, err := strconv.ParseFloat(released, 64)
	if err != nil {
		return false
	}
	after, err := strconv.ParseFloat(current, 64)
	if err != nil {
		return false
	}
	if before == after {
		return wasExclusive
	}
	return (after-before)*outwards > 0
}

package main

import (
	"fmt"
	"slices"
)

// removed describes the names that only the release has. what is such as "alias".
func removed(what string, released, current []string) (breaks []string) {
	for _, name := range released {
		if !slices.Contains(current, name) {
			breaks = append(breaks, fmt.Sprintf("the %s %s was removed", what, name))
		}
	}
	return breaks
}

// prefixed says where some breaks are.
func prefixed(place string, breaks []string) (placed []string) {
	for _, line := range breaks {
		placed = append(placed, place+": "+line)
	}
	return placed
}

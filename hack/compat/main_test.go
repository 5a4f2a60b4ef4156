package main

import (
	"errors"
	"strings"
	"testing"
)

func TestRunChecks(t *testing.T) {
	finding := func(subject string, err error, breaks ...string) check {
		return check{subject, func(_, _ string) ([]string, error) { return breaks, err }, "Undo it."}
	}
	const kept = "Last: compatible with the last release\n"
	for _, c := range []struct {
		name   string
		first  check
		passed bool
		report string
	}{
		{"compatible", finding("First", nil), true, "First: compatible with the last release\n" + kept},
		{"broken", finding("First", nil, "a", "b"), false, "First: NOT compatible with the last release:\n  - a\n  - b\n  Undo it.\n" + kept},
		{"unreadable", finding("First", errors.New("no file")), false, "First: could not be compared: no file\n" + kept},
	} {
		t.Run(c.name, func(t *testing.T) {
			var report strings.Builder
			passed := runChecks(&report, []check{c.first, finding("Last", nil)}, "", "")
			if passed != c.passed || report.String() != c.report {
				t.Errorf("passed is %t, and the report is:\n%s", passed, &report)
			}
		})
	}
}

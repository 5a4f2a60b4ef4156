package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestTokenFlags(t *testing.T) {
	for options, want := range map[tokenOptions]string{
		{}:                                  "<nil>",
		{File: "hub.token"}:                 "<nil>",
		{Secret: "ns/hub.token"}:            "<nil>",
		{File: "hub.token", Secret: "ns/a"}: "keep one",
		{Secret: "token"}:                   "use NAMESPACE/NAME",
		{Secret: "/token"}:                  "use NAMESPACE/NAME",
		{Secret: "ns/"}:                     "use NAMESPACE/NAME",
	} {
		if got := fmt.Sprint(options.Validate()); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", options, got, want)
		}
	}
}

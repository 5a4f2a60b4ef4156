package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestParseDrainTime(t *testing.T) {
	now := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"90m":                       "2030-01-01 13:30:00 +0000 UTC <nil>",
		"2030-01-02T08:00:00+02:00": "2030-01-02 06:00:00 +0000 UTC <nil>",
		"2030-01-02 08:00":          "give a time with its zone",
		"":                          "give a time with its zone",
		"-1h":                       "has passed; leave it out",
	} {
		if got := fmt.Sprintln(parseDrainTime(text, now)); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

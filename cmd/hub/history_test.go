package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func parseHistory(flags ...string) (*historyOptions, error) {
	options, set := &historyOptions{}, pflag.NewFlagSet("hub", pflag.ContinueOnError)
	options.addFlags(set)
	if err := set.Parse(flags); err != nil {
		return nil, err
	}
	return options, options.Validate()
}

func TestTheHistorysFlags(t *testing.T) {
	for flag, want := range map[string]string{
		"--history-retention=2160h": "<nil>", "--history-url=off": "<nil>", "--history-url=sqlite:h.db": "<nil>",
		"--history-retention=1h": "at least 1d", "--history-retention=90": "such as 7d",
		"--keep-logs-per-workspace=1Mi": "at least 4Mi",
		"--history-max-size=4":          "at least 16Mi", "--history-url=h.db": "must begin with sqlite:",
	} {
		if _, err := parseHistory(flag); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", flag, err, want)
		}
	}
}

func TestAHubWithNowhereToWriteSaysSo(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("HOME", "")
	options, err := parseHistory()
	if err != nil {
		t.Fatal(err)
	}
	history := options.newRecorder("compute")
	if problem := history.Status(t.Context()).Problem; history.IsOn() || !strings.Contains(problem, "no --history-url") {
		t.Errorf("its problem is %q", problem)
	}
}

func TestTheHistorysURLCanComeFromTheEnvironment(t *testing.T) {
	t.Setenv(historyURLVariable, "postgres://hub:secret@database/history")
	for flag, want := range map[string]string{"--history-retention=7d": "PostgreSQL", "--history-url=sqlite:h.db": "SQLite"} {
		options, err := parseHistory(flag)
		if err != nil {
			t.Fatal(err)
		}
		if got := options.newRecorder("compute").Status(t.Context()).Store; got != want {
			t.Errorf("%s: the store is %s, want %s", flag, got, want)
		}
	}
}

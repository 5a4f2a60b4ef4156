package differential

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	live = flag.Bool("live", false, "run the real Kueue controller, and record its decisions anew")
	only = flag.String("only", "", "record only the scenarios whose names begin so")
)

const recordingFile = "testdata/kueue.json"

// recording is Kueue's decisions in one scenario.
type recording struct {
	Digest string   `json:"digest"`
	Steps  []string `json:"steps"`
}

func save(t *testing.T, recordings map[string]recording) {
	encoded, err := json.MarshalIndent(recordings, "", " ")
	must(t, err)
	must(t, os.WriteFile(recordingFile, append(encoded, '\n'), 0o644))
}

func TestAgainstKueue(t *testing.T) {
	scenarios := allScenarios()
	encoded, err := os.ReadFile(recordingFile)
	must(t, err)
	var recordings map[string]recording
	must(t, json.Unmarshal(encoded, &recordings))
	if *live {
		runKueue(t, scenarios, recordings)
	}

	var same, steps, preempting int
	for _, s := range scenarios {
		t.Run(s.Name, func(t *testing.T) {
			theirs := recordings[s.Name]
			if theirs.Digest != s.digest() {
				t.Fatal("the scenario is new or has changed; run make differential")
			}
			ours := play(s, engine(s))
			agreed := 0
			for agreed < min(len(ours), len(theirs.Steps)) && ours[agreed] == theirs.Steps[agreed] {
				if agreed++; strings.Contains(ours[agreed-1], "preempted") {
					preempting++
				}
			}
			steps += agreed
			if slices.ContainsFunc(ours, func(line string) bool { return strings.HasSuffix(line, endless) }) {
				t.Error("our preemption does not end")
			}

			known, isKnown := knownDifferences[s.Name]
			switch {
			case slices.Equal(ours, theirs.Steps):
				if same++; isKnown && !known.racy {
					t.Errorf("there is no longer a difference at %q; take it off the list", known.step)
				}
			case !isKnown || !strings.HasPrefix(ours[agreed], known.step+":"):
				t.Errorf("after\n  %s\nKueue: %s\nours:  %s", strings.Join(ours[:agreed], "\n  "), theirs.Steps[agreed], ours[agreed])
			}
		})
	}
	t.Logf("%d of %d scenarios agree throughout; %d steps agree, %d of them with preemption", same, len(scenarios), steps, preempting)
}

func TestDifferencesAreDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/queues.md")
	must(t, err)
	for name, known := range knownDifferences {
		documented := func(line string) bool {
			return strings.HasPrefix(line, "| "+known.cause+" |") && strings.Contains(line, "`"+name+"`")
		}
		if !slices.ContainsFunc(strings.Split(string(manual), "\n"), documented) {
			t.Errorf("docs/queues.md has no row %q that lists %s", known.cause, name)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

//go:build simulation

package simulation

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each bug is an edit of the product's source. It is compiled in through an overlay, so the product needs no switch for it.
func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range []struct {
		name, file, right, wrong, breaks string
		// from is a seed that has shown a rare bug, and so the best one to begin with.
		from int
	}{
		{
			name:   "the syncer skips the term check",
			file:   "pkg/sync/internal/job/decide_start.go",
			right:  "sameTerm := s.term == s.assignment.Spec.Term",
			wrong:  "sameTerm := true",
			breaks: "(promise [124]|promises 3 and 7)",
		},
		{
			name:   "the syncer unsuspends a job without recording its UID and its start",
			file:   "pkg/sync/internal/job/apply.go",
			right:  "return c.recordStart(ctx, s, p.status)",
			wrong:  "return nil",
			breaks: "promise [124]",
		},
		{
			name:   "the hub frees a run's quota as it orders the stop",
			file:   "internal/protocol/state.go",
			right:  "case Starting, Active, Stopping, Finishing, Removing:",
			wrong:  "case Starting, Active, Finishing, Removing:",
			breaks: "promise [14]",
		},
		{
			name:   "the syncer takes its cache's word that a job is gone",
			file:   "pkg/sync/internal/job/controller.go",
			right:  "case recorded && cached != nil && !controller.Older(cached.GetResourceVersion(), s.memory.jobVersion):",
			wrong:  `case recorded && (cached == nil || !controller.Older(cached.GetResourceVersion(), s.memory.jobVersion)):`,
			breaks: "promise 3",
		},
		{
			name:   "a CronJob's Job starts before it is recorded",
			file:   "pkg/dispatch/internal/job/decide_intake.go",
			right:  `return s.request.metadata.Annotations[workload.UnrecordedAnnotation] != ""`,
			wrong:  "return false",
			breaks: "promise 11",
			from:   6921,
		},
	} {
		t.Run(bug.name, func(t *testing.T) {
			overlay := plant(t, filepath.Join("../..", bug.file), bug.right, bug.wrong)
			// The run ends at the first violation. The rarest bug shows in about one of 6,000 schedules.
			arguments := []string{
				"test", "-tags=simulation", "-vet=off", "-overlay=" + overlay, "-run=^TestPromises$", "-simulation.schedules=40000", fmt.Sprint("-simulation.seed=", bug.from),
			}
			output, _ := exec.CommandContext(t.Context(), "go", arguments...).CombinedOutput()
			violation := regexp.MustCompile(bug.breaks + ":.*\n.*").Find(output)
			if violation == nil {
				t.Fatalf("no schedule breaks %s:\n%s", bug.breaks, output)
			}
			t.Logf("%s", violation)
		})
	}
}

// plant returns the path of an overlay in which a file has one line changed.
func plant(t *testing.T, file, right, wrong string) string {
	t.Helper()
	source, err := os.ReadFile(file)
	if err != nil || strings.Count(string(source), right) != 1 {
		t.Fatalf("%s must hold %q once, so update this test: %v", file, right, err)
	}
	edited, overlay := filepath.Join(t.TempDir(), "edited.go"), filepath.Join(t.TempDir(), "overlay.json")
	// Maps of strings always encode.
	replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {file: edited}})
	for path, content := range map[string]string{edited: strings.Replace(string(source), right, wrong, 1), overlay: string(replacements)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}

package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/importer"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// runImporter runs the program, and fails the test unless it exits with this code.
func runImporter(t *testing.T, code int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	command := exec.CommandContext(t.Context(), harness.Program(t, "importer"), args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &out, &errOut
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		t.Fatalf("importer %s: %v, want exit code %d\n%.2000s", strings.Join(args, " "), err, code, errOut.String())
	}
	return out.String(), errOut.String()
}

func mustAccept(t *testing.T, session harness.Session, manifests string) {
	t.Helper()
	if result := session.TryKubectl(t, manifests, "create", "--dry-run=server", "--validate=false", "-f", "-"); result.Err != nil {
		t.Errorf("kcp refuses the output: %.2000s", result.Stderr)
	}
}

func TestImporterPrintsAndRepairsWhatKCPAccepts(t *testing.T) {
	t.Parallel()
	kcp, east := harness.As(harness.KCP(t).Root.Admin), harness.East(t).Admin.Kubeconfig
	for format, kind := range map[string]string{"apiresourceschema": "APIResourceSchema", "crd": "CustomResourceDefinition"} {
		manifests, notes := runImporter(t, 0, "", "print", "--kubeconfig", east, "--format", format, "--list-repairs", "Job, jobsets", "ing", "svc", "hpa")
		if count := strings.Count(manifests, "\nkind: "+kind+"\n"); count != 5 {
			t.Errorf("printed %d of %s", count, kind)
		}
		if !containsEvery(notes, "jobs.batch: .status.conditions: MergeKey", ".spec.volumeClaimPolicies[*]: DroppedRule") {
			t.Errorf("notes: %.2000s", notes)
		}
		mustAccept(t, kcp, manifests)
	}

	if _, message := runImporter(t, 2, "", "print", "--kubeconfig", east, "jbos"); !strings.Contains(message, "jobs.batch") {
		t.Errorf("an unknown name gets no candidates: %s", message)
	}

	broken, err := json.Marshal(toyCRD(t, "Puzzle", atomicListWithKeys))
	harness.Must(t, err)
	if result := kcp.TryKubectl(t, string(broken), "create", "--dry-run=server", "--validate=false", "-f", "-"); !strings.Contains(result.Stderr, atomicListError) {
		t.Fatalf("kcp's answer to the broken file: %s", result.Stderr)
	}
	repaired, notes := runImporter(t, 0, string(broken), "repair", "-")
	if !strings.Contains(notes, ".spec.parts: ListMapKeys") {
		t.Errorf("notes: %s", notes)
	}
	mustAccept(t, kcp, repaired)
}

func TestImporterComparesClusters(t *testing.T) {
	t.Parallel()
	old, east := harness.OldCluster(t, "1.24").Admin.Kubeconfig, harness.East(t).Admin.Kubeconfig
	sides := []string{"diff", "--left-kubeconfig", old, "--right-kubeconfig", east}

	table, _ := runImporter(t, 1, "", append(sides, "jobs", "jobsets")...)
	if rows := strings.Join(strings.Fields(table), " "); !containsEvery(rows,
		"jobs.v1.batch .spec.podFailurePolicy field - object", "jobsets.v1alpha2.jobset.x-k8s.io . resource - JobSet") {
		t.Errorf("the table is:\n%s", table)
	}
	output, _ := runImporter(t, 1, "", append(sides, "jobs", "-o", "json")...)
	var differences []importer.Difference
	harness.Must(t, json.Unmarshal([]byte(output), &differences))
	if !slices.ContainsFunc(differences, func(d importer.Difference) bool { return d.Path == ".spec.successPolicy" && d.Right == "object" }) {
		t.Errorf("the JSON is:\n%s", output)
	}
	runImporter(t, 2, "", append(sides, "nonesuch")...)
	runImporter(t, 0, "", "diff", "jobs", "--left-kubeconfig", east, "--right-kubeconfig", east)
}

func TestImporterImportsOnceAndContinuously(t *testing.T) {
	t.Parallel()
	n, east := newNegotiator(t), harness.East(t).Admin.Kubeconfig
	args := []string{"import", "--kubeconfig", east, "--sync-target-name", "solo", "--kcp-kubeconfig", n.Kubeconfig}

	table, _ := runImporter(t, 0, "", append(args, "--once", "-r", "pdb, hpa, nonesuch")...)
	if !containsEvery(table, "poddisruptionbudgets.policy", `does not serve "nonesuch"`) {
		t.Errorf("the table is:\n%s", table)
	}
	budgets := importNamed("poddisruptionbudgets.solo.v1.policy")
	n.waitForReason(t, budgets, apiresource.ImportCompatible, apiresource.ReasonMerged)
	pinned, _ := runImporter(t, 0, "", "print", "--kubeconfig", east, "--format", "pinned", "pdb")
	harness.Must(t, n.TryKubectl(t, pinned, "apply", "--server-side", "--force-conflicts", "-f", "-").Err)
	n.waitForReason(t, budgets, apiresource.ImportCompatible, apiresource.ReasonCompared, "pinned")
	n.WaitForCondition(t, importNamed("horizontalpodautoscalers.solo.v2.autoscaling"), apiresource.ImportAvailable)
	n.waitForReason(t, importNamed("horizontalpodautoscalers.solo.v1.autoscaling"), apiresource.ImportAvailable, apiresource.ReasonOtherVersion, "v2")

	process := harness.Start(t, sandbox.Command{Path: harness.Program(t, "importer"), Args: append(args, "-r", "pdb")})
	n.WaitUntilGone(t, importNamed("horizontalpodautoscalers.solo.v2.autoscaling"))
	uid := budgets.UID
	n.Delete(t, budgets)
	n.WaitFor(t, budgets, "be imported again", func() bool { return budgets.UID != uid })
	harness.Must(t, process.Stop())
	n.WaitForCondition(t, budgets, apiresource.ImportAvailable)

	root := harness.KCP(t).Root.Admin.Kubeconfig
	if _, message := runImporter(t, 2, "", append(args, "--once", "--kcp-kubeconfig", root)...); !strings.Contains(message, "workload init") {
		t.Errorf("in a workspace with no CRDs: %s", message)
	}
}

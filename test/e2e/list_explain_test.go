package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// Two workspaces share a queue, and the neighbour's jobs run and are ahead.
func TestListAndExplain(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=2")
	_, team := harness.Teams(t)
	tenant.Compute.Plugin(t, "grant", tenant.ClusterQueue, team.Workspace.Path)
	team.ClusterQueue = tenant.ClusterQueue
	neighbour := team.NewNamespace(t)

	done := harness.JobSet("done")
	tenant.Create(t, done)
	target := tenant.WaitForTarget(t, done)
	tenant.WaitForCondition(t, done, "Completed")
	running := harness.Job("hush-running", harness.Requests("cpu=1500m"), harness.UntilFinished)
	neighbour.Create(t, running)
	neighbour.WaitForRunningPods(t, running, 1)
	for i := range 5 {
		ahead := harness.Job(fmt.Sprint("hush-", i), harness.Requests("cpu=2"))
		neighbour.Create(t, ahead)
		neighbour.WaitUntilPending(t, ahead, "needs")
	}
	set := harness.JobSet("next", harness.Requests("cpu=400m"), harness.TargetSelector("region=east"), harness.Label("team", "vision"))
	lost := harness.Job("nowhere", harness.Queue("missing"))
	for _, job := range []client.Object{set, lost} {
		tenant.Create(t, job)
		tenant.WaitForCondition(t, job, "Suspended")
	}
	tenant.Get(t, set)
	version := set.ResourceVersion

	list := tenant.Plugin(t, "list")
	requireOutput(t, fmt.Sprintf(`NAME STATE QUEUE POSITION TARGET PROGRESS REASON START
jobset/done Complete default <none> %s 3/3 <none> <none>
jobset/next Waiting default 6 <none> 0/3 InsufficientQuota <unknown>
job/nowhere Waiting missing <none> <none> 0/1 LocalQueueNotFound <none>
`, target), cellsOf(list))
	everywhere := tenant.Plugin(t, "list", "-A", "-l", "team=vision", "-o", "wide")
	harness.RequireMentions(t, cellsOf(everywhere), "NAMESPACE NAME", tenant.Namespace+" jobset/next Waiting default 6 <none> 0/3 InsufficientQuota ClusterQueue")

	explained := tenant.Plugin(t, "explain", "jobset/next")
	harness.RequireMentions(t, cellsOf(explained),
		"State: Waiting\n", "ClusterQueue: "+tenant.ClusterQueue+"\n", "Position: 6\n", "Reason: InsufficientQuota\n",
		"Expected start: unknown. It waits for jobs that have no time limit",
		"leader default cpu 400m 0\nworkers default cpu 800m 700m\n",
		"east has room\nwest does not match the target-selector of the job (region=east)\n")
	harness.RequireMentions(t, tenant.Plugin(t, "explain", "job/nowhere"), "LocalQueue missing does not exist")
	harness.RequireMentions(t, cellsOf(tenant.Plugin(t, "explain", "jobset/done")), "State: Complete\n", "Target: "+target)
	if result := tenant.TryPlugin(t, "pods", "jobset/next"); result.Err != nil || !strings.Contains(result.Stderr, "has no pods on any cluster") {
		t.Errorf("pods of a waiting job gave %+v", result)
	}

	encoded := tenant.Plugin(t, "explain", "jobset/next", "-o", "json")
	for _, theirs := range []string{"hush", neighbour.Namespace, neighbour.Workspace.Name, neighbour.Workspace.Cluster} {
		if all := list + everywhere + explained + encoded; strings.Contains(all, theirs) {
			t.Errorf("the neighbour's %q shows in:\n%s", theirs, all)
		}
	}

	// The job moves up, and nothing is written to it for that.
	neighbour.Delete(t, harness.Job("hush-0"))
	harness.Eventually(t, "the job to move up", func() error {
		var jobs struct{ Items []workload.Explanation }
		text := tenant.Plugin(t, "list", "-l", "team=vision", "-o", "json")
		if harness.Must(t, json.Unmarshal([]byte(text), &jobs)); len(jobs.Items) != 1 || jobs.Items[0].Position != 5 {
			return fmt.Errorf("list printed %s", text)
		}
		return nil
	})
	if tenant.Get(t, set); set.ResourceVersion != version {
		t.Errorf("the job was written as it moved up: %+v", set.Status)
	}

	completions, err := sandbox.Output(exec.CommandContext(t.Context(), harness.Program(t, "kubectl-kcp-workload"),
		"__complete", "logs", "--kubeconfig", tenant.Kubeconfig, "-n", tenant.Namespace, "jobset/"))
	harness.Must(t, err)
	requireOutput(t, "jobset/done\njobset/next\n:4\n", completions)
}

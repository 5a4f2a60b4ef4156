package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// The steps share two teams of one cohort, with a core each, and go in order.
func TestProvider(t *testing.T) {
	t.Parallel()
	compute := newComputeWithHubUser(t)
	compute.Join(t, harness.East(t))
	reclaims := func(queue *kueue.ClusterQueue) {
		queue.Spec.CohortName = "all"
		queue.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptionPolicyAny}
	}
	a, b := compute.NewTenant(t, "cpu=1", reclaims), compute.NewTenant(t, "cpu=1", reclaims)

	t.Run("sees and accounts for a preemption", func(t *testing.T) { seesAPreemption(t, a, b) })
	t.Run("keeps tenants to their own", func(t *testing.T) { keepsTenantsToTheirOwn(t, a, b) })
	t.Run("names workspaces by path", func(t *testing.T) { namesWorkspacesByPath(t, a) })
	t.Run("stops a job, with no history to write to", func(t *testing.T) { stopsAJob(t, a) })
}

// waitUntilPrints runs the plugin until it prints each phrase, however that is aligned, and returns what it printed.
func waitUntilPrints(t *testing.T, session harness.Session, command string, phrases ...string) (printed string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s to print %q", command, phrases), func() error {
		result := session.TryPlugin(t, strings.Fields(command)...)
		printed = result.Stdout
		words := strings.Join(strings.Fields(result.Stdout), " ")
		for _, phrase := range phrases {
			if !strings.Contains(words, phrase) {
				return errors.New(result.Stdout + result.Stderr)
			}
		}
		return nil
	})
	return printed
}

func seesAPreemption(t *testing.T, a, b *harness.Tenant) {
	provider := a.Compute.Session
	borrower := harness.Job("borrower", harness.Pods(2), harness.Requests("cpu=1"), harness.UntilFinished)
	next := harness.Job("next", harness.Requests("cpu=2"))
	a.Create(t, borrower)
	a.WaitForRunningPods(t, borrower, 2)
	a.Create(t, next)

	row := fmt.Sprintf("%s default job/%%s %s %s 0 cpu=2 %%s", a.Workspace.Path, a.Workspace.Name, a.ClusterQueue)
	waitUntilPrints(t, provider, "list --all-workspaces -A", fmt.Sprintf(row, "borrower", "east Running"), fmt.Sprintf(row, "next", "<none> Waiting"))
	page := provider.Plugin(t, "list", "--workspace", a.Workspace.Path, "--sort-by=state", "--limit=1", "--page=2", "--no-headers")
	if !strings.Contains(page, "job/borrower") || strings.Count(page, "\n") != 1 {
		t.Errorf("the second page is:\n%s", page)
	}
	checkQuantityMetrics(t, a)
	harness.Eventually(t, "the borrowing to be recorded", func() error {
		if used := usageOf(t, provider)[a.Workspace.Path]; used.borrowed == 0 {
			return fmt.Errorf("the usage is %+v", used)
		}
		return nil
	})

	a.Delete(t, next)
	owner := harness.Job("owner", harness.Requests("cpu=1"))
	b.Create(t, owner)
	b.WaitForCondition(t, owner, "Complete")
	a.WaitForRunningPods(t, borrower, 2)
	a.Delete(t, borrower)
	b.Delete(t, owner)
	waitUntilPrints(t, provider, "history job/borrower -A", "Submitter: "+a.Workspace.Name, "State: Deleted",
		"Preempted east 1.1 InCohortReclamation By job/owner in namespace default of "+b.Workspace.Path, "Stopped east 1.2 Removed")
	waitUntilPrints(t, provider, "history job/owner --workspace "+b.Workspace.Path, "Stopping job/borrower in namespace default of "+a.Workspace.Path, "Complete", "Deleted")

	used := usageOf(t, provider)
	if victim := used[a.Workspace.Path]; victim.lost == 0 || victim.lost >= victim.hours || victim.borrowed > victim.hours/2+1e-5 {
		t.Errorf("the victim's usage is %+v", victim)
	}
	if preemptor := used[b.Workspace.Path]; preemptor.hours == 0 || preemptor.lost+preemptor.borrowed > 0 {
		t.Errorf("the preemptor's usage is %+v", preemptor)
	}
}

type coreHours struct{ hours, borrowed, lost float64 }

// usageOf returns what usage says of each workspace's path.
func usageOf(t *testing.T, session harness.Session) map[string]coreHours {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(session.Plugin(t, "usage", "--since=1h", "--by=workspace", "--output=csv", "--no-headers"))).ReadAll()
	harness.Must(t, err)
	number := func(cell string) float64 {
		value, err := strconv.ParseFloat(cell, 64)
		harness.Must(t, err)
		return value
	}
	used := map[string]coreHours{}
	for _, row := range rows {
		used[row[0]] = coreHours{number(row[3]), number(row[4]), number(row[5])}
	}
	return used
}

// checkQuantityMetrics takes a team that holds two cores, and waits for two more.
func checkQuantityMetrics(t *testing.T, team *harness.Tenant) {
	metrics := team.Compute.Hub.Metrics
	quota := fmt.Sprintf(`{cluster_queue=%q,flavor="default",resource="cpu"}`, team.ClusterQueue)
	for series, want := range map[string]float64{
		"jobferry_quota_nominal" + quota: 1, "jobferry_quota_used" + quota: 2, "jobferry_quota_borrowed" + quota: 1,
		fmt.Sprintf(`jobferry_pending_requests{cluster_queue=%q,resource="cpu"}`, team.ClusterQueue): 2,
		`jobferry_target_capacity{resource="cpu",target="east"}`:                                     64,
		"jobferry_history_up": 1,
	} {
		harness.Eventually(t, fmt.Sprint(series, " to be ", want), func() error {
			if got := harness.Metric(t, metrics, series); got != want {
				return fmt.Errorf("it is %v", got)
			}
			return nil
		})
	}

	dashboard, err := os.ReadFile("../../config/grafana/dashboard.json")
	harness.Must(t, err)
	if !json.Valid(dashboard) {
		t.Error("the dashboard is not JSON")
	}
	for _, name := range regexp.MustCompile(`jobferry_\w+`).FindAllString(string(dashboard), -1) {
		// A counter has no series until it counts.
		if _, found := harness.FindMetric(t, metrics, name); !found && name != "jobferry_preemptions_total" {
			t.Errorf("the dashboard shows %s, which the hub does not report", name)
		}
	}
}

func keepsTenantsToTheirOwn(t *testing.T, a, b *harness.Tenant) {
	waitUntilPrints(t, a.Session, "history -A", "default job/borrower", "default job/next")
	waitUntilPrints(t, a.Session, "history job/borrower", "By a job that is not shown here")
	seen := a.Plugin(t, "history", "job/borrower", "--output=json") + a.Plugin(t, "history", "--output=json") + a.Plugin(t, "usage", "--by=workspace,queue,user", "--output=json")
	for _, others := range []string{"owner\"", b.Workspace.Name, b.Workspace.Cluster, b.ClusterQueue} {
		if strings.Contains(seen, others) {
			t.Errorf("team a learns of %s:\n%s", others, seen)
		}
	}
	requirePluginFails(t, a.TryPlugin(t, "list", "--all-workspaces"), "is not a compute workspace")

	t.Log("A namespace that is named like the hub's makes nobody the provider")
	a.Create(t, &corev1.Namespace{ObjectMeta: named(protocol.HubNamespace)})
	pretender, token := a.In(protocol.HubNamespace), relay.NewToken()
	if listed := pretender.Plugin(t, "history"); listed != "" {
		t.Errorf("it shows:\n%s", listed)
	}
	request := &workload.StatusRequest{ObjectMeta: named("all"), Spec: workload.RequestSpec{TokenHash: relay.HashToken(token)}}
	pretender.Create(t, request)
	pretender.WaitFor(t, request, "be answered", func() bool { return request.Status.URL != "" })
	err := relay.Pass{URL: request.Status.URL, CABundle: request.Status.CABundle, Token: token}.Ask(t.Context(), relay.FleetJobs, relay.FleetQuery{}, &relay.FleetPage{})
	if err == nil || !strings.Contains(err.Error(), "good only for") {
		t.Errorf("asking for every workspace's jobs: %v", err)
	}
}

func stopsAJob(t *testing.T, tenant *harness.Tenant) {
	compute := tenant.Compute
	stop := func(name string, flags ...string) harness.Result {
		return compute.TryPlugin(t, append([]string{"stop", "job/" + name, "--workspace", tenant.Workspace.Path, "-n", tenant.Namespace, "--reason=It is idle"}, flags...)...)
	}
	running, waiting := harness.Job("running", harness.Requests("cpu=2"), harness.UntilFinished), harness.Job("waiting", harness.Requests("cpu=2"))
	tenant.Create(t, running)
	first := tenant.WaitForRunningPods(t, running, 1)[0]
	harness.Must(t, stop("running", "--requeue").Err)
	tenant.WaitForEvent(t, running, "Stopped", "sent the job back to its queue: “It is idle”")
	if again := tenant.WaitForRunningPods(t, running, 1)[0]; again.UID == first.UID {
		t.Error("its pod was not stopped")
	}

	tenant.Create(t, waiting)
	tenant.WaitUntilPending(t, waiting, "")
	requirePluginFails(t, stop("waiting", "--requeue"), "has no run to send back")
	for _, job := range []*batchv1.Job{waiting, running} {
		harness.Must(t, stop(job.Name).Err)
		waitUntilSays(t, tenant.Session, job, "Failed", "stopped the job for good: “It is idle”")
		tenant.WaitForCondition(t, tenant.Workload(t, job), kueue.WorkloadFinished)
	}
	waitUntilPrints(t, tenant.Session, "history job/running", "1.1 RequeuedByProvider", "Failed <none> <none> StoppedByProvider")

	t.Log("Its owner erases the result while no hub leads, and the next hub's store is corrupt")
	harness.Must(t, compute.Hub.Stop())
	for _, job := range []*batchv1.Job{waiting, running} {
		tenant.Kubectl(t, "patch", "job/"+job.Name, "--subresource=status", "--type=json", `--patch=[{"op": "replace", "path": "/status", "value": {}}]`)
	}
	corrupt := filepath.Join(t.TempDir(), "history.db")
	harness.Must(t, os.WriteFile(corrupt, []byte(strings.Repeat("not a database\n", 1000)), 0o600))
	harness.Restart(t, compute.Hub.Process, "--history-url=sqlite:"+corrupt)
	for _, job := range []*batchv1.Job{waiting, running} {
		waitUntilSays(t, tenant.Session, job, "Failed", "It is idle")
	}
	if assignments := tenant.Assignments(t, running); len(assignments) != 1 || assignments[0].Spec.Run != 2 || len(tenant.Assignments(t, waiting)) > 0 {
		t.Errorf("a job that was stopped has been given another run: %+v", assignments)
	}

	t.Log("Another job can take the name")
	tenant.Delete(t, running)
	tenant.WaitUntilGone(t, running)
	successor := harness.Job("running")
	tenant.Create(t, successor)
	tenant.WaitForCondition(t, successor, "Complete")
	waitUntilPrints(t, compute.Session, "list --all-workspaces -A", "job/running "+tenant.Workspace.Name, "job/waiting unknown")
	waitUntilPrints(t, compute.Session, "doctor", "warning history Jobs run, and nothing is recorded", "file is not a database")
	requirePluginFails(t, tenant.TryPlugin(t, "history"), "history is not available")
}

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// markup would set a variable if a browser took it for what it looks like.
const markup = `</pre></td>"><img src=x onerror="window.isHacked=1"><script>window.isHacked=1</script>`

// dashboards is a provider and two teams of one cohort, with a core each. One browser visits them all.
type dashboards struct {
	*harness.Browser
	compute                 *harness.Compute
	a, b                    *harness.Tenant
	provider, teamA         string
	train, large, othersJob *batchv1.Job
}

// The steps go in order, and use only the keyboard.
func TestDashboard(t *testing.T) {
	t.Parallel()
	d := &dashboards{Browser: harness.NewBrowser(t), compute: harness.NewCompute(t)}
	d.provider = d.compute.Dashboard(t)
	d.Open(t, d.provider+"fleet")
	d.WaitForText(t, "main", "No cluster has joined", "kubectl kcp workload sync")

	d.compute.Join(t, harness.East(t))
	reserves := func(queue *kueue.ClusterQueue) {
		queue.Spec.CohortName = "all"
		queue.Annotations = map[string]string{"workload.kcp.io/reserve-after": "0s"}
	}
	d.a, d.b = d.compute.NewTenant(t, "cpu=1", reserves), d.compute.NewTenant(t, "cpu=2", reserves)
	d.teamA = d.a.Dashboard(t)
	hour := harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "3600")
	d.train = harness.Job("train", harness.Requests("cpu=2"), harness.UntilFinished, hour, harness.Annotation("note", markup))
	d.large, d.othersJob = harness.Job("large", harness.Requests("cpu=2"), hour), harness.Job("secret-plan", harness.Requests("cpu=2"), harness.UntilFinished, hour)
	d.a.Create(t, d.train)
	d.a.WaitForRunningPods(t, d.train, 1)
	d.b.Create(t, d.othersJob)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a provider sees the fleet, the queues and the usage", d.providerLooks},
		{"a team never sees another's job", d.keepsTeamsApart},
		{"a tenant watches, pauses and resumes a job", d.tenantWorks},
		{"a provider stops a job, and its owner deletes it", d.providerStops},
		{"a missing right and a missing hub are explained", d.explainsTrouble},
	} {
		if !t.Run(step.name, step.run) {
			break
		}
	}
	for _, message := range d.Console() {
		// The pages about trouble come with the status that fits it.
		if !strings.Contains(message, "the server responded with a status of") {
			t.Errorf("the browser's console has: %s", message)
		}
	}
}

func rowOf(job *batchv1.Job) string { return fmt.Sprintf(`[id="%s"]`, job.UID) }

// checkPage takes one that has been read.
func (d *dashboards) checkPage(t *testing.T) {
	t.Helper()
	if d.Evaluate(t, `window.isHacked || document.querySelector("main img, main script")`) != "null" {
		t.Errorf("text has become markup at %s", d.Evaluate(t, "location"))
	}
	d.Resize(t, 360)
	if d.Evaluate(t, "document.documentElement.scrollWidth > document.documentElement.clientWidth") != "false" {
		t.Errorf("%s is too wide for a phone", d.Evaluate(t, "location"))
	}
	d.Resize(t, 1280)
}

func (d *dashboards) providerLooks(t *testing.T) {
	d.b.WaitUntilPending(t, d.othersJob, "")
	d.Open(t, d.provider)
	d.WaitForText(t, rowOf(d.train), d.a.Workspace.Path, "Running", "0/1", "east", "2 cpu")
	d.WaitForText(t, rowOf(d.othersJob), d.b.Workspace.Path, "Waiting", "#1 in line", "InsufficientQuota", "<=")
	d.checkPage(t)

	d.Follow(t, `.masthead a[href="queues"]`)
	d.WaitForText(t, "#tree", "all Cohort 1 admitted · 1 waiting", "2 of 3", d.a.ClusterQueue, "2 of 1 1 borrowed")
	d.WaitForText(t, "#reservations", d.b.ClusterQueue+" job/secret-plan east 1", "(a bound)")
	d.checkPage(t)

	d.Follow(t, `.masthead a[href="fleet"]`)
	d.WaitForText(t, "#cluster-east", "Ready", "Kubernetes v1.", "4 nodes", "Free cpu by node", "Job JobSet")
	d.WaitUntil(t, `document.querySelectorAll(".tiles svg").length === 4`)
	d.WaitForText(t, "#doctor", "warning addresses", "Fix:")
	d.checkPage(t)

	waitUntilPrints(t, d.compute.Session, "usage --waits --by=workspace -A", d.a.Workspace.Path+" 1 ")
	d.Follow(t, `.masthead a[href="usage"]`)
	d.WaitForText(t, "main", "Core-hours", "Jobs started 1", "By workspace", d.a.Workspace.Path, "By queue", d.a.ClusterQueue, "By cluster", "east")
	d.checkPage(t)
	row := strings.Join([]string{d.a.Workspace.Path, d.a.ClusterQueue, "east", d.a.Workspace.Name}, ",")
	harness.RequireMentions(t, fetch(t, d.Evaluate(t, `document.querySelector('a[href^="usage.csv"]').href`)), row+",cpu,core,")
	harness.RequireMentions(t, fetch(t, d.Evaluate(t, `document.querySelector('a[href^="waits.csv"]').href`)), row+",1,")
}

func fetch(t *testing.T, address string) string {
	t.Helper()
	response, err := http.Get(address)
	harness.Must(t, err)
	body, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	harness.Must(t, response.Body.Close())
	return string(body)
}

func (d *dashboards) keepsTeamsApart(t *testing.T) {
	others := fmt.Sprintf("?workspace=%s&namespace=default&type=job&name=%s&uid=%s", d.b.Workspace.Cluster, d.othersJob.Name, d.othersJob.UID)
	d.Open(t, d.provider+"job"+others)
	d.WaitForText(t, "main", d.b.Workspace.Path, "Waiting")
	d.Open(t, d.teamA+"job"+others)
	d.WaitUntil(t, `document.querySelector(".problem") !== null`)
	d.WaitForText(t, ".problem", "There is no such job")
	harness.RequireMentions(t, fetch(t, d.teamA+"logs"+others), "the history has none of its logs")

	for page, shows := range map[string]string{
		"jobs": "job/train", "jobs?show=past": "job/train", "queues": d.a.ClusterQueue, "usage": d.a.ClusterQueue, "fleet": "This is for the provider",
	} {
		d.Open(t, d.teamA+page)
		d.WaitForText(t, "main", shows)
		d.WaitUntil(t, `document.querySelector(".reading") === null`)
		source := d.Evaluate(t, "document.documentElement.outerHTML")
		for _, secret := range []string{d.othersJob.Name, string(d.othersJob.UID), d.b.Workspace.Name, d.b.Workspace.Cluster, d.b.ClusterQueue} {
			if strings.Contains(source, secret) {
				t.Errorf("team a's page %s has %s", page, secret)
			}
		}
	}
}

func (d *dashboards) tenantWorks(t *testing.T) {
	log := scriptLog(t, d.a.WaitForRunningPods(t, d.train, 1)[0], "epoch 1\n"+markup+"\n")
	d.Open(t, d.teamA)
	d.WaitForText(t, rowOf(d.train), "Running")

	t.Log("A new job moves no row until that is asked for")
	place := fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().top", rowOf(d.train))
	before := d.Evaluate(t, place)
	d.a.Create(t, d.large)
	d.WaitForText(t, ".tabs", "All 2")
	if after := d.Evaluate(t, place); after != before {
		t.Errorf("the row has moved from %s to %s", before, after)
	}
	d.Follow(t, "#reorder")
	d.WaitForText(t, rowOf(d.large), "job/large")

	// Unlike a keyboard, the driver types the slash although the page has taken the key. The backspace removes it.
	d.Submit(t, "/\bRAI")
	d.WaitUntil(t, `location.search === "?name=RAI" && document.querySelectorAll("tbody tr").length === 1`)
	d.Follow(t, rowOf(d.train)+" a")
	d.WaitForText(t, "#logs", "epoch 1 "+markup)
	harness.Must(t, log.Append("epoch 2\n"))
	d.WaitForText(t, "#logs", "epoch 2")
	d.WaitForText(t, "#pods", "train-", "1/1 Running")
	d.WaitForText(t, "#events", "started on east")
	d.Press(t, "#manifest summary")
	d.WaitForText(t, "#manifest", `<script>window.isHacked=1</script>`)
	d.checkPage(t)

	d.a.Delete(t, d.large)
	d.b.Delete(t, d.othersJob)
	d.Follow(t, "#pause")
	d.WaitForText(t, "#done", "paused")
	d.a.WaitForNoPods(t, d.train)
	d.Follow(t, "#resume")
	d.a.WaitForRunningPods(t, d.train, 1)
	d.WaitForText(t, "#timeline", "Stopping on east", "Logs of run 1.2")
}

func (d *dashboards) providerStops(t *testing.T) {
	d.Open(t, d.provider+"jobs?workspace="+d.a.Workspace.Path)
	d.Follow(t, rowOf(d.train)+" a")
	d.Press(t, "#ask-stop")
	d.Type(t, markup)
	d.Follow(t, `button[value="stop"]`)
	d.WaitForText(t, "#done", "stopped for good")
	d.a.WaitForCondition(t, d.train, "Failed")

	d.Open(t, d.teamA+"jobs?state=Failed")
	d.WaitForText(t, rowOf(d.train), markup)
	d.checkPage(t)
	d.Follow(t, rowOf(d.train)+" a")
	d.WaitForText(t, "#why", markup)
	d.checkPage(t)
	d.Press(t, "#ask-delete")
	d.Follow(t, `button[value="delete"]`)
	d.a.WaitUntilGone(t, d.train)

	t.Log("The history still has it")
	d.Open(t, d.teamA+"jobs?show=past")
	d.Follow(t, rowOf(d.train)+" a")
	d.WaitForText(t, "#timeline", "StoppedByProvider", "Deleted")
}

func (d *dashboards) explainsTrouble(t *testing.T) {
	elsewhere := d.a.NewNamespace(t)
	elsewhere.Plugin(t, "allow", "--user=guest", "--read-only")
	guest := d.a.User(t, "guest")
	harness.Eventually(t, "the guest to be let in", func() error { return guest.In(elsewhere.Namespace).TryKubectl(t, "", "get", "jobs").Err })
	address := guest.Dashboard(t)
	d.Open(t, address)
	d.WaitForText(t, ".problem", "You lack a right", "kubectl kcp workload allow", `cannot list resource "jobs"`)
	d.Open(t, address+"jobs?namespace="+elsewhere.Namespace)
	d.WaitForText(t, "main", "No job matches")

	harness.Must(t, d.compute.Hub.Stop())
	d.Open(t, d.provider)
	d.WaitForText(t, ".problem", "The hub is not answering", "kubectl kcp workload doctor")
}

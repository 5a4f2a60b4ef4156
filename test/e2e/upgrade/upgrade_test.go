package upgrade

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// It follows docs/upgrades.md, and stays a while in each mix of releases.
func TestUpgrade(t *testing.T) {
	released, current := prepare(t)
	in := newInstallation(t, "one", "two")

	t.Log("The hub's rights")
	current.install(t, plugin)
	in.init(t)
	in.requireUndisturbed(t, "after init")
	in.requirePluginWorks(t)

	t.Log("The hub")
	current.install(t, hub)
	in.restartHub(t)
	in.requireUndisturbed(t, "after the hub's upgrade")
	in.requireShardsRecorded(t)
	in.requireShardReady(t)
	in.requireExecRefused(t, "ask the provider to upgrade it")

	t.Log("The released plugin and syncer, with the new hub")
	released.install(t, plugin)
	in.requirePluginWorks(t)
	in.requireTeamCanJoin(t)
	// A restart makes the syncer use the credential that sync has just written.
	old := in.sync(t, "two")
	harness.Must(t, old.Stop())
	harness.Must(t, old.Start(t.Context()))
	in.requireUndisturbed(t, "after the released sync")

	t.Log("The syncers")
	current.install(t, plugin, syncer)
	for _, l := range in.lanes {
		in.sync(t, l.target)
		in.requireUndisturbed(t, "after the upgrade of the syncer of "+l.target)
	}
	in.requirePluginWorks(t)
	in.requireExecRefused(t, "sync one --allow-exec")

	for _, j := range in.running {
		j.finish(t)
	}
	// The release has promised that no log is stored.
	harness.RequireMentions(t, in.lanes[0].TryPlugin(t, "logs", "job/running", "--run=2").Stderr, "the hub keeps no logs", "--keep-logs")
	in.requireWaitingJobsRunInOrder(t)
	requireRuns(t, in.compute.Hub.Process, released, current)
	requireRuns(t, in.compute.Syncers["one"].Process, released, current)
	requireRuns(t, in.compute.Syncers["two"].Process, released, released, current)
}

// A script that only changes the hub's image leaves it with the rights of the release.
func TestHubUpgradedBeforeItsRights(t *testing.T) {
	released, current := prepare(t)
	in := newInstallation(t, "one")

	current.install(t, hub)
	in.restartHub(t)
	in.requireUndisturbed(t, "after the hub's upgrade")
	in.requireShardsRecorded(t)
	in.requirePluginWorks(t)

	current.install(t, plugin)
	harness.RequireMentions(t, waitForDoctor(t, in.compute.Session), "to give it the rights of this release")

	// Deleted, where the other test finishes them, as the hub then needs proof from the shard.
	for _, j := range in.running {
		j.lane.Delete(t, j.object)
		j.lane.WaitForNoPods(t, j.object)
	}
	in.requireWaitingJobsRunInOrder(t)

	in.init(t)
	in.requireShardReady(t)
	requireRuns(t, in.compute.Hub.Process, released, current)
}

// init leaves the hub with the kubeconfig that the release wrote.
func (in *installation) init(t *testing.T) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "hub.kubeconfig")
	in.compute.Plugin(t, "init", "--output-file", file)
	written, err := sandbox.LoadAccess(file)
	harness.Must(t, err)
	if written.Config.BearerToken != in.compute.Hub.Access.Config.BearerToken {
		t.Error("init wrote another token than the release's")
	}
}

// restartHub starts the installed hub, with the flags and the kubeconfig of the last.
func (in *installation) restartHub(t *testing.T) {
	t.Helper()
	harness.Must(t, in.compute.Hub.Stop())
	harness.Must(t, in.compute.Hub.Start(t.Context()))
}

// requirePluginWorks runs the commands that only read.
func (in *installation) requirePluginWorks(t *testing.T) {
	t.Helper()
	team := in.lanes[0]
	var list struct {
		Items []struct {
			Name     string
			Position int
		}
	}
	harness.Must(t, json.Unmarshal([]byte(team.Plugin(t, "list", "--all-namespaces", "--output=json")), &list))
	positions := map[string]int{}
	for _, item := range list.Items {
		positions[item.Name] = item.Position
	}
	for i, j := range in.waiting {
		if got := positions[j.object.GetName()]; got != i+1 {
			t.Errorf("list puts %s at position %d, want %d", j.argument(), got, i+1)
		}
	}

	second := in.waiting[1]
	harness.RequireMentions(t, second.lane.Plugin(t, "explain", second.argument()), "State: Waiting", "Position: 2", "InsufficientQuota")
	firstLine, _, _ := strings.Cut(sandbox.DefaultLog, "\n")
	for _, j := range in.running {
		if logs := j.lane.Plugin(t, "logs", j.argument()); strings.Count(logs, firstLine) != j.pods {
			t.Errorf("want the logs of %d pods of %s, got:\n%s", j.pods, j.argument(), logs)
		}
	}
	for _, l := range in.lanes {
		harness.RequireMentions(t, in.compute.Plugin(t, "status"), l.target)
	}
	waitForDoctor(t, team.Session)
	waitForDoctor(t, in.compute.Session)
}

// requireExecRefused waits, since kcp takes a moment to serve ExecRequests and to call their webhook.
func (in *installation) requireExecRefused(t *testing.T, remedy string) {
	t.Helper()
	harness.Eventually(t, "exec to be refused with its remedy", func() error {
		if result := in.lanes[0].TryPlugin(t, "exec", "job/running", "--", "true"); result.Err == nil || !strings.Contains(result.Stderr, remedy) {
			return errors.New(result.Stderr)
		}
		return nil
	})
}

// waitForDoctor waits until no link is broken. A new hub publishes its schemas soon after
// it starts, and kcp reports every binding as not ready until it has established them.
func waitForDoctor(t *testing.T, as harness.Session) string {
	t.Helper()
	var result harness.Result
	harness.Eventually(t, "doctor to find no broken link", func() error {
		result = as.TryPlugin(t, "doctor")
		return result.Err
	}, func() string { return result.Stdout })
	return result.Stdout
}

// requireTeamCanJoin runs share, grant and bind for a new workspace, and a job there.
func (in *installation) requireTeamCanJoin(t *testing.T) {
	t.Helper()
	newcomer := lane{in.compute.NewTenant(t, quota), in.lanes[0].target}
	first := newcomer.submitJob(t, "first")
	first.waitUntilRunning(t)
	first.finish(t)
}

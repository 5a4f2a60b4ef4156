// Package node tests the image, the chart and the syncer's manifest on a node that runs containers.
// make test-node runs it. See docs/development.md.
package node

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// installation is one kcp and one real node. The steps share it, in order, as a user's would.
type installation struct {
	kcp  *sandbox.KCP
	east *sandbox.RealCluster
	// home is the user's working directory, with the kubeconfigs that the docs name.
	home string
}

func TestOnARealNode(t *testing.T) {
	if err := harness.Sandbox().CheckRealNode(); err != nil {
		stop := t.Skip
		if os.Getenv("CI") == "true" {
			stop = t.Fatal
		}
		stop(err)
	}
	before := readHost(t)
	in := start(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"install.md", in.followInstall},
		{"getting-started.md", in.followGettingStarted},
		{"the demo", in.playDemo},
		{"a Job prints a ConfigMap and a Secret", in.printDependencies},
		{"the view says why pods wait and fail", in.tellWhyPodsWaitAndFail},
		{"a container ends before the other", in.countAPartlyDonePodAsReady},
		{"tools reach a job's pods", in.reachPods},
		{"a JobSet outlasts the pods of the hub and the syncer", in.replacePodsUnderAJobSet},
		{"the host is unchanged", before.check},
		{"nothing outlives the node", in.killNode},
	} {
		if !t.Run(step.name, step.run) {
			in.describe(t)
			return
		}
	}
}

func start(t *testing.T) *installation {
	s, in := harness.Sandbox(), &installation{home: t.TempDir()}
	harness.Program(t, "sandbox")
	harness.Program(t, "kubectl-kcp-workload")
	var group errgroup.Group
	group.Go(func() (err error) { in.kcp, err = s.StartKCP(t.Context()); return err })
	group.Go(func() (err error) { in.east, err = s.StartRealCluster(t.Context()); return err })
	harness.Must(t, group.Wait())
	return in
}

// describe prints what a user would look at after a failure.
func (in *installation) describe(t *testing.T) {
	east := harness.As(in.east.Admin)
	t.Log(east.TryKubectl(t, "", "get", "pods,events", "--all-namespaces").Stdout)
	for _, component := range []string{hubComponent, syncerComponent} {
		for _, pod := range in.pods(t, component) {
			t.Logf("The log of %s ends:\n%s", pod.Name, east.In(pod.Namespace).TryKubectl(t, "", "logs", pod.Name, "--tail=20").Stdout)
		}
	}
}

// playDemo also brings up the rest of the fleet, whose team-a the later steps use. Its hub reaches
// kcp without the proxy, so they test that route and the chart's shards.urls.
func (in *installation) playDemo(t *testing.T) {
	s := harness.Sandbox()
	output, err := sandbox.Output(exec.CommandContext(t.Context(), s.Bin("sandbox"), "demo", "--node=real", "--dir", s.Dir))
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	requireAll(t, output, "\nHello from greet-", "got a line from ring-peers-0-0", "got a line from ring-peers-0-1", "got a line from ring-peers-0-2")

	_, err = sandbox.Output(exec.CommandContext(t.Context(), s.Bin("sandbox"), "up", "--dir", s.Dir))
	if err == nil || !strings.Contains(err.Error(), "Add NODE=real") {
		t.Errorf("an up with simulated nodes on top of the real one: got %v", err)
	}
}

func teamA(t *testing.T) harness.Session {
	t.Helper()
	access, err := sandbox.LoadAccess(harness.Sandbox().Kubeconfig("team-a"))
	harness.Must(t, err)
	return harness.As(access)
}

func requireAll(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Fatalf("no %q in:\n%s", want, output)
		}
	}
}

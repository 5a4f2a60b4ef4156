package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// runSandbox runs the sandbox program on the tests' own sandbox.
func runSandbox(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Program(t, "sandbox"), append(args, "--dir", harness.Sandbox().Dir)...)
	output, err := sandbox.Output(cmd)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func processIDs(names ...string) string {
	var ids []string
	for _, name := range names {
		ids = append(ids, fmt.Sprint(name, "=", harness.Sandbox().Process(name).PID()))
	}
	return strings.Join(ids, " ")
}

// The demo begins with an up, here of a sandbox that is already running. It is not parallel, as it
// fills a cluster.
func TestDemo(t *testing.T) {
	harness.Teams(t)
	parts := []string{"kcp", "hub", "syncer-east", "syncer-west", "east-apiserver", "west-jobset"}
	before := processIDs(parts...)

	output := runSandbox(t, "demo")

	for _, want := range []string{
		"job.batch/prepare condition met", "jobset.jobset.x-k8s.io/train condition met", "train-workers-0-3", "Try next", "make down",
	} {
		if !strings.Contains(output, want) {
			t.Errorf("the demo does not show %q:\n%s", want, output)
		}
	}
	if !regexp.MustCompile(`jobset-train-\w+ +False +.*cpu`).MatchString(output) {
		t.Errorf("the demo does not show the JobSet waiting for CPU quota:\n%s", output)
	}
	if after := processIDs(parts...); after != before {
		t.Errorf("a second up restarted something: %s became %s", before, after)
	}
}

func TestSandboxInterface(t *testing.T) {
	t.Parallel()
	compute, s := harness.Fleet(t), harness.Sandbox()
	load := func(t *testing.T, name string) harness.Session {
		access, err := sandbox.LoadAccess(s.Kubeconfig(name))
		harness.Must(t, err)
		return harness.As(access)
	}

	t.Run("env puts kubectl and the plugin on PATH", func(t *testing.T) {
		script := `. "$1" && command -v sandbox hub syncer && kubectl kcp workload --help`
		cmd := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", s.EnvFile())
		cmd.Dir = t.TempDir()
		_, err := sandbox.Output(cmd)
		harness.Must(t, err)
	})

	t.Run("nodes and queues have the documented sizes", func(t *testing.T) {
		const sizes = `jsonpath={range .items[*]}{.status.allocatable.cpu} {.status.allocatable.memory} {.status.allocatable.nvidia\.com/gpu};{end}`
		for name, node := range map[string]string{"east": "16 64Gi ;", "west": "16 64Gi 8;"} {
			if got := load(t, name).Kubectl(t, "get", "nodes", "-o", sizes); got != strings.Repeat(node, 4) {
				t.Errorf("%s has the nodes %q, want four of %q", name, got, node)
			}
			if region := compute.Target(t, name).Labels["region"]; region != name {
				t.Errorf("%s has the label region=%s", name, region)
			}
		}
		for _, team := range []string{"team-a", "team-b"} {
			queue := load(t, team).Kubectl(t, "get", "localqueue", "default", "-o", "jsonpath={.spec.clusterQueue}")
			quota := load(t, "compute").Kubectl(t, "get", "clusterqueue", queue, "-o", "jsonpath={.spec.cohortName} {..nominalQuota}")
			if queue != team || quota != "teams 32 128Gi 16" {
				t.Errorf("%s uses the ClusterQueue %s, which has %q", team, queue, quota)
			}
		}
	})

	t.Run("nobody but the provider is an admin", func(t *testing.T) {
		writeIn := func(access sandbox.Access, workspace string) error {
			config := *access.Config
			host, _, _ := strings.Cut(config.Host, "/clusters/")
			if workspace != "" {
				config.Host = host + "/clusters/" + workspace
			}
			c, err := client.New(&config, client.Options{Mapper: compute.Client.RESTMapper()})
			harness.Must(t, err)
			return c.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe"}}, client.DryRunAll)
		}
		team, syncer := load(t, "team-a").Access, compute.Syncers["east"]
		harness.Must(t, writeIn(team, "root:team-a"))
		for who, err := range map[string]error{
			"team-a in team-b":      writeIn(team, "root:team-b"),
			"team-a in compute":     writeIn(team, "root:compute"),
			"team-a in root":        writeIn(team, "root"),
			"the hub in compute":    writeIn(compute.Hub.Access, ""),
			"the syncer in compute": writeIn(syncer.OnKCP, ""),
			"the syncer on east":    syncer.OnCluster.Client.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, client.DryRunAll),
		} {
			if !apierrors.IsForbidden(err) {
				t.Errorf("%s got %v, want Forbidden", who, err)
			}
		}
	})

	t.Run("everything listens on loopback only", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("It reads /proc.")
		}
		processes, err := s.Processes()
		harness.Must(t, err)
		listeners, found := listeningSockets(t), 0
		for _, p := range processes {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
			for _, descriptor := range descriptors {
				socket, _ := os.Readlink(descriptor)
				address, listens := listeners[socket]
				if !listens {
					continue
				}
				if found++; !strings.HasPrefix(address, "0100007F:") {
					t.Errorf("%s listens on %s", p.Name(), address)
				}
			}
		}
		if found < 20 {
			t.Errorf("found only %d listening sockets", found)
		}
	})
}

// listeningSockets maps the link of each listening TCP socket to its address, in the kernel's hex form.
func listeningSockets(t *testing.T) map[string]string {
	const address, state, inode, listening = 1, 3, 9, "0A"
	sockets := map[string]string{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, err := os.ReadFile(table)
		if err != nil && !os.IsNotExist(err) {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening {
				sockets["socket:["+fields[inode]+"]"] = fields[address]
			}
		}
	}
	return sockets
}

// It is not parallel, as it breaks what the other tests share.
func TestSandboxControls(t *testing.T) {
	compute, s := harness.Fleet(t), harness.Sandbox()
	tenant := compute.NewTenant(t, "cpu=1")
	job := harness.Job("survivor", harness.TargetSelector("region=east"), harness.UntilFinished)
	tenant.Create(t, job)
	pod := tenant.WaitForRunningPods(t, job, 1)[0]

	control := func(verb, name string, want sandbox.State) {
		t.Helper()
		runSandbox(t, verb, name)
		if state := s.Process(name).State(); state != want {
			t.Fatalf("after %s, %s is %s, want %s", verb, name, state, want)
		}
	}
	reachKCP := func(target string, patience time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return compute.Syncers[target].OnKCP.Client.Get(ctx, client.ObjectKey{Name: target}, &workload.SyncTarget{})
	}
	t.Cleanup(func() {
		ctx := context.Background()
		harness.Must(t, compute.Syncers["east"].Link.Heal(ctx))
		for _, name := range []string{"kcp", "hub", "syncer-east"} {
			harness.Must(t, s.Process(name).Start(ctx))
		}
	})

	harness.Must(t, reachKCP("east", harness.Timeout))
	for _, cut := range [][]string{{"cut", "east"}, {"cut", "east", "--close"}} {
		runSandbox(t, cut...)
		if reachKCP("east", time.Second) == nil {
			t.Errorf("after %v, east's syncer still reaches kcp", cut)
		}
		harness.Must(t, reachKCP("west", harness.Timeout))
		runSandbox(t, "heal", "east")
		harness.Eventually(t, "east's syncer to reach kcp", func() error { return reachKCP("east", harness.Timeout) })
	}

	control("pause", "hub", sandbox.Paused)
	control("resume", "hub", sandbox.Running)
	control("stop", "hub", sandbox.Stopped)
	control("stop", "syncer-east", sandbox.Stopped)
	control("kill", "kcp", sandbox.Stopped)
	if pods := tenant.RunningPods(t, job); len(pods) != 1 || pods[0].UID != pod.UID {
		t.Errorf("without kcp, the hub and the syncer the job has %d running pods, want the one that it had", len(pods))
	}
	tenant.Finish(t, job)

	// The old kubeconfigs still work and the job is still there, so ports and data were kept.
	for _, name := range []string{"kcp", "hub", "syncer-east"} {
		control("start", name, sandbox.Running)
	}
	tenant.WaitForCondition(t, job, "Complete")
	for _, syncer := range compute.Syncers {
		harness.Must(t, syncer.WaitUsable(t.Context()))
	}
}

package e2e

import (
	"io"
	"net"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// balance passes connections to the replicas in turn, and skips one that is down, as a Service does.
func balance(listener net.Listener, replicas ...sandbox.Address) {
	for turn := 0; ; {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		var server net.Conn
		for try := 0; server == nil && try < len(replicas); try, turn = try+1, turn+1 {
			server, _ = net.Dial("tcp", replicas[turn%len(replicas)].String())
		}
		if server == nil {
			_ = client.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
			go func() {
				_, _ = io.Copy(ends[0], ends[1])
				_ = ends[0].Close()
			}()
		}
	}
}

func TestLogsThroughFailover(t *testing.T) {
	t.Parallel()
	service, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, service.Close()) })
	flags := []string{"--logs-url=https://" + service.Addr().String(), "--logs-max-streams=2"}
	compute := harness.NewCompute(t, flags...)
	second, err := compute.Workspace.StartHub(t.Context(), sandbox.HubOptions{ProcessName: "hub-" + harness.UniqueName(t), Flags: flags})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, second.Kill()) })
	harness.ShowLogOnFailure(t, second.Process)
	// The standby comes first, and so gets the first connection of each user and syncer.
	go balance(service, second.Logs, compute.Hub.Logs)

	published := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.LogsConfigMap}}
	compute.Get(t, published)
	requireOutput(t, "https://"+service.Addr().String(), published.Data[protocol.LogsURLKey])

	syncer := compute.Join(t, harness.East(t))
	tenant := compute.Self(t)
	job, waiting := harness.Job("long", harness.UntilFinished), harness.Job("waiting", harness.TargetSelector("region=moon"))
	tenant.Create(t, job, waiting)
	pod := tenant.WaitForRunningPods(t, job, 1)[0]
	log := scriptLog(t, pod, "skipped\nfirst\n")
	live := followLogs(t, tenant.Session, "job/long", "--tail=1")
	live.WaitFor(t, "first\n")
	// Both of these share the other stream.
	proxy := tenant.Proxy(t)
	plain, stamped := proxy.Begin(t, "logs", "-f", "job/long", "--tail=1"), proxy.Begin(t, "logs", "-f", pod.Name, "--timestamps")
	plain.WaitFor(t, "first\n")
	stamped.WaitFor(t, "Z first\n")

	requireFailure(t, tenant.Session, "logs job/long", "2 streams of logs open", "--logs-max-streams")
	harness.RequireMentions(t, tenant.Plugin(t, "pods", "job/long"), pod.Name)

	unused, pass := requestLogs(t, tenant.Session, "long")
	harness.Must(t, compute.Hub.Stop())
	harness.Must(t, log.Append("between\nleaders\n"))
	live.WaitFor(t, "leaders\n")
	requireRefusedPass(t, pass, relay.Logs, http.StatusUnauthorized)
	tenant.WaitUntilGone(t, unused)

	harness.Must(t, syncer.Stop())
	harness.Must(t, log.Append("between\nsyncers\n"))
	harness.Must(t, syncer.Start(t.Context()))
	live.WaitFor(t, "syncers\n")
	plain.WaitFor(t, "syncers\n")
	pod.Finish(t)
	const whole = "first\nbetween\nleaders\nbetween\nsyncers\n"
	requireOutput(t, whole, live.WaitForEnd(t))
	throughProxy, _ := plain.Output()
	requireOutput(t, whole, throughProxy)

	tenant.WaitForCondition(t, job, "Complete")
	harness.Must(t, second.Stop())
	list := tenant.TryPlugin(t, "list")
	harness.RequireMentions(t, cellsOf(list.Stdout), "job/long Complete <none> <none> east 1/1 <none> <none>\n", "job/waiting Waiting <none> <unknown> <none> 0/1 NoClusterFits <unknown>\n")
	explained := tenant.TryPlugin(t, "explain", "job/waiting")
	harness.RequireMentions(t, explained.Stdout, "east does not match the target-selector")
	for _, result := range []harness.Result{list, explained} {
		harness.RequireMentions(t, result.Stderr, "Warning:", "waiting for the hub to answer")
		harness.Must(t, result.Err)
	}
}

// Package ray runs a RayJob on real Ray, on a node that runs containers. make test-ray runs it.
package ray

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestRayJobOnRealRay(t *testing.T) {
	s := harness.Sandbox()
	harness.Program(t, "kubectl-kcp-workload")
	for _, args := range [][]string{{"up", "--node=real"}, {"install", sandbox.KubeRay.Name}} {
		_, err := sandbox.Output(exec.CommandContext(t.Context(), harness.Program(t, "sandbox"), append(args, "--dir", s.Dir)...))
		harness.Must(t, err)
	}
	team, east := session(t, "team-a"), session(t, "east")
	defer func() {
		if t.Failed() {
			t.Log(east.Kubectl(t, "get", "pods,events", "--all-namespaces"), team.TryPlugin(t, "logs", "rayjob/squares"))
		}
	}()

	team.Kubectl(t, "apply", "--filename", s.Sample("rayjob.yaml"))
	job := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "ray.io/v1", "kind": "RayJob"}}
	job.SetName("squares")
	// Each step has a wait of its own, as the node has a large image to unpack.
	for _, status := range []string{"Initializing", "Running", "Complete"} {
		team.WaitFor(t, job, "be "+status, func() bool {
			shown, _, _ := unstructured.NestedString(job.Object, "status", "jobDeploymentStatus")
			return shown == status
		})
	}
	harness.RequireMentions(t, team.Plugin(t, "explain", "rayjob/squares"), "State: "+protocol.JobComplete)

	// Only a worker can have run the task.
	want := regexp.MustCompile(`The sum is 328350, says squares-\w+-worker-worker-\w+`)
	if logs := team.Plugin(t, "logs", "rayjob/squares", "--role=submitter"); !want.MatchString(logs) {
		t.Errorf("want %s in:\n%s", want, logs)
	}
	east.Kubectl(t, "wait", "pods", "--all-namespaces", "--selector=ray.io/is-ray-node", "--for=delete", "--timeout=2m")
}

func session(t *testing.T, name string) harness.Session {
	t.Helper()
	access, err := sandbox.LoadAccess(harness.Sandbox().Kubeconfig(name))
	harness.Must(t, err)
	return harness.As(access)
}

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func followLogs(t *testing.T, session harness.Session, args ...string) *harness.Running {
	t.Helper()
	return session.BeginPlugin(t, append([]string{"logs", "-f"}, args...)...)
}

func scriptLog(t *testing.T, pod harness.Pod, text string) sandbox.Log {
	t.Helper()
	log, err := pod.Cluster.ScriptLog(t.Context(), &pod.Pod, text)
	harness.Must(t, err)
	return log
}

func prefixed(pod, container, text string) (lines string) {
	for line := range strings.Lines(text) {
		lines += fmt.Sprintf("[pod/%s/%s] %s", pod, container, line)
	}
	return lines
}

func requireOutput(t *testing.T, want, got string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}

// requireInterleaved compares prefixed lines, whose order counts only within each container.
func requireInterleaved(t *testing.T, want, got string) {
	t.Helper()
	bySource := func(text string) string {
		return strings.Join(slices.SortedStableFunc(strings.Lines(text), func(a, b string) int {
			return strings.Compare(strings.Fields(a)[0], strings.Fields(b)[0])
		}), "")
	}
	requireOutput(t, bySource(want), bySource(got))
}

// requireFailure runs the plugin, and wants nothing on standard output and an error with the texts.
func requireFailure(t *testing.T, session harness.Session, command string, texts ...string) {
	t.Helper()
	result := session.TryPlugin(t, strings.Fields(command)...)
	if result.Err == nil || result.Stdout != "" {
		t.Errorf("%s ended with %v, and printed:\n%s", command, result.Err, result.Stdout)
	}
	harness.RequireMentions(t, result.Stderr, texts...)
}

// cellsOf returns a table with single spaces between its cells, and without the column AGE.
func cellsOf(table string) (cells string) {
	age := -1
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if age = max(age, slices.Index(fields, "AGE")); age >= 0 {
			fields = slices.Delete(fields, age, age+1)
		}
		cells += strings.Join(fields, " ") + "\n"
	}
	return cells
}

func requestSpec(job, token string) workload.RequestSpec {
	return workload.RequestSpec{Job: &workload.JobReference{Kind: "Job", Name: job}, TokenHash: relay.HashToken(token)}
}

// requestLogs does what the plugin does before it connects to the hub.
func requestLogs(t *testing.T, session harness.Session, job string) (*workload.LogRequest, relay.Pass) {
	t.Helper()
	token := relay.NewToken()
	request := &workload.LogRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}, Spec: requestSpec(job, token)}
	session.Create(t, request)
	session.WaitFor(t, request, "be answered", func() bool { return request.Status.URL != "" })
	return request, relay.Pass{URL: request.Status.URL, CABundle: request.Status.CABundle, Token: token}
}

func requireRefusedPass(t *testing.T, pass relay.Pass, subject relay.Subject, status int) {
	t.Helper()
	stream, err := pass.Open(t.Context(), subject)
	if err == nil {
		stream.Close()
	}
	if refusal, refused := errors.AsType[*relay.Refusal](err); !refused || refusal.Status != status {
		t.Errorf("the hub answered with %v, want %s", err, http.StatusText(status))
	}
}

// readPass returns the log that a pass opens.
func readPass(t *testing.T, pass relay.Pass) (text string) {
	t.Helper()
	stream, err := pass.Open(t.Context(), relay.Logs)
	harness.Must(t, err)
	defer stream.Close()
	harness.Must(t, errors.Join(stream.Send(relay.Query{}), stream.Flush()))
	for {
		var frame relay.Frame
		if harness.Must(t, stream.Receive(&frame)); frame.End != nil {
			return text + frame.End.Error
		} else if frame.Line != nil {
			text += string(frame.Line.Text)
		}
	}
}

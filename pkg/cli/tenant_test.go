package cli

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

func TestTenantCommandsRefuseBadInputBeforeAnyRequest(t *testing.T) {
	for command, want := range map[string]string{
		"logs":                                  "missing job/NAME",
		"logs train":                            "has no type",
		"logs pod/train":                        "not a type of job",
		"explain job/../secrets":                "cannot name a Job",
		"pods jobset/":                          "cannot name a JobSet",
		"pods job/a --index=-2":                 "count from 0",
		"pods job/a -o xml":                     "choose from json, yaml, wide",
		"logs job/a --tail=-2":                  "--tail",
		"logs job/a --since=-1s":                "--since must be positive",
		"logs job/a --since-time=yesterday":     "is not a time",
		"logs job/a --since=1s --since-time=x":  "not both",
		"logs job/a -c main --all-containers":   "not both",
		"list -l a=(":                           "not a label selector",
		"list -w --all-workspaces":              "--watch is for the jobs of this workspace",
		"logs job/a -l a=b":                     "not both",
		"logs -l a=(":                           "not a label selector",
		"logs job/a --run=0":                    "counts a job's runs from 1",
		"exec job/a id":                         "then --, and then the command",
		"exec -- id":                            "missing job/NAME",
		"exec pod/a --index=1 -- id":            "names one pod already",
		"exec A_ -- id":                         "cannot name a pod",
		"cp a b":                                "exactly one of the two",
		"cp job/a: b":                           "a path is empty",
		"port-forward job/a":                    "missing a port",
		"proxy":                                 "--kubeconfig-out is required",
		"proxy --kubeconfig-out=- --port=70000": "--port",
		"pause":                                 "or --selector",
		"resume job/a train":                    "has no type",
		"allow":                                 "by --user or --group",
		"allow --user=a --read-only --remove":   "not both",
		"list job/a":                            "unexpected argument",
	} {
		if out, err := run(t, "", strings.Fields(command)...); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %v and output %q, want only an error with %q", command, err, out, want)
		}
	}
}

func FuzzParseJobName(f *testing.F) {
	for text, want := range map[string]string{
		"job/a": "job/a", "Jobs/a.b": "job/a.b", "job.batch/a": "job/a", "jobs.v1.batch/a": "job/a",
		"jobset/a": "jobset/a", "jobsets.jobset.x-k8s.io/a": "jobset/a", "job.example.com/a": "job.example.com/a", "RayJob/a": "rayjob/a", "deploy/a": "", "/a": "",
		"job/a/b": "",
	} {
		f.Add(text)
		if name, err := parseJobName(text); (err != nil) != (want == "") || err == nil && name.String() != want {
			f.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := parseJobName(text); err == nil {
			if again, err := parseJobName(name.String()); err != nil || again.String() != name.String() || shellWord(name.String()) != name.String() {
				t.Errorf("%q gave %s, and that %v", text, name, err)
			}
		}
	})
}

func TestJobState(t *testing.T) {
	const (
		placed    = `metadata: {annotations: {workload.kcp.io/target: east}}, `
		queued    = `metadata: {annotations: {workload.kcp.io/queued: "true"}}, `
		suspend   = `spec: {suspend: true}, `
		suspended = `status: {conditions: [{type: Suspended, status: "True", reason: R}]}`
	)
	for fields, want := range map[string]string{
		suspend:                      "Pending  0/1",
		queued + suspend + suspended: "Waiting R 0/1",
		suspended:                    "Waiting R 0/1",
		suspend + suspended:          "Suspended R 0/1",
		placed + suspended:           "Starting R 0/1",
		placed + suspend + suspended: "Stopping R 0/1",
		placed:                       "Starting  0/1",
		placed + `status: {active: 1, conditions: [{type: Starting, status: "True", reason: ErrImagePull}]}`: "Starting ErrImagePull 0/1",
		`metadata: {deletionTimestamp: "2030-01-01T00:00:00Z"}, status: {active: 1}`:                         "Stopping  0/1",
		placed + `spec: {completions: 5}, status: {succeeded: 2}`:                                            "Running  2/5",
		placed + `status: {succeeded: 1, conditions: [{type: Complete, status: "True"}]}`:                    "Complete  1/1",
		placed + `status: {conditions: [{type: Failed, status: "True", reason: InvalidJob}]}`:                "Failed InvalidJob 0/1",
		`spec: [], status: {succeeded: many, conditions: 3}`:                                                 "Pending  0/1",
	} {
		job := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{apiVersion: batch/v1, kind: Job, "+fields+"}"), job); err != nil {
			t.Fatal(err)
		}
		if s := summarizeJob(builtInTypes()[0], job); s.State+" "+s.Reason+" "+s.progress() != want {
			t.Errorf("%s: got %+v, want %s", fields, s, want)
		}
	}
}

func TestAJobThatWaitsAgainSaysWhatStoppedIt(t *testing.T) {
	for _, c := range []struct{ state, lastStop, want string }{
		{protocol.JobWaiting, "", "Quota It needs more."},
		{protocol.JobWaiting, "Preempted: For another: a large one.", "Preempted,Quota For another: a large one. It needs more."},
		{protocol.JobWaiting, "Late: It needs", "Late,Quota It needs more."},
		{protocol.JobWaiting, "Quota: Stopped.", "Quota It needs more."},
		{protocol.JobStarting, "Preempted: For another.", "Quota It needs more."},
	} {
		job := jobSummary{State: c.state, LastStop: c.lastStop, Explanation: workload.Explanation{Reason: "Quota", Message: "It needs more."}}
		if reason, message := job.why(); reason+" "+message != c.want {
			t.Errorf("%s after %q: got %q and %q", c.state, c.lastStop, reason, message)
		}
	}
}

func TestLogPrinter(t *testing.T) {
	for name, tc := range map[string]struct {
		printer *logPrinter
		// Each line starts with the name of its pod.
		lines []string
		want  string
	}{
		"pieces of a line": {&logPrinter{prefix: true}, []string{"aone ", "aline\n"}, "[pod/a/c] one line\n"},
		"an open line":     {&logPrinter{prefix: true}, []string{"aone", "btwo\n"}, "[pod/a/c] one\n[pod/b/c] two\n"},
		"timestamps":       {&logPrinter{timestamps: true}, []string{"aone\n"}, "1970-01-01T00:00:01.000000000Z one\n"},
		"a pipe":           {&logPrinter{}, []string{"a\x1b]0;title\a\xff\n"}, "\x1b]0;title\a\xff\n"},
		"a terminal": {&logPrinter{escape: true}, []string{"a\x1b[1;31mré\x1b[0m\t9%\r\x1b]0;title\a\u009b2J\n"},
			"\x1b[1;31mré\x1b[0m\t9%\r" + `\x1b]0;title\x07\x9b2J` + "\n"},
	} {
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		tc.printer.terminal = terminal{IOStreams: streams}
		for _, line := range tc.lines {
			if err := tc.printer.print(&relay.Line{Pod: line[:1], Container: "c", Time: time.Unix(1, 0).UTC(), Text: []byte(line[1:])}); err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != tc.want {
			t.Errorf("%s: got %q, want %q", name, out, tc.want)
		}
	}
}

func TestCellsStayInTheirPlace(t *testing.T) {
	var out strings.Builder
	if err := printRows(&out, [][]string{{"a\tb\nc\x1b", ""}}); err != nil || out.String() != "a b c^[   <none>\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

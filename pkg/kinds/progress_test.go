package kinds

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestProgress(t *testing.T) {
	const (
		job = "spec: {parallelism: 3, completions: 5}"
		set = "replicated: {replicas: 2}\nspec: {parallelism: 2, completions: 2}\n"
	)
	main := func(pods int32) map[string]int32 { return map[string]int32{"main": pods} }
	first := func(pods int32) map[string]int32 { return map[string]int32{"first": pods} }
	for name, tt := range map[string]struct {
		kind, edits, status string
		want                Progress
	}{
		"new":                  {"Job", job, "{}", Progress{NeededPods: main(3)}},
		"starting":             {"Job", job, "{active: 3, ready: 2}", Progress{NeededPods: main(3)}},
		"ready":                {"Job", job, "{active: 3, ready: 3, succeeded: 2}", Progress{NeededPods: main(3), PodsReady: true}},
		"no count of ready":    {"Job", job, "{active: 3}", Progress{NeededPods: main(3), PodsReady: true}},
		"last completion":      {"Job", job, "{active: 1, ready: 0, succeeded: 4}", Progress{NeededPods: main(1), PodsReady: true}},
		"failed indexes":       {"Job", job, `{active: 1, ready: 1, succeeded: 1, failedIndexes: "0,2-3"}`, Progress{NeededPods: main(1), PodsReady: true}},
		"scaled below success": {"Job", job, "{succeeded: 6}", Progress{NeededPods: main(0), PodsReady: true}},
		"work queue draining":  {"Job", "spec: {parallelism: 3}", "{ready: 2, succeeded: 1}", Progress{NeededPods: main(2), PodsReady: true}},
		"success not yet counted": {"Job", job, "{ready: 2, uncountedTerminatedPods: {succeeded: [uid]}}",
			Progress{NeededPods: main(3), PodsReady: true, Deciding: true}},
		"about to fail": {"Job", job, `{conditions: [{type: FailureTarget, status: "True"}]}`, Progress{NeededPods: main(3), Deciding: true}},
		"failed": {"Job", job, `{conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", message: why}]}`,
			Progress{NeededPods: main(3), Outcome: workload.OutcomeFailed, Message: "why"}},
		"complete": {"Job", job, `{succeeded: 5, conditions: [{type: Failed, status: "False"}, {type: Complete, status: "True"}]}`,
			Progress{NeededPods: main(0), PodsReady: true, Outcome: workload.OutcomeSucceeded}},

		"new set":      {"JobSet", set, "{}", Progress{NeededPods: first(4)}},
		"set starting": {"JobSet", set, "{replicatedJobsStatus: [{name: first, active: 2, ready: 1}]}", Progress{NeededPods: first(4)}},
		"a child succeeded": {"JobSet", set, "{replicatedJobsStatus: [{name: first, ready: 1, succeeded: 1}]}",
			Progress{NeededPods: first(2), PodsReady: true}},
		"a child succeeded and may run again": {"JobSet", set + "set: {failurePolicy: {maxRestarts: 1}}",
			"{replicatedJobsStatus: [{name: first, ready: 1, succeeded: 1}]}", Progress{NeededPods: first(4), PodsReady: true}},
		"restarts by a rule": {"JobSet", set + "set: {failurePolicy: {rules: [{action: RestartJobSetAndIgnoreMaxRestarts}]}}",
			"{replicatedJobsStatus: [{name: first, succeeded: 1}]}", Progress{NeededPods: first(4)}},
		"a dependent is not late": {"JobSet", set + "second: {dependsOn: [{name: first, status: Complete}]}",
			"{replicatedJobsStatus: [{name: first, ready: 2}, {name: second}]}", Progress{NeededPods: map[string]int32{"first": 4, "second": 4}, PodsReady: true}},
		"a dependent is starting": {"JobSet", set + "second: {dependsOn: [{name: first, status: Complete}]}",
			"{replicatedJobsStatus: [{name: first, succeeded: 2}, {name: second, active: 2}]}", Progress{NeededPods: map[string]int32{"first": 0, "second": 4}}},
		"set completed": {"JobSet", set, `{conditions: [{type: Completed, status: "True", message: all}]}`,
			Progress{NeededPods: first(4), Outcome: workload.OutcomeSucceeded, Message: "all"}},
		"set failed": {"JobSet", set, `{conditions: [{type: Failed, status: "True"}]}`, Progress{NeededPods: first(4), Outcome: workload.OutcomeFailed}},
	} {
		t.Run(name, func(t *testing.T) {
			job := jobcases.Build(t, tt.kind, tt.edits)
			job.Object["status"] = parse(t, tt.status)
			got, err := kindOf(job).Progress(job)
			if diff := cmp.Diff(tt.want, got, cmpopts.IgnoreFields(Progress{}, "Begun")); diff != "" || err != nil {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestProgressOfAMalformedStatus(t *testing.T) {
	for _, kind := range All() {
		job := jobcases.Build(t, kind.Name(), "")
		job.Object["status"] = parse(t, "conditions: none")
		if progress, err := kind.Progress(job); err == nil {
			t.Errorf("%s: got %+v, want an error", kind.Name(), progress)
		}
	}
}

func TestMarkFailed(t *testing.T) {
	for kind, tt := range map[Kind]struct{ status, want string }{
		Job(): {"{active: 2, ready: 1, terminating: 1, succeeded: 3, uncountedTerminatedPods: {}}", "{succeeded: 3}"},
		JobSet(): {
			"{replicatedJobsStatus: [{name: a, active: 2, ready: 1, succeeded: 3}]}",
			"{terminalState: Failed, replicatedJobsStatus: [{name: a, active: 0, ready: 0, succeeded: 3}]}",
		},
	} {
		status := parse(t, tt.status)
		kind.MarkFailed(status)
		if diff := cmp.Diff(parse(t, tt.want), status); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind.Name(), diff)
		}
	}
}

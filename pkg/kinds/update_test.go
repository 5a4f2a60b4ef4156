package kinds

import (
	"strings"
	"testing"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/test/jobcases"
)

// The cases here depend on state that a request cannot set up. TestCases has the others.
func TestValidateUpdate(t *testing.T) {
	const (
		placed  = "annotations: {workload.kcp.io/target: east}"
		invalid = "pod: {nodeName: n1}\n"
	)
	for name, tt := range map[string]struct {
		old, job string
		started  bool
		want     string
	}{
		"the hub admits": {
			old: "spec: {suspend: true}\nset: {suspend: true}", job: "metadata: {" + placed + "}",
		},
		"the hub evicts": {
			old: "metadata: {" + placed + "}", job: "spec: {suspend: true}\nset: {suspend: true}", started: true,
		},
		"queue of an admitted job": {
			old:  "metadata: {labels: {kueue.x-k8s.io/queue-name: a}, " + placed + "}",
			job:  "metadata: {labels: {kueue.x-k8s.io/queue-name: b}}",
			want: `metadata.labels[kueue.x-k8s.io/queue-name]: Invalid value: "b": field is immutable while the job is admitted`,
		},
		"queue of an admitted job, by annotation": {
			old: "metadata: {" + placed + "}", job: "metadata: {annotations: {kueue.x-k8s.io/queue-name: b}}",
			want: "metadata.annotations[kueue.x-k8s.io/queue-name]",
		},
		"queue of a suspended job": {
			old: "metadata: {" + placed + "}\nspec: {suspend: true}\nset: {suspend: true}",
			job: "metadata: {labels: {kueue.x-k8s.io/queue-name: b}}\nspec: {suspend: true}\nset: {suspend: true}",
		},
		"queue of a job that is not placed": {job: "metadata: {labels: {kueue.x-k8s.io/queue-name: b}}"},
		"metadata of an invalid job": {
			old: invalid + "metadata: {finalizers: [example.com/hold]}", job: invalid + "metadata: {labels: {a: b}}",
		},
		"metadata of a malformed job": {
			old: "pod: {containers: 7}\nmetadata: {finalizers: [example.com/hold]}", job: "pod: {containers: 7}\nmetadata: {labels: {a: b}}",
		},
		"repair of a malformed job": {old: "pod: {containers: 7}"},
		"repair of a setting":       {old: "metadata: {annotations: {workload.kcp.io/failover-after: soon}}"},
		"allowed change of an invalid job": {
			old: invalid, job: invalid + "spec: {ttlSecondsAfterFinished: 1}\nset: {ttlSecondsAfterFinished: 1}",
		},
		"forbidden change of an invalid job": {old: invalid, job: invalid + "container: {tty: true}", want: "containers[0].tty"},
		"update that breaks a type":          {job: "container: {tty: 1}", want: "must be true or false"},
		"newer field of the pod":             {old: "pod: {future: 1}", job: "pod: {future: 2}", want: "template.spec.future"},
		"newer field of the job":             {job: "spec: {future: 1}\nset: {future: 1}"},
		"newer field of a toleration": {
			old: "spec: {suspend: true}\nset: {suspend: true}",
			job: "spec: {suspend: true}\nset: {suspend: true}\npod: {tolerations: [{operator: Exists, future: 1}]}",
		},
	} {
		for _, kind := range All() {
			t.Run(kind.Name()+"/"+name, func(t *testing.T) {
				old, job := jobcases.Build(t, kind.Name(), editsFor(kind, tt.old)), jobcases.Build(t, kind.Name(), editsFor(kind, tt.job))
				if tt.started {
					tree.Ensure(old.Object, "status")["startTime"] = "2026-01-01T00:00:00Z"
				}
				expect(t, kind.ValidateUpdate(defaulted(job), defaulted(old)), tt.want)
			})
		}
	}
}

// editsFor drops a JobSet's "spec" line, so that "spec" and "set" both mean the job's own spec.
func editsFor(kind Kind, edits string) string {
	var kept strings.Builder
	for line := range strings.Lines(edits) {
		if kind == Job() || !strings.HasPrefix(line, "spec:") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestSchedulingIsFixedOnceAJobHasStarted(t *testing.T) {
	old := defaulted(jobcases.Build(t, "Job", "spec: {suspend: true}"))
	job := defaulted(jobcases.Build(t, "Job", "spec: {suspend: true}\npod: {nodeSelector: {zone: a}}"))
	expect(t, Job().ValidateUpdate(job, old), "")

	tree.Ensure(old.Object, "status")["startTime"] = "2026-01-01T00:00:00Z"
	expect(t, Job().ValidateUpdate(job, old), "to change spec.template.spec.nodeSelector")
}

func TestOnlyNodeAffinityMayChangeWhileSuspended(t *testing.T) {
	old := defaulted(jobcases.Build(t, "Job", "spec: {suspend: true}\npod: {affinity: {nodeAffinity: {}}}"))
	expect(t, Job().ValidateUpdate(defaulted(jobcases.Build(t, "Job", "spec: {suspend: true}")), old), "")

	job := defaulted(jobcases.Build(t, "Job", "spec: {suspend: true}\npod: {affinity: {podAffinity: {}}}"))
	expect(t, Job().ValidateUpdate(job, old), "affinity.podAffinity")
}

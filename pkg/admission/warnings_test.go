package admission

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestWhichSuspensionsAreInVain(t *testing.T) {
	const queued = "metadata: {annotations: {workload.kcp.io/queued: 'true'}}"
	for name, test := range map[string]struct {
		old, job, manager string
		was, is, want     bool
	}{
		"of a queued job that runs":   {queued, queued, "kubectl-patch", false, true, true},
		"of one that waits":           {queued, queued, "kubectl-patch", true, true, true},
		"by the hub":                  {queued, queued, "jobferry", false, true, false},
		"of a job that is unqueued":   {"", "", "kubectl-patch", false, true, false},
		"a label on a job that waits": {queued, "metadata: {labels: {a: b}, annotations: {workload.kcp.io/queued: 'true'}}", "kubectl-label", true, true, false},
		"a resumption":                {queued, queued, "kubectl-patch", true, false, false},
	} {
		s := submission{kind: kinds.Job(), old: jobcases.Build(t, "Job", test.old), job: jobcases.Build(t, "Job", test.job), wasSuspended: test.was}
		kinds.SetSuspended(s.old, test.was)
		kinds.SetSuspended(s.job, test.is)
		var request admission.Request
		request.Options.Raw = []byte(`{"fieldManager": "` + test.manager + `"}`)
		if got := s.suspendsInVain(request); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWarningsOfPriorityClasses(t *testing.T) {
	classes := []kueue.WorkloadPriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "low"}}, {ObjectMeta: metav1.ObjectMeta{Name: "high"}}}
	var silent, reporting workload.SyncTarget
	reporting.Status.Classes = &workload.Classes{Priority: []workload.PriorityClass{{Name: "batch"}}}
	for name, test := range map[string]struct {
		labelled string
		ofPods   []string
		isQueued bool
		targets  []workload.SyncTarget
		want     string
	}{
		"both exist":                  {"high", []string{"batch"}, true, []workload.SyncTarget{reporting}, ""},
		"a misspelt label":            {"hihg", nil, true, nil, `"hihg" does not exist, so the job waits; choose from high, low`},
		"which no queue reads":        {"hihg", nil, false, nil, ""},
		"a misspelt class of pods":    {"", []string{"btach"}, false, []workload.SyncTarget{reporting}, `no cluster has a PriorityClass "btach"`},
		"which some cluster may have": {"", []string{"btach"}, false, []workload.SyncTarget{reporting, silent}, ""},
	} {
		got := strings.Join(priorityWarnings(test.labelled, test.ofPods, test.isQueued, classes, test.targets), "\n")
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

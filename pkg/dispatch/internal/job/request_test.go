package job

import (
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func TestWhenAJobIsReadAgain(t *testing.T) {
	a := newSnapshot(active).current.Assignment
	unassigned, refused := readRequest(kinds.Job(), tenantsJob(), nil), readRequest(kinds.Job(), tenantsJob(`spec: {completions: 9}`), a)
	next := a.DeepCopy()
	next.Generation++
	for name, c := range map[string]struct {
		known   *request
		patch   string
		current *workload.Assignment
		valid   bool
	}{
		"it was never read":                 {nil, `{}`, nil, false},
		"nothing has changed":               {unassigned, `{}`, nil, true},
		"the mirror has written to it":      {unassigned, `{metadata: {annotations: {workload.kcp.io/target: east}}, status: {active: 1}}`, nil, true},
		"it has been given an Assignment":   {unassigned, `{}`, a, true},
		"its spec has changed":              {unassigned, `metadata: {generation: 2}`, a, false},
		"its labels have changed":           {unassigned, `metadata: {labels: {a: b}}`, a, false},
		"it was replaced":                   {unassigned, `metadata: {uid: another}`, nil, false},
		"a change stays refused":            {refused, `{}`, a, true},
		"a refused change is judged afresh": {refused, `{}`, next, false},
	} {
		if got := c.known.isValidFor(kinds.Job(), metadataOf(tenantsJob(c.patch)), c.current); got != c.valid {
			t.Errorf("%s: the last reading is valid: %t", name, got)
		}
	}
}

func TestPodSetsHaveWhatPlacementNeeds(t *testing.T) {
	r := readRequest(kinds.Job(), tenantsJob(`spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}}}}`), nil)
	if r.invalid != "" || r.podSets[0].Count != 2 || r.podSets[0].Requests.Cpu().Value() != 1 || r.podSets[0].NodeAffinity == nil {
		t.Errorf("got %+v, and the fault %q", r.podSets, r.invalid)
	}
}

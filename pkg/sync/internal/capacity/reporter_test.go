package capacity

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

func TestWhichClaimsAreReported(t *testing.T) {
	var s snapshot
	s.namespaces.Items = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{
		Name: "there", Labels: map[string]string{workload.WorkspaceLabel: "team", workload.NamespaceLabel: "default"},
	}}}
	for _, metadata := range []metav1.ObjectMeta{
		{Namespace: "there", Name: "b"},
		{Namespace: "there", Name: "a"},
		{Namespace: "there", Name: "going", DeletionTimestamp: &metav1.Time{}},
		{Namespace: "there", Name: "offered", Labels: map[string]string{cluster.OfferedLabel: "true"}},
		{Namespace: "kube-system", Name: "theirs"},
	} {
		s.claims.Items = append(s.claims.Items, corev1.PersistentVolumeClaim{ObjectMeta: metadata})
	}
	want := []workload.Claim{{Workspace: "team", Namespace: "default", Name: "a"}, {Workspace: "team", Namespace: "default", Name: "b"}}
	if got := decide(s).status.Claims; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestWhichChangesAskForAReport(t *testing.T) {
	pod := func(node string, phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: phase}}
	}
	pending := pod("a", corev1.PodPending)
	heartbeat, cordoned := &corev1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2"}}, &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
	for name, c := range map[string]struct {
		change func(*Reporter)
		want   bool
	}{
		"a pod comes":        {func(r *Reporter) { r.PodChanged(nil, pending) }, true},
		"it is bound":        {func(r *Reporter) { r.PodChanged(pod("", corev1.PodPending), pending) }, true},
		"it starts":          {func(r *Reporter) { r.PodChanged(pending, pod("a", corev1.PodRunning)) }, false},
		"it ends":            {func(r *Reporter) { r.PodChanged(pending, pod("a", corev1.PodSucceeded)) }, true},
		"a node goes":        {func(r *Reporter) { r.NodeChanged(heartbeat, nil) }, true},
		"it is cordoned":     {func(r *Reporter) { r.NodeChanged(heartbeat, cordoned) }, true},
		"a node's heartbeat": {func(r *Reporter) { r.NodeChanged(&corev1.Node{}, heartbeat) }, false},
	} {
		r := &Reporter{Stale: make(chan struct{}, 1)}
		c.change(r)
		if got := len(r.Stale) > 0; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestHowEachPodIsCounted(t *testing.T) {
	s := snapshot{assignments: sets.New("ours"), knowsClasses: true, priorityClasses: []*schedulingv1.PriorityClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2_000_001_000}, {ObjectMeta: metav1.ObjectMeta{Name: "batch"}, Value: 5},
	}}
	s.namespaces.Items = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "there", Labels: map[string]string{workload.WorkspaceLabel: "team", workload.NamespaceLabel: "default"}}}}
	for assignment, isEvictable := range map[string]bool{"ours": false, "another syncer's": false, "": true} {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "there", Labels: map[string]string{workload.AssignmentLabel: assignment}}}
		if counted := s.count(&pod); counted.Evictable != isEvictable || (counted.Assignment != "") != (assignment == "ours") {
			t.Errorf("a pod of %q is counted as %+v", assignment, counted)
		}
		s.pods.Items = append(s.pods.Items, pod)
	}
	status := decide(s).status
	if !slices.Equal(status.OtherPods, []workload.NamespacePods{{Workspace: "team", Namespace: "default", Count: 1}}) || len(status.Classes.Priority) != 1 {
		t.Errorf("got %+v and %+v", status.OtherPods, status.Classes)
	}
}

func TestTheConditionSaysHowTheReportFares(t *testing.T) {
	for want, condition := range map[string]metav1.Condition{
		"True Exact":    describe(plan{}, nil),
		"True Coarse":   describe(plan{loss: "less is said"}, nil),
		"False Refused": describe(plan{loss: "less is said"}, errors.New("too large")),
	} {
		if got := string(condition.Status) + " " + condition.Reason; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// statusCounter counts the writes of a status.
type statusCounter struct {
	client.SubResourceWriter
	writes int
}

func (c *statusCounter) Apply(context.Context, runtime.ApplyConfiguration, ...client.SubResourceApplyOption) error {
	c.writes++
	return nil
}

func TestOnlyAReportThatIsSentCountsAgainstTheShare(t *testing.T) {
	target := &workload.SyncTarget{Status: workload.SyncTargetStatus{
		Capacity: &workload.Capacity{}, ReportBytesPerSecond: 100, Conditions: []metav1.Condition{describe(plan{}, nil)},
	}}
	for name, c := range map[string]struct {
		report       workload.SyncTargetStatus
		writes, sent int
	}{
		"what kcp has": {workload.SyncTargetStatus{Capacity: &workload.Capacity{}}, 0, 0},
		"a new claim":  {workload.SyncTargetStatus{Capacity: &workload.Capacity{}, Claims: []workload.Claim{{Name: "data"}}}, 1, 5000},
	} {
		status := &statusCounter{}
		r := &Reporter{Target: func() *workload.SyncTarget { return target }, Status: status}
		sent, err := r.apply(t.Context(), plan{status: c.report, size: 5000})
		if err != nil || sent != c.sent || status.writes != c.writes {
			t.Errorf("%s: got %d bytes in %d writes, and %v; want %d in %d", name, sent, status.writes, err, c.sent, c.writes)
		}
	}
}

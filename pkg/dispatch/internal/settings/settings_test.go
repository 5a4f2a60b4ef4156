package settings

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func TestAnEditWakesOnlyTheJobsForWhichAFactChanges(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*snapshot)
		want string
	}{
		"quota":         {func(s *snapshot) { s.clusterQueues.Items[0].Spec = qt.Queue("all", qt.Quota("default", "cpu=9")).Spec }, ""},
		"another queue": {func(s *snapshot) { s.clusterQueues.Items = append(s.clusterQueues.Items, qt.Queue("other")) }, ""},
		"a grant":       {func(s *snapshot) { policy.SetGranted(&s.clusterQueues.Items[0], []string{"a", "b"}) }, "b"},
		"a drain":       {func(s *snapshot) { s.clusterQueues.Items[0].Spec.StopPolicy = new(kueue.HoldAndDrain) }, "a b"},
		"a priority class": {func(s *snapshot) {
			s.priorities.Items = []kueue.WorkloadPriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}}
		}, "a"},
		"queueing, turned off":    {func(s *snapshot) { s.queueing = &corev1.ConfigMap{} }, "a b"},
		"a workspace's policy":    {func(s *snapshot) { s.policies.Items[0].Spec.OutsideQuota = []string{"deployments.apps"} }, "b"},
		"the queue, when it goes": {func(s *snapshot) { s.clusterQueues.Items = nil }, "a b"},
	} {
		first := func() *snapshot {
			s := &snapshot{}
			s.clusterQueues.Items = []kueue.ClusterQueue{qt.Queue("all", qt.Quota("default", "cpu=1"))}
			s.policies.Items = []workload.WorkspacePolicy{{ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
			policy.SetGranted(&s.clusterQueues.Items[0], []string{"a"})
			return s
		}
		var settings Settings
		settings.Set(decide(first()).values)
		woken := sets.New[string]()
		for _, workspace := range []string{"a", "b"} {
			r := controller.NewReader(func(time.Duration) { woken.Insert(workspace) })
			settings.QueueingOn(r)
			settings.Route(r, workspace, &kueue.LocalQueue{Spec: kueue.LocalQueueSpec{ClusterQueue: "all"}})
			settings.Priority(r, workspace)
			settings.Policy(r, workspace)
		}
		edited := first()
		c.edit(edited)
		settings.Set(decide(edited).values)
		if got := strings.Join(sets.List(woken), " "); got != c.want {
			t.Errorf("%s: woke the jobs of %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatKeepsALocalQueueFromItsClusterQueue(t *testing.T) {
	for want, route := range map[string]Route{
		"":                         {ClusterQueue: &Queue{}, Granted: true, StopPolicy: kueue.None},
		"ClusterQueueDoesNotExist": {},
		ReasonNotGranted:           {ClusterQueue: &Queue{}},
		"Stopped":                  {ClusterQueue: &Queue{}, Granted: true, StopPolicy: kueue.Hold},
	} {
		if got := ptr.Deref(route.Obstacle(), queue.Wait{}); got.Reason != want || strings.Contains(got.Message, "%") {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestTheUpgradeIsRecordedOnce(t *testing.T) {
	first := decide(&snapshot{})
	if len(first.records) != 1 || !first.values.UpgradedAt.IsZero() {
		t.Fatalf("got %+v", first)
	}
	first.records[0].CreationTimestamp = metav1.Unix(1000, 0)
	if second := decide(&snapshot{upgrade: first.records[0]}); len(second.records) > 0 || second.values.UpgradedAt.Unix() != 1000 {
		t.Errorf("got %+v", second)
	}
}

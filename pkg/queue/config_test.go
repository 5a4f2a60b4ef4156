package queue_test

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func TestInactiveQueues(t *testing.T) {
	four := qt.Quota("x", "cpu=4")
	type spec = kueue.ClusterQueueSpec
	for name, tc := range map[string]struct {
		options []qt.Option
		others  []any
		// mention is part of the message.
		reason, mention string
	}{
		"negative quota":       {options: []qt.Option{qt.Quota("x", "cpu=-1")}, mention: "flavors[0].resources[0].nominalQuota: Invalid value: \"-1\": must not be negative"},
		"negative limit":       {options: []qt.Option{qt.In("c"), qt.Quota("x", "cpu=1,borrow=-1")}, mention: "borrowingLimit: Invalid value"},
		"limit without cohort": {options: []qt.Option{qt.Quota("x", "cpu=1,lend=1")}, mention: "lendingLimit: Forbidden: needs spec.cohortName"},
		"lends too much":       {options: []qt.Option{qt.In("c"), qt.Quota("x", "cpu=1,lend=2")}, mention: "must not exceed nominalQuota"},
		"flavor twice":         {options: []qt.Option{four, qt.Quota("x", "gpu=1")}, mention: "resourceGroups[1].flavors[0].name: Duplicate value"},
		"resource twice":       {options: []qt.Option{four, qt.Quota("y", "cpu=1 gpu=1")}, mention: "coveredResources[0]: Duplicate value"},
		"bad resource name":    {options: []qt.Option{qt.Quota("x", "a/b/c=1")}, mention: "coveredResources[0]: Invalid value"},
		"resources differ":     {options: []qt.Option{four, func(s *spec) { s.ResourceGroups[0].CoveredResources[0] = "memory" }}, mention: "must list the coveredResources"},
		"bad selector":         {options: []qt.Option{qt.Namespaces("team=a/b")}, mention: "spec.namespaceSelector"},
		"negative weight":      {options: []qt.Option{qt.Weight("-1")}, mention: "weight"},
		"tiny weight":          {options: []qt.Option{qt.Weight("1n")}, mention: "must be 0, or more than 1n"},
		"borrow needs reclaim": {options: []qt.Option{qt.PreemptToBorrow(nil)}, mention: "needs reclaimWithinCohort"},
		"preference":           {options: []qt.Option{qt.Fungibility("", "", kueue.PreemptionOverBorrowing)}, mention: "flavorFungibility.preference"},
		"stopped":              {options: []qt.Option{qt.Held}, reason: "Stopped", mention: "is stopped (Hold)"},
		"missing flavor":       {options: []qt.Option{qt.Quota("missing", "cpu=1")}, reason: "FlavorNotFound", mention: "ResourceFlavor missing, which does not exist"},
		"invalid flavor":       {options: []qt.Option{four}, others: []any{qt.Flavor("x", "a=b/c")}, reason: "InvalidFlavor", mention: "spec.nodeLabels"},
		"invalid cohort":       {options: []qt.Option{qt.In("c")}, others: []any{qt.Cohort("c", qt.Quota("x", "cpu=1,borrow=1"))}, reason: "InvalidCohort", mention: "needs spec.parentName"},
		"under a cycle": {options: []qt.Option{qt.In("c")}, others: []any{qt.Cohort("c", qt.In("d")), qt.Cohort("d", qt.In("e")), qt.Cohort("e", qt.In("d"))},
			reason: "InvalidCohort", mention: "Cohort d, which is invalid: spec.parentName: the cohorts form a cycle (d, e, d)"},
		"own parent": {options: []qt.Option{qt.In("c")}, others: []any{qt.Cohort("c", qt.In("c"))}, reason: "InvalidCohort", mention: "cycle (c, c)"},
		"admission checks": {options: []qt.Option{func(s *spec) {
			s.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "budget"}}}
		}}, reason: "Unsupported", mention: "remove spec.admissionChecksStrategy"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, qt.Config(append(tc.others, qt.Queue("q", tc.options...), qt.Queue("good", qt.Quota("z", "cpu=1")))...), roomy())
			if tc.reason == "" {
				tc.reason = "InvalidSpec"
			}
			status, _ := h.QueueStatus("q")
			if status.Active || status.Reason != tc.reason || !strings.Contains(status.Message, tc.mention) {
				t.Errorf("got %+v, want it inactive for %s, mentioning %q", status, tc.reason, tc.mention)
			}
			h.expect("b@east", pod("a", "q", 0, ""), pod("b", "good", 0, "cpu=1"))
			h.expectWhy("a", queue.ReasonQueueInactive, status.Message)
		})
	}
}

func TestFindings(t *testing.T) {
	flavor := qt.Flavor("x", "")
	flavor.Spec.TopologyName = new(kueue.TopologyReference("racks"))
	flavor.Spec.NodeTaints = []corev1.Taint{{Key: "a", Effect: "NoSchedule"}, {Key: "a", Value: "1", Effect: "NoSchedule"}}
	local := &kueue.LocalQueue{Spec: kueue.LocalQueueSpec{ClusterQueue: "q", FairSharing: &kueue.FairSharing{}}}
	h := newHub(t, qt.Config(qt.Cohort("c", qt.Weight("-1")), qt.Cohort("fine", qt.In("c"))))
	got := []queue.Findings{queue.CheckFlavor(&flavor), queue.CheckLocalQueue(local), queue.CheckLocalQueue(&kueue.LocalQueue{}), h.CheckCohort("c"), h.CheckCohort("fine")}
	want := []queue.Findings{
		{Invalid: `spec.nodeTaints[1]: Duplicate value: "a:NoSchedule"`},
		{Unsupported: []string{"spec.fairSharing"}},
		{Invalid: "spec.clusterQueue: Required value: name the ClusterQueue to use"},
		{Invalid: `spec.fairSharing.weight: Invalid value: "-1": must not be negative`},
		{},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestQueueStatus(t *testing.T) {
	lender := qt.Queue("lender", qt.In("c"), qt.Quota("x", "cpu=6 memory=6Gi"), qt.Namespaces(""))
	lender.Spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	lender.Spec.ConcurrentAdmissionPolicy = &kueue.ConcurrentAdmissionPolicy{}
	config := qt.Config(lender, qt.Queue("q", qt.In("c"), qt.Quota("x", "cpu=2 memory=2Gi"), qt.Weight("2")), qt.Queue("last", qt.In("c"), qt.Quota("x", "cpu=0"), qt.Weight("0")))
	h := hub{qt.NewHub(queue.Options{FairSharing: true}, config, roomy()), t}
	h.expect("a@east c@east", qt.Job("a", "q", 0, qt.Pods(3, "cpu=1500m memory=512Mi")), pod("b", "q", 0, "cpu=8"), pod("c", "last", 0, "cpu=1"))

	got, _ := h.QueueStatus("q")
	want := queue.QueueStatus{
		Active: true, Reason: "Ready", Message: "Can admit new workloads", Pending: 1, Admitted: 1,
		WeightedShare: 157, // 2.5 of the cohort's 8 CPUs, in thousandths, halved.
		Usage: []kueue.FlavorUsage{{Name: "x", Resources: []kueue.ResourceUsage{
			{Name: "cpu", Total: resource.MustParse("4500m"), Borrowed: resource.MustParse("2500m")},
			{Name: "memory", Total: resource.MustParse("1536Mi")},
		}}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got, _ = h.QueueStatus("last"); got.WeightedShare != math.MaxInt64 {
		t.Errorf("a queue of weight 0 that borrows has the share %d", got.WeightedShare)
	}
	if got, _ = h.QueueStatus("lender"); !got.Active || !got.AdmitsNobody || !cmp.Equal(got.Unsupported, []string{"spec.admissionScope", "spec.concurrentAdmissionPolicy"}) {
		t.Errorf("got %+v", got)
	}
	if _, exists := h.QueueStatus(""); exists {
		t.Error("unqueued jobs have a ClusterQueue")
	}
}

func TestJobsOutliveTheirConfiguration(t *testing.T) {
	config := qt.Config(qt.Queue("q", qt.Quota("x", "cpu=2")))
	for name, other := range map[string]queue.Config{
		"queue is gone":  {},
		"flavor is gone": {ClusterQueues: config.ClusterQueues},
		"quota is gone":  qt.Config(qt.Queue("q", qt.Quota("y", "cpu=0"))),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, config, roomy())
			h.expect("a@east", pod("a", "q", 0, "cpu=2"), pod("b", "q", 0, "cpu=2"))
			h.Configure(other)
			h.expect("")
			h.Configure(config)
			h.expect("")
			h.Finish("a")
			h.expect("b@east")
		})
	}
}

func TestInvalidQueueNeitherLendsNorBorrows(t *testing.T) {
	good := qt.Queue("good", qt.In("c"), qt.Quota("x", "cpu=4"))
	h := newHub(t, qt.Config(good, qt.Queue("bad", qt.In("c"), qt.Quota("x", "cpu=4"))), roomy())
	h.expect("a@east", pod("a", "bad", 0, "cpu=2"))
	h.Configure(qt.Config(good, qt.Queue("bad", qt.In("c"), qt.Quota("x", "cpu=4"), qt.Weight("-1"))))
	h.expect("c@east", pod("b", "good", 0, "cpu=5"), pod("c", "good", 0, "cpu=4"))
}

func TestWaitingJobIsUpdatedInPlace(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("p", qt.Quota("x", "cpu=1")), qt.Queue("q", qt.Quota("x", "cpu=1"))), roomy())
	h.expect("a@east", pod("a", "p", 0, "cpu=1"), pod("b", "p", 0, "cpu=1"), pod("c", "p", 0, "cpu=1"), pod("d", "p", 0, "cpu=1"))
	update := func(id string, edit func(*queue.Job)) {
		job := h.Jobs[id]
		edit(&job)
		h.Jobs[id] = job
		h.Submit(job)
	}
	update("b", func(j *queue.Job) { j.PodSets = pod("", "", 0, "cpu=1000m").PodSets })
	if result := h.Decide(); !cmp.Equal(result, queue.Result{}) {
		t.Errorf("the same request, written differently, gave %+v", result)
	}
	update("c", func(j *queue.Job) { j.ClusterQueue = "q" })
	update("d", func(j *queue.Job) { j.Priority = 1 })
	h.Finish("a")
	h.expect("d@east c@east")
}

func TestAbsurdHoldingsDoNotOverflowTheLedger(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("q", qt.In("c"), qt.Quota("x", "memory=7Ei")), qt.Queue("p", qt.In("c"), qt.Quota("x", "memory=7Ei"))), roomy())
	h.expect("a@east", pod("a", "q", 0, "memory=1"))
	absurd := h.Running["a"]
	absurd.Admission = absurd.Admission.DeepCopy()
	absurd.Admission.PodSets[0].Requests = qt.Resources("memory=7Ei")
	ids := strings.Split("0123456789ABCDEF", "")
	for _, id := range ids {
		h.Hold(queue.Job{ID: id}, absurd)
		h.expect("", pod("b", "p", 0, "memory=1"))
	}
	for _, id := range ids {
		h.Remove(id)
	}
	h.expect("b@east")
}

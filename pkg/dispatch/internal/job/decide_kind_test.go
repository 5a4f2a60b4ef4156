package job

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
	"github.com/jobferry/jobferry/test/jobcases"
)

// describedAs is the provider's storing the shipped JobKind of TFJobs, after a change.
func describedAs(change func(*workload.JobKindSpec)) edit {
	return func(s *snapshot) {
		description := jobcases.Description("TFJob")
		change(&description.Spec)
		kind, errs := kinds.Declare(description)
		utilruntime.Must(errs.ToAggregate())
		s.key.Resource = kind.Resource().GroupResource()
		s.entry = catalog.Entry{Kind: kind, HoldsJobs: true}
		writtenAsTFJob()(s)
	}
}

func writtenAsTFJob(patches ...string) edit {
	return func(s *snapshot) {
		job := jobcases.Shipped("TFJob", patches...)
		job.SetUID(uid)
		s.kind = kindFor(s.entry, s.current.assignment())
		s.request = readRequest(s.kind, job, s.current.assignment())
	}
}

func syncersSay(support ...workload.JobKindSupport) edit {
	return func(s *snapshot) {
		for _, offer := range s.placement.offers {
			offer.JobKinds = support
		}
	}
}

const tfJobs = "tfjobs.kubeflow.org"

var (
	known   = syncersSay(workload.JobKindSupport{Name: tfJobs})
	keeping = describedAs(func(spec *workload.JobKindSpec) { spec.Suspend.KeepsProgress = true })
)

func TestARefusedAnnotationDoesNotReachARunningJob(t *testing.T) {
	refusing := describedAs(func(spec *workload.JobKindSpec) {
		spec.Refuse = append(spec.Refuse, workload.RefuseRule{Path: "metadata.annotations[*]", When: "key == 'example.com/order'", Message: "remove it"})
	})
	r := newSnapshot(refusing, active, writtenAsTFJob("metadata: {annotations: {example.com/order: a, note: b}}")).request
	if annotations := r.job.GetAnnotations(); len(annotations) != 1 || annotations["note"] != "b" || !strings.Contains(r.refusedChange, "remove it") {
		t.Errorf("it goes on with %v, and says %q", annotations, r.refusedChange)
	}
}

func TestADeclaredKind(t *testing.T) {
	tfJob := describedAs(func(*workload.JobKindSpec) {})
	doubled := describedAs(func(spec *workload.JobKindSpec) { spec.PodSets[0].Count = "self.replicas * 2" })
	disabled := func(s *snapshot) { s.entry.Obstacle = &queue.Wait{Reason: "KindDisabled"} }
	preempted := stoppedFor(kueue.WorkloadEvictedByPreemption)
	otherImage := writtenAsTFJob("spec: {tfReplicaSpecs: {Worker: {template: {spec: {containers: [{name: tensorflow, image: other}]}}}}}")
	tamperedWith := func(s *snapshot) {
		s.current.Status.Refusal = &workload.Refusal{Run: 1, Reason: workload.RefusalChanged}
	}
	const resumed, afresh = `queue in "all", start attempt 1 run 2 on east`, `queue in "all", close east, start attempt 2 run 1 on east`
	play(t, []scenario{
		{name: "an older syncer never gets it", given: []edit{tfJob}, want: `queue in "all", not east, not west`, says: "has not read the JobKind"},
		{
			name: "nor does one without the rights", given: []edit{tfJob, syncersSay(workload.JobKindSupport{Name: tfJobs, MissingRights: "create tfjobs"})},
			want: `queue in "all", not east, not west`, says: "may not create tfjobs",
		},
		{name: "its Assignment carries the description", given: []edit{tfJob, known, granted("east")}, want: `queue in "all", start attempt 1 run 1 on east`, says: "JobKind:(*runtime.RawExtension){"},
		{name: "an invalid job waits, as the description may be at fault", given: []edit{tfJob, known, writtenAsTFJob("metadata: {name: 1st}")}, want: "wait for InvalidJob"},
		{name: "a disabled kind's job waits", given: []edit{tfJob, known, disabled}, want: "wait for KindDisabled"},
		{name: "unless it runs", given: []edit{tfJob, known, active, disabled}, want: "hold east"},
		{name: "a running job keeps its description", given: []edit{tfJob, known, active, doubled}, want: "hold east"},

		{name: "a stopped job resumes", given: []edit{tfJob, known, preempted, granted("east")}, want: resumed},
		{name: "under a new description it starts afresh", given: []edit{tfJob, known, preempted, doubled, granted("east")}, want: afresh},
		{name: "unless it has progress to lose", given: []edit{keeping, known, preempted, doubled, granted("east")}, want: `queue in "all", not west, start attempt 1 run 2 on east`},
		{name: "so it does after a change", given: []edit{tfJob, known, preempted, otherImage, granted("east")}, want: afresh},
		{name: "and after one on its cluster", given: []edit{tfJob, known, preempted, tamperedWith, granted("east")}, want: afresh},
	})
}

func TestADeclaredJobThatWillResumeStillAvoidsItsNodes(t *testing.T) {
	s := newSnapshot(keeping, known, stoppedFor(kueue.WorkloadEvictedByPreemption))
	want := &workload.Steering{Avoid: []string{"n1"}}
	s.current.Spec.PodSets = []workload.PlacedPodSet{{Name: s.request.podSets[0].Name, Steering: want}}
	if diff := cmp.Diff(want, decide(s).wishes.Wait.PodSets[0].Steering); diff != "" {
		t.Errorf("what the engine is told (-want +got):\n%s", diff)
	}
}

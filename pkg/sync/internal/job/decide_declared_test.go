package job

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

// rayJobDescription has the provider's consent to autoscaling.
func rayJobDescription() *workload.JobKind {
	description := jobcases.Description("RayJob")
	description.Spec.Autoscaling.Allowed = true
	return description
}

func runningRayJob(s *snapshot) {
	kind, errs := kinds.Declare(rayJobDescription())
	job := jobcases.Shipped("RayJob", "spec: {rayClusterSpec: {enableInTreeAutoscaling: true}}")
	utilruntime.Must(append(errs, kind.Prepare(job)...).ToAggregate())

	s.kind = kind
	s.assignment.Spec.Manifest.Raw, _ = job.MarshalJSON()
	s.assignment.Spec.Admission = &workload.Admission{PodSets: []workload.PodSetAdmission{{Name: "head", Count: 1}}}
	s.manifest, _ = manifestOf(kind, s.assignment, s.namespace, owner)
	s.admitted = s.manifest
	running(s)
	s.status.Templates = map[types.UID]workload.TemplateDigests{s.job.GetUID(): kind.TemplateDigests(s.job)}
	withStatus(`{jobDeploymentStatus: Running, jobStatus: RUNNING}`)(s)
}

// misdescribed gives the kind an expression that compiles, and fails when it is evaluated.
func misdescribed(s *snapshot) {
	description := rayJobDescription()
	description.Spec.Status.Succeeded = "1 / (size(self.jobStatus) - size(self.jobStatus)) == 1"
	kind, errs := kinds.Declare(description)
	utilruntime.Must(errs.ToAggregate())
	s.kind = kind
}

func suspended(s *snapshot) {
	s.kind.SetSuspended(s.job, true)
	s.done |= steps(suspend)
	s.memory.haltedAt = now.Add(-settleTime)
}

func workersOf(job *unstructured.Unstructured) map[string]any {
	return tree.Objects(tree.Object(job.Object, "spec", "rayClusterSpec"), "workerGroupSpecs")[0]
}

func podOf(role string, phase corev1.PodPhase) corev1.Pod {
	made := pod(phase)
	made.Labels[workload.PodSetLabel] = role
	return made
}

// withChild gives the job its RayCluster, whose workers have been changed if the generation is above 1.
func withChild(generation int64, change func(workers map[string]any)) edit {
	return func(s *snapshot) {
		s.child = &unstructured.Unstructured{Object: map[string]any{"spec": tree.Object(s.job.DeepCopy().Object, "spec", "rayClusterSpec")}}
		s.child.SetUID("child")
		s.child.SetGeneration(generation)
		s.child.SetLabels(s.job.GetLabels())
		change(tree.Objects(tree.Object(s.child.Object, "spec"), "workerGroupSpecs")[0])
	}
}

func TestADeclaredJobStaysWhatWasAdmitted(t *testing.T) {
	head := podOf("head", corev1.PodRunning)
	scaled := func(workers map[string]any) { workers["replicas"] = int64(5) }
	grown := func(workers map[string]any) { workers["maxReplicas"] = int64(6) }
	rewritten := func(workers map[string]any) { tree.Object(workers, "template", "spec")["hostPID"] = true }
	unlabelled := func(s *snapshot) { s.child.SetLabels(nil) }
	forLong := func(s *snapshot) { s.memory.excessSince = now.Add(-excessTime) }
	withStray := func(s *snapshot) { s.notes.strays = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "stray"}}} }
	grownOnCluster := func(s *snapshot) { grown(workersOf(s.job)) }
	seenBefore := func(s *snapshot) {
		kind := s.kind.Declared()
		s.status.Templates[s.child.GetUID()] = kind.TemplateDigests(kind.WithChild(s.job, s.child))
	}
	read := remains(nil)
	// It has fewer pods than its maximum, which is looked into now and then.
	const runsOn = "Running, wake in 5s"
	play(t, []scenario{
		{name: "it scales within its maximum", given: []edit{runningRayJob, withChild(2, scaled)}, want: runsOn},
		{name: "its maximum is raised", given: []edit{runningRayJob, withChild(2, grown), read}, want: "suspend", says: "can now have 6 pods"},
		{name: "its template is edited", given: []edit{runningRayJob, withChild(2, rewritten), read}, want: "suspend", says: workload.RefusalChanged},
		{name: "its operator has rewritten the template", given: []edit{runningRayJob, withChild(1, rewritten)}, want: runsOn, says: "child:"},
		{name: "it hides from the watch", given: []edit{runningRayJob, withChild(2, scaled), unlabelled, read}, want: "suspend", says: "labels by which it is watched"},
		{name: "a later edit leaves the operator's template", given: []edit{runningRayJob, withChild(2, rewritten), seenBefore}, want: runsOn},
		{name: "the job itself is edited", given: []edit{runningRayJob, grownOnCluster, read}, want: "suspend", says: "can now have 6 pods"},
		{name: "while a change is on its way", given: []edit{runningRayJob, grownOnCluster, edited, read}, want: "suspend", says: "can now have 6 pods"},
		{name: "the job itself hides", given: []edit{runningRayJob, func(s *snapshot) { s.job.SetLabels(nil) }, read}, want: "suspend", says: "has lost the labels"},
		{name: "a pod hides from the count", given: []edit{runningRayJob, withStray, read}, want: "suspend", says: "its pod stray lacks the labels"},
		{name: "and is deleted once the job is suspended", given: []edit{runningRayJob, withStray, read, suspended}, want: "delete the strays"},
		{name: "an unqueued job is charged for no pods", given: []edit{runningRayJob, cached(head, head), forLong, func(s *snapshot) { s.assignment.Spec.Admission = nil }}, want: runsOn},
		{name: "a pod too many may be on its way out", given: []edit{runningRayJob, cached(head, head)}, want: runsOn},
		{name: "but not for long", given: []edit{runningRayJob, cached(head, head), forLong, read}, want: "suspend", says: "head has 1 pods more"},
		{name: "shrinking gives no quota back", given: []edit{runningRayJob, func(s *snapshot) { workersOf(s.job)["maxReplicas"] = int64(2) }}, want: runsOn, says: "small:5"},
	})
}

func TestADeclaredJobsTemplatesAreRecordedWithItsStart(t *testing.T) {
	unstarted := func(s *snapshot) {
		s.status = workload.AssignmentStatus{}
		staged(s)
	}
	play(t, []scenario{
		{name: "a RayJob", given: []edit{runningRayJob, unstarted, after(awaitTerm | tryChildren)}, want: "record the start", says: "TemplateDigests)map[on-cluster:"},
	})
}

func TestAStatusThatItsDescriptionCannotJudgeIsReported(t *testing.T) {
	play(t, []scenario{
		{name: "a RayJob runs on", given: []edit{runningRayJob, misdescribed}, want: "Running, wake in 5s", says: "division by zero"},
	})
}

func TestStoppingADeclaredJob(t *testing.T) {
	stop := told(workload.StateSuspended)
	submitted := remains([]corev1.Pod{podOf("submitter", corev1.PodSucceeded)})
	head := podOf("head", corev1.PodRunning)
	succeeded := withStatus(`{jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}`)
	play(t, []scenario{
		{name: "a result is looked for first", given: []edit{runningRayJob, stop}, want: "read the remains"},
		{name: "there is none", given: []edit{runningRayJob, stop, remains(nil)}, want: "suspend"},
		{name: "one is waited for", given: []edit{runningRayJob, stop, submitted}, want: "Stopping, wake in 30s"},
		{name: "but not for ever", given: []edit{runningRayJob, stop, submitted, func(s *snapshot) { s.memory.endingSince = now.Add(-resultPatience) }}, want: "suspend"},
		{name: "its operator has not seen the stop", given: []edit{runningRayJob, stop, suspended, remains(nil)}, want: "Stopping, wake in 1s"},
		{name: "it has", given: []edit{runningRayJob, stop, suspended, remains(nil), withStatus(`{jobDeploymentStatus: Suspended}`)}, want: "Stopped"},

		{name: "pods outlive the result", given: []edit{runningRayJob, succeeded, cached(head)}, want: "Stopping, Succeeded, wake in 5s"},
		{name: "for too long", given: []edit{runningRayJob, succeeded, cached(head), func(s *snapshot) { s.memory.haltedAt = now.Add(-cleanUpTime) }}, want: "suspend"},
		{name: "suspending has yet to end them", given: []edit{runningRayJob, succeeded, cached(head), suspended}, want: "Stopping, Succeeded, wake in 59s"},
		{
			name:  "it never does",
			given: []edit{runningRayJob, succeeded, cached(head), suspended, func(s *snapshot) { s.memory.haltedAt = now.Add(-2 * cleanUpTime) }},
			want:  "delete", says: "Succeeded",
		},
		{name: "they are gone", given: []edit{runningRayJob, succeeded, remains(nil)}, want: "Stopped, Succeeded"},
		{name: "the result is taken back", given: []edit{runningRayJob, func(s *snapshot) { s.status.Outcome = workload.OutcomeFailed }}, want: "suspend", says: "Failed"},
		{name: "it is deleted as it ends", given: []edit{runningRayJob, succeeded, func(s *snapshot) { s.lastVersion, s.job = s.job, nil }}, want: "read the remains", says: "Succeeded"},
	})
}

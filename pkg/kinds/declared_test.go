package kinds

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

const allowAutoscaling = "autoscaling: {allowed: true}"

// rayGroup is a patch of a RayCluster that gives its one group these fields.
func rayGroup(fields string) string {
	return "spec: {workerGroupSpecs: [{groupName: small, template: " + jobcases.Template("ray") + ", " + fields + "}]}"
}

func prepared(t *testing.T, kind *Declared, patches ...string) *unstructured.Unstructured {
	t.Helper()
	job := jobcases.Shipped(kind.Name(), patches...)
	expect(t, kind.Validate(job), "")
	expect(t, kind.Prepare(job), "")
	return job
}

func TestWhatShippedKindsCharge(t *testing.T) {
	const autoscaled = "spec: {enableInTreeAutoscaling: true}"
	for _, c := range []struct {
		kind    string
		patches []string
		want    string
	}{
		{"RayJob", nil, "head 1x1, small 2x1, submitter 1x500m"},
		{"RayJob", []string{"spec: {submissionMode: HTTPMode}"}, "head 1x1, small 2x1"},
		{"RayJob", []string{"spec: {submissionMode: SidecarMode}"}, "head 1x1500m, small 2x1"},
		{"RayJob", []string{"spec: {submitterPodTemplate: " + jobcases.Template("own") + "}"}, "head 1x1, small 2x1, submitter 1x1"},
		{"RayCluster", []string{autoscaled}, "head 1x1500m, small 5x1"},
		{"RayCluster", []string{autoscaled, "spec: {autoscalerOptions: {resources: {limits: {cpu: 2}}}}"}, "head 1x3, small 5x1"},
		{"RayCluster", []string{rayGroup("replicas: 2, numOfHosts: 4")}, "head 1x1, small 8x1"},
		{"RayCluster", []string{rayGroup("replicas: 1, minReplicas: 3")}, "head 1x1, small 3x1"},
		{"RayCluster", []string{rayGroup("replicas: 9, maxReplicas: 4")}, "head 1x1, small 4x1"},
		{"RayCluster", []string{rayGroup("replicas: 9, suspend: true")}, "head 1x1, small 0x1"},
		{"PyTorchJob", nil, "master 1x1, worker 2x1"},
		{"PyTorchJob", []string{"spec: {pytorchReplicaSpecs: {Worker: {template: {spec: {containers: [{name: pytorch, image: a}]}}}}}"}, "master 1x1, worker 2x50m"},
		{"PyTorchJob", []string{"spec: {elasticPolicy: {maxReplicas: 6}}"}, "master 1x1, worker 2x1"},
		{"PyTorchJob", []string{"spec: {elasticPolicy: {maxReplicas: 6, metrics: [{}]}}"}, "master 1x1, worker 6x1"},
		{"TFJob", []string{"spec: {tfReplicaSpecs: {Worker: {replicas: null}}}"}, "chief 1x1, worker 1x1"},
		{"XGBoostJob", nil, "master 1x1, worker 2x1"},
		{"PaddleJob", nil, "master 1x1, worker 2x1"},
		{"JAXJob", nil, "worker 2x1"},
		{"MPIJob", []string{"spec: {mpiReplicaSpecs: {Launcher: {replicas: null}}}"}, "launcher 1x1, worker 2x1"},
	} {
		kind := declared(t, c.kind)
		if kind.Spec().Autoscaling != nil {
			kind = declared(t, c.kind, allowAutoscaling)
		}
		var got []string
		for _, part := range kind.Parts(prepared(t, kind, c.patches...)) {
			template, _ := part.PodTemplate()
			requests := PodRequests(&template.Spec)
			got = append(got, fmt.Sprintf("%s %dx%s", part.Name, part.Pods(), requests.Cpu()))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s with %q: got %q, want %s", c.kind, c.patches, got, c.want)
		}
	}
}

func TestWhatShippedKindsRefuse(t *testing.T) {
	longName := "metadata: {name: " + strings.Repeat("a", 55) + "}"
	manyGroups := strings.Repeat("{groupName: a, template: "+jobcases.Template("ray")+"},", 18)
	for _, c := range []struct{ kind, patch, want string }{
		{"RayJob", "spec: {clusterSelector: {ray.io/cluster: a}, rayClusterSpec: null}", "spec.clusterSelector: Forbidden"},
		{"RayJob", "spec: {rayClusterSpec: null}", "set rayClusterSpec"},
		{"RayJob", "spec: {submissionMode: InteractiveMode}", "spec.submissionMode: Forbidden"},
		{"RayJob", "spec: {rayClusterSpec: {enableInTreeAutoscaling: true}}", "kinds enable rayjobs.ray.io --allow-autoscaling"},
		{"RayJob", "metadata: {name: 1st}", "metadata.name: Forbidden"},
		{"RayCluster", "spec: {enableInTreeAutoscaling: true, workerGroupSpecs: [{groupName: a, maxReplicas: 2147483647}]}", "set maxReplicas"},
		{"RayJob", "spec: {rayClusterSpec: {gcsFaultToleranceOptions: {redisAddress: a}}}", "clean up Redis"},
		{"RayCluster", "metadata: {annotations: {ray.io/ft-enabled: 'True'}}", "metadata.annotations[ray.io/ft-enabled]"},
		{"RayCluster", rayGroup("minReplicas: 3, maxReplicas: 2"), "spec.workerGroupSpecs[0].minReplicas"},
		{"RayCluster", rayGroup("labels: {workload.kcp.io/pod-set: head}"), "the queue sets such labels"},
		{"RayCluster", "spec: {workerGroupSpecs: [{groupName: Head, template: " + jobcases.Template("ray") + "}]}", "each role needs a name of its own"},
		{"RayCluster", "spec: {workerGroupSpecs: [{groupName: a}]}", "spec.workerGroupSpecs[0].template: Required value"},
		{"RayCluster", "spec: {workerGroupSpecs: [" + manyGroups + "]}", "must have at most 18 items"},
		{"RayCluster", "spec: {headGroupSpec: {template: {spec: {nodeName: mine}}}}", "spec.headGroupSpec.template.spec.nodeName"},
		{"RayCluster", "spec: {newFeature: {template: " + jobcases.Template("hidden") + "}}", `the container "hidden" is in 0 of the JobKind's pod sets`},
		{"PyTorchJob", "spec: {pytorchReplicaSpecs: {Worker: {replicas: -1}}}", "Invalid value"},
		{"PyTorchJob", "spec: {pytorchReplicaSpecs: {Master: {replicas: 2}}}", "a job has one master"},
		{"PyTorchJob", "spec: {elasticPolicy: {maxReplicas: 4, metrics: [{}]}}", "--allow-autoscaling"},
		{"TFJob", "spec: {tfReplicaSpecs: {Worker: {template: " + jobcases.Template("main") + "}}}", "a container named tensorflow"},
		{"TFJob", "spec: {tfReplicaSpecs: {Worker: {template: {spec: {containers: [{name: tensorflow, image: a, resources: {requests: {cpu: -1}}}]}}}}}", "spec.tfReplicaSpecs[Worker].template.spec.containers[0].resources"},
		{"TFJob", "spec: {tfReplicaSpecs: {Workers: {template: " + jobcases.Template("tensorflow") + "}}}", "spec.tfReplicaSpecs[Workers]: Forbidden"},
		{"TFJob", "spec: {tfReplicaSpecs: {Chief: null, Worker: null, PS: {template: " + jobcases.Template("tensorflow") + "}}}", "no role could end the job"},
		{"TFJob", longName, "with -ROLE-N after it"},
		{"PyTorchJob", longName, "with -ROLE-N after it"},
		{"PyTorchJob", "metadata: {name: " + strings.Repeat("a", 54) + "}", ""},
		{"XGBoostJob", longName, "with -ROLE-N after it"},
		{"PaddleJob", longName, "with -ROLE-N after it"},
		{"JAXJob", longName, "with -ROLE-N after it"},
		{"JAXJob", "spec: {jaxReplicaSpecs: {Worker: {replicas: 0}}}", "the job has no pods"},
		{"MPIJob", "spec: {mpiReplicaSpecs: {Launcher: null}}", "a job has one launcher"},
		{"MPIJob", longName, "with -worker-N after it"},
	} {
		expect(t, declared(t, c.kind).Validate(jobcases.Shipped(c.kind, c.patch)), c.want)
	}
}

func TestOverriddenFieldsAreWarnedOf(t *testing.T) {
	kind := declared(t, "RayJob")
	const patch = "spec: {shutdownAfterJobFinishes: false, ttlSecondsAfterFinished: 60, managedBy: kueue.x-k8s.io/multikueue}"
	warnings := fmt.Sprint(Warnings(kind, jobcases.Shipped("RayJob", patch)))
	spec := prepared(t, kind, patch).Object["spec"].(map[string]any)
	for field, want := range map[string]any{"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": nil, "managedBy": nil} {
		if spec[field] != want || !strings.Contains(warnings, "spec."+field+": ") {
			t.Errorf("%s is %v on the cluster, with the warnings %s", field, spec[field], warnings)
		}
	}
	if warnings := Warnings(kind, jobcases.Shipped("RayJob")); len(warnings) > 0 {
		t.Errorf("a plain job has the warnings %q", warnings)
	}
}

func TestWhatMayChangeOnADeclaredJob(t *testing.T) {
	kind := declared(t, "RayCluster")
	const otherImage = "spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: other}]}}}}"
	running, waiting := jobcases.Shipped("RayCluster"), jobcases.Shipped("RayCluster", "spec: {suspend: true}")
	expect(t, kind.ValidateUpdate(jobcases.Shipped("RayCluster", rayGroup("replicas: 4")), running), "")
	expect(t, kind.ValidateUpdate(waiting, running), "")
	expect(t, kind.ValidateUpdate(jobcases.Shipped("RayCluster", otherImage), running), "field is immutable once the job is admitted")
	expect(t, kind.ValidateUpdate(jobcases.Shipped("RayCluster", otherImage), waiting), "")
}

func conditions(types ...string) string {
	return "conditions: [{status: 'True', message: m, type: " + strings.Join(types, "}, {status: 'True', type: ") + "}]"
}

func TestWhatShippedKindsReadFromAStatus(t *testing.T) {
	ended := func(role string, phase corev1.PodPhase) []corev1.Pod {
		return []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{workload.PodSetLabel: role}}, Status: corev1.PodStatus{Phase: phase}}}
	}
	const counted = "replicaStatuses: {Master: {active: 1}, Worker: {active: 1, succeeded: 1}}, "
	for _, c := range []struct {
		kind, status string
		pods         []corev1.Pod
		want         string
	}{
		{"RayJob", "", nil, "halted"},
		{"RayJob", "jobDeploymentStatus: Suspending", nil, ""},
		{"RayJob", "jobDeploymentStatus: Suspended", nil, "halted"},
		{"RayJob", "jobDeploymentStatus: Running", nil, ""},
		{"RayJob", "jobDeploymentStatus: Running, jobStatus: RUNNING", nil, "ready"},
		{"RayJob", "jobDeploymentStatus: Running, jobStatus: SUCCEEDED", nil, "ready ending"},
		{"RayJob", "jobDeploymentStatus: Running, jobStatus: RUNNING", ended("submitter", corev1.PodSucceeded), "ready ending"},
		{"RayJob", "jobDeploymentStatus: Retrying, jobStatus: FAILED", nil, ""},
		{"RayJob", "jobDeploymentStatus: Complete, jobStatus: SUCCEEDED", nil, "Succeeded halted"},
		{"RayJob", "jobDeploymentStatus: Complete, jobStatus: STOPPED", nil, "Failed halted"},
		{"RayJob", "jobDeploymentStatus: ValidationFailed", nil, "Failed halted"},
		{"RayCluster", "state: suspended, " + conditions("HeadPodReady"), nil, ""},
		{"RayCluster", conditions("RayClusterSuspended"), nil, "halted"},
		{"RayCluster", "state: ready", nil, "ready"},
		{"PyTorchJob", counted + conditions("Running"), ended("worker", corev1.PodSucceeded), "ready"},
		{"PyTorchJob", counted + conditions("Suspended"), ended("master", corev1.PodSucceeded), "ready ending"},
		{"PyTorchJob", conditions("Suspended"), nil, "halted"},
		{"TFJob", conditions("Succeeded", "Failed"), nil, "Failed halted"},
		{"MPIJob", conditions("Failed"), nil, ""},
		{"MPIJob", "completionTime: now, " + conditions("Failed"), nil, "Failed halted"},
		{"MPIJob", conditions("Running"), ended("launcher", corev1.PodSucceeded), "ending"},
	} {
		kind := declared(t, c.kind)
		job := prepared(t, kind, "status: {"+c.status+"}")
		progress, _ := kind.Progress(job)
		got := []string{progress.Problem, string(progress.Outcome)}
		for _, fact := range []struct {
			name  string
			holds bool
		}{{"ready", progress.PodsReady}, {"ending", kind.IsEnding(job, c.pods)}, {"halted", kind.Halted(job, nil, c.pods)}} {
			if fact.holds {
				got = append(got, fact.name)
			}
		}
		if got := strings.Join(strings.Fields(strings.Join(got, " ")), " "); got != c.want {
			t.Errorf("%s with %s: got %q, want %q", c.kind, c.status, got, c.want)
		}
	}
}

func TestDeparture(t *testing.T) {
	kind := declared(t, "RayCluster", allowAutoscaling)
	const autoscaled = "spec: {enableInTreeAutoscaling: true}"
	admitted := prepared(t, kind, autoscaled)
	head := func(container string) string {
		return "spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: app, " + container + "}]}}}}"
	}
	for patch, want := range map[string]string{
		rayGroup("replicas: 5, maxReplicas: 5, scaleStrategy: {workersToDelete: [a]}"): "",
		head("resources: {requests: {cpu: 1000m}}, env: [], stdin: false"):             "",

		rayGroup("maxReplicas: 6"):                                                                                 "the role small can now have 6 pods, and was admitted with 5",
		rayGroup("maxReplicas: 5, numOfHosts: 2"):                                                                  "the role small can now have 10 pods",
		rayGroup("maxReplicas: 5, minReplicas: 9"):                                                                 "minReplicas",
		head("resources: {requests: {cpu: 2}}"):                                                                    "the pod template of the role head was changed",
		head("resources: {requests: {cpu: 1}}, securityContext: {privileged: true}"):                               "the pod template of the role head was changed",
		"spec: {autoscalerOptions: {securityContext: {privileged: true}}}":                                         "the pod template of the role head was changed",
		"spec: {workerGroupSpecs: [{groupName: new, maxReplicas: 1, template: " + jobcases.Template("ray") + "}]}": "the role new was added",
	} {
		got := kind.Departure(jobcases.Shipped("RayCluster", autoscaled, patch), admitted, kind.TemplateDigests(admitted))
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", patch, got, want)
		}
	}
}

// Running jobs have these in their Assignments, and would be stopped by a release that computes others.
func TestTemplateDigestsNeverChange(t *testing.T) {
	kind := declared(t, "RayCluster", allowAutoscaling)
	const want = "map[head:ab3f52c9dd86c662eb0446b4 small:4a3d0da8611f76d8e36216a3]"
	if got := fmt.Sprint(kind.TemplateDigests(prepared(t, kind))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

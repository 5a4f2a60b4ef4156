package kinds

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/test/jobcases"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var parsed map[string]any
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = utiljson.Unmarshal(converted, &parsed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// The e2e oracle compares every case's defaults with a cluster's. These pin what is written, and that
// nothing else is.
func TestDefault(t *testing.T) {
	for name, tt := range map[string]struct{ kind, edits, want string }{
		"Job": {"Job", `
spec: {managedBy: kueue.x-k8s.io/multikueue, template: {metadata: {labels: {app: x}}}}
container: {resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 1}}}`, `
apiVersion: batch/v1
kind: Job
metadata: {name: sample, labels: {app: x}}
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  suspend: false
  template:
    metadata: {labels: {app: x}}
    spec:
      containers:
      - name: main
        image: busybox:1.36
        imagePullPolicy: IfNotPresent
        resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "1"}}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30`},
		"JobSet": {"JobSet", `
set: {failurePolicy: {rules: [{action: FailJobSet}]}}
pod: {restartPolicy: null}
container: {resources: {requests: {cpu: 0.5}}}`, `
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: sample}
spec:
  failurePolicy: {restartStrategy: Recreate, rules: [{name: failurePolicyRule0, action: FailJobSet}]}
  network: {enableDNSHostnames: true, publishNotReadyAddresses: true}
  startupPolicy: {startupPolicyOrder: AnyOrder}
  successPolicy: {operator: All}
  replicatedJobs:
  - name: first
    groupName: default
    replicas: 1
    template:
      spec:
        completionMode: Indexed
        template:
          spec:
            containers: [{name: main, image: "busybox:1.36", resources: {requests: {cpu: 500m}}}]
            restartPolicy: OnFailure`},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(parse(t, tt.want), defaulted(jobcases.Build(t, tt.kind, tt.edits)).Object); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCanonicalQuantity(t *testing.T) {
	for _, tt := range []struct{ value, want any }{
		{0.5, "500m"},
		{int64(1_000_000_000), "1G"},
		{1.5e9, "1500M"},
		{" 1Gi ", "1Gi"},
		{"1000E", "1000E"},
		{"4GB", nil},
		{true, nil},
	} {
		if got := canonicalQuantity(tt.value, false); got != tt.want {
			t.Errorf("canonicalQuantity(%#v) = %#v, want %#v", tt.value, got, tt.want)
		}
	}
}

func TestImpliedDefaults(t *testing.T) {
	for _, kind := range All() {
		job := jobcases.Build(t, kind.Name(), "spec: {podFailurePolicy: {}}")
		ImpliedDefaults(kind)(job.Object)
		part := kind.Parts(job)[0]
		got := []any{part.Spec()["podReplacementPolicy"], part.Spec()["manualSelector"], part.Spec()["managedBy"], part.PodSpec()["hostUsers"]}
		if diff := cmp.Diff([]any{"Failed", false, "kubernetes.io/job-controller", true}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind.Name(), diff)
		}
	}
}

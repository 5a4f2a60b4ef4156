package kinds

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

func parseInto[T any](t *testing.T, text string) *T {
	t.Helper()
	typed, unknown, errs := read[T](parse(t, text), nil)
	if len(errs)+len(unknown) > 0 {
		t.Fatal(errs, unknown)
	}
	return typed
}

func TestFor(t *testing.T) {
	for resource, want := range map[string]Kind{"jobs.batch": Job(), "jobsets.jobset.x-k8s.io": JobSet(), "jobs.example.com": nil} {
		if got, ok := For(schema.ParseGroupResource(resource)); got != want || ok != (want != nil) {
			t.Errorf("For(%s) = %v, %t", resource, got, ok)
		}
	}
}

func TestPods(t *testing.T) {
	for name, tt := range map[string]struct {
		kind, edits string
		want        int32
	}{
		"no defaults":            {"Job", "", 1},
		"work queue":             {"Job", "spec: {parallelism: 3}", 3},
		"one at a time":          {"Job", "spec: {completions: 3}", 1},
		"fewer completions":      {"Job", "spec: {parallelism: 5, completions: 2}", 2},
		"paused":                 {"Job", "spec: {parallelism: 0}", 0},
		"negative":               {"Job", "spec: {parallelism: -3}", 0},
		"beyond 32 bits":         {"Job", "spec: {parallelism: 4294967297}", math.MaxInt32},
		"replicas":               {"JobSet", "replicated: {replicas: 3}\nspec: {parallelism: 2, completions: 4}", 6},
		"one replica by default": {"JobSet", "", 1},
		"no replicas":            {"JobSet", "replicated: {replicas: 0}", 0},
		"product beyond 32 bits": {"JobSet", "replicated: {replicas: 65536}\nspec: {parallelism: 65536}", math.MaxInt32},
	} {
		job := jobcases.Build(t, tt.kind, tt.edits)
		if got := kindOf(job).Parts(job)[0].Pods(); got != tt.want {
			t.Errorf("%s: got %d pods, want %d", name, got, tt.want)
		}
	}
}

func TestPartsSkipWhatIsMalformed(t *testing.T) {
	job := jobcases.Build(t, "JobSet", `set: {replicatedJobs: [7, {name: bare}, {name: whole, replicas: 2, template: {spec: {template: {spec: 7}}}}]}`)
	parts := JobSet().Parts(job)
	if len(parts) != 1 || parts[0].Name != "whole" || parts[0].Replicas != 2 {
		t.Fatalf("got %+v, want only the part named whole", parts)
	}
	const want = "spec.replicatedJobs[2].template.spec.template.spec: Invalid value: 7"
	if _, err := parts[0].PodTemplate(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestPartsAreViews(t *testing.T) {
	for _, kind := range All() {
		job := jobcases.Build(t, kind.Name(), "")
		part := kind.Parts(job)[0]
		part.SetPodLabel("a", "b")
		part.SetPodAnnotation("c", "d")
		part.PodSpec()["hostname"] = "e"
		SetSuspended(job, true)

		template, err := kind.Parts(job)[0].PodTemplate()
		if err != nil || template.Labels["a"] != "b" || template.Annotations["c"] != "d" || template.Spec.Hostname != "e" || !Suspended(job) {
			t.Errorf("%s: got %v, %v", kind.Name(), job, err)
		}
	}
}

func TestPodRequests(t *testing.T) {
	for name, tt := range map[string]struct {
		pod  string
		want map[corev1.ResourceName]string
	}{
		"containers add up": {
			`containers: [{resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 500m}, limits: {cpu: 4}}}]`,
			map[corev1.ResourceName]string{"cpu": "1500m"},
		},
		"a limit stands in": {
			`containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 2, nvidia.com/gpu: 8}}}]`,
			map[corev1.ResourceName]string{"cpu": "0", "nvidia.com/gpu": "8"},
		},
		"largest init container": {
			`{initContainers: [{resources: {limits: {cpu: 3}}}, {resources: {requests: {cpu: 2}}}], containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}]}`,
			map[corev1.ResourceName]string{"cpu": "3", "memory": "1Gi"},
		},
		"sidecar and overhead": {
			`{overhead: {cpu: 100m}, initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}], containers: [{resources: {requests: {cpu: 1}}}]}`,
			map[corev1.ResourceName]string{"cpu": "2100m"},
		},
		"pod-level request": {
			`{resources: {requests: {cpu: 4}}, containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}]}`,
			map[corev1.ResourceName]string{"cpu": "4", "memory": "1Gi"},
		},
		"pod-level limits": {
			`{resources: {limits: {cpu: 4, memory: 2Gi, hugepages-2Mi: 8Mi}}, containers: [{resources: {limits: {cpu: 1, hugepages-2Mi: 2Mi}}}]}`,
			map[corev1.ResourceName]string{"cpu": "1", "memory": "2Gi", "hugepages-2Mi": "8Mi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := parseInto[corev1.PodSpec](t, tt.pod)
			got := map[corev1.ResourceName]string{}
			for name, quantity := range PodRequests(pod) {
				got[name] = quantity.String()
			}
			if diff := cmp.Diff(tt.want, got) + cmp.Diff(parseInto[corev1.PodSpec](t, tt.pod), pod); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestQueueName(t *testing.T) {
	for edits, want := range map[string]string{
		"": "",
		"metadata: {annotations: {kueue.x-k8s.io/queue-name: old}}":                                           "old",
		"metadata: {annotations: {kueue.x-k8s.io/queue-name: old}, labels: {kueue.x-k8s.io/queue-name: new}}": "new",
	} {
		if got := QueueName(jobcases.Build(t, "Job", edits)); got != want {
			t.Errorf("%s: got %q, want %q", edits, got, want)
		}
	}
}

func TestDependencies(t *testing.T) {
	first := parseInto[corev1.PodSpec](t, `
serviceAccount: runner
imagePullSecrets: [{name: pull}, {}]
initContainers: [{envFrom: [{configMapRef: {name: init}}, {secretRef: {name: mixed, optional: true}}]}]
containers:
- env:
  - {valueFrom: {configMapKeyRef: {name: key, optional: true}}}
  - {valueFrom: {secretKeyRef: {name: key}}}
  - {value: plain}
volumes:
- configMap: {name: kube-root-ca.crt}
- configMap: {name: volume}
- projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected, optional: true}}]}
- csi: {nodePublishSecretRef: {name: csi}}
- azureFile: {secretName: azure}`)
	second := parseInto[corev1.PodSpec](t, `{serviceAccountName: default, volumes: [{secret: {secretName: mixed}}, {secret: {secretName: key, optional: true}}]}`)

	want := []workload.Dependency{
		{Kind: "ConfigMap", Name: "init"},
		{Kind: "ConfigMap", Name: "key", Optional: true},
		{Kind: "ConfigMap", Name: "projected"},
		{Kind: "ConfigMap", Name: "volume"},
		{Kind: "Secret", Name: "azure"},
		{Kind: "Secret", Name: "csi"},
		{Kind: "Secret", Name: "key"},
		{Kind: "Secret", Name: "mixed"},
		{Kind: "Secret", Name: "projected", Optional: true},
		{Kind: "Secret", Name: "pull", Optional: true},
		{Kind: "ServiceAccount", Name: "runner"},
	}
	if diff := cmp.Diff(want, Dependencies(first, second)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// requiredTerms describes each part's required pod affinity terms.
func requiredTerms(t *testing.T, job *unstructured.Unstructured) (described []string) {
	t.Helper()
	for _, part := range kindOf(job).Parts(job) {
		template, err := part.PodTemplate()
		if err != nil {
			t.Fatal(err)
		}
		describe := func(relation string, terms []corev1.PodAffinityTerm) {
			for _, term := range terms {
				labels := orZero(term.LabelSelector).MatchLabels
				described = append(described, fmt.Sprintf("%s %s by %s: %s/%s",
					part.Name, relation, term.TopologyKey, labels[workload.AssignmentLabel], labels[workload.PodSetLabel]))
			}
		}
		affinity := orZero(template.Spec.Affinity)
		describe("apart", orZero(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
		describe("together", orZero(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return described
}

func TestAddSpread(t *testing.T) {
	for name, tt := range map[string]struct {
		kind, edits string
		want        []string
	}{
		"no annotations": {"Job", "", nil},
		"after the user's own": {"Job", `
metadata: {annotations: {workload.kcp.io/one-pod-per: node}}
pod: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: own}]}}}`,
			[]string{"main apart by own: /", "main apart by node: run-1/"}},
		"both": {"Job", "metadata: {annotations: {workload.kcp.io/one-pod-per: node, workload.kcp.io/colocate-on: zone}}",
			[]string{"main apart by node: run-1/", "main together by zone: run-1/"}},
		"a set and one of its templates": {"JobSet", `
metadata: {annotations: {workload.kcp.io/colocate-on: zone}}
second: {template: {metadata: {annotations: {workload.kcp.io/one-pod-per: node}}}}`,
			[]string{"first together by zone: run-1/", "second apart by node: run-1/second", "second together by zone: run-1/"}},
	} {
		t.Run(name, func(t *testing.T) {
			job := jobcases.Build(t, tt.kind, tt.edits)
			AddSpread(kindOf(job), job, "run-1")
			if diff := cmp.Diff(tt.want, requiredTerms(t, job)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

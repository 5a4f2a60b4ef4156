package jobcases

import (
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
)

// Template returns, in YAML, a pod template whose one container has this name and requests one CPU.
func Template(container string) string {
	return "{spec: {containers: [{name: " + container + ", image: app, resources: {requests: {cpu: 1}}}]}}"
}

func rayCluster() string {
	return "{headGroupSpec: {template: " + Template("ray") + "}, workerGroupSpecs: [{groupName: small, replicas: 2, maxReplicas: 5, template: " + Template("ray") + "}]}"
}

func roles(field, container, leader string) string {
	workers := "Worker: {replicas: 2, template: " + Template(container) + "}"
	if leader == "" {
		return "{" + field + ": {" + workers + "}}"
	}
	return "{" + field + ": {" + leader + ": {replicas: 1, template: " + Template(container) + "}, " + workers + "}}"
}

// shippedSpecs each have two workers.
var shippedSpecs = map[string]string{
	"RayJob":     "{entrypoint: run, rayClusterSpec: " + rayCluster() + "}",
	"RayCluster": rayCluster(),
	"PyTorchJob": roles("pytorchReplicaSpecs", "pytorch", "Master"),
	"TFJob":      roles("tfReplicaSpecs", "tensorflow", "Chief"),
	"XGBoostJob": roles("xgbReplicaSpecs", "xgboost", "Master"),
	"PaddleJob":  roles("paddleReplicaSpecs", "paddle", "Master"),
	"JAXJob":     roles("jaxReplicaSpecs", "jax", ""),
	"MPIJob":     roles("mpiReplicaSpecs", "mpi", "Launcher"),
}

// Description returns the shipped JobKind of a kind such as RayJob.
func Description(kind string) *workload.JobKind {
	all := shipped.Shipped()
	return &all[slices.IndexFunc(all, func(other workload.JobKind) bool { return other.Spec.Kind == kind })]
}

// Shipped returns a small, valid job of a shipped kind, after merge patches in YAML.
func Shipped(kind string, patches ...string) *unstructured.Unstructured {
	apiVersion := Description(kind).Resource().GroupVersion().String()
	base := "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: job, namespace: default}, spec: " + shippedSpecs[kind] + "}"
	return Patched(base, patches...)
}

// Patched returns a manifest after merge patches, all in YAML.
func Patched(base string, patches ...string) *unstructured.Unstructured {
	document, err := yaml.YAMLToJSON([]byte(base))
	utilruntime.Must(err)
	for _, patch := range patches {
		encoded, err := yaml.YAMLToJSON([]byte(patch))
		utilruntime.Must(err)
		document, err = jsonpatch.MergePatch(document, encoded)
		utilruntime.Must(err)
	}
	job := &unstructured.Unstructured{}
	utilruntime.Must(job.UnmarshalJSON(document))
	return job
}

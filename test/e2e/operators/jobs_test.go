package operators

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

type fields = map[string]any

// shippedKind builds small jobs of one kind.
type shippedKind struct {
	schema.GroupVersionKind
	operator sandbox.Operator
	spec     func(template corev1.PodTemplateSpec) fields
	// pods is how many a job runs. Two of them have the role worker.
	pods int
	// driver is the role whose end is the job's. It is empty if the kind never ends.
	driver string
	// succeeded and failed are what the operator then says, at a JSONPath.
	statusPath, succeeded, failed string
}

func (k shippedKind) build(name string, options ...harness.Option) *unstructured.Unstructured {
	options = append(options, harness.Queue("default"))
	return harness.Custom(k.GroupVersionKind, name, options, func(template corev1.PodTemplateSpec, _ int32) any { return k.spec(template) })
}

const trueConditions = `{.status.conditions[?(@.status=="True")].type}`

var (
	rayJob = shippedKind{
		GroupVersionKind: schema.GroupVersionKind{Group: "ray.io", Version: "v1", Kind: "RayJob"}, operator: sandbox.KubeRay,
		spec: func(template corev1.PodTemplateSpec) fields {
			return fields{"entrypoint": "true", "rayClusterSpec": rayClusterSpec(template), "submitterPodTemplate": template, "submitterConfig": fields{"backoffLimit": 0}}
		},
		pods: 4, driver: "submitter", statusPath: "{.status.jobDeploymentStatus}", succeeded: "Complete", failed: "Failed",
	}
	rayCluster = shippedKind{
		GroupVersionKind: rayJob.GroupVersion().WithKind("RayCluster"), operator: sandbox.KubeRay, spec: rayClusterSpec, pods: 3,
	}
	mpiJob = shippedKind{
		GroupVersionKind: schema.GroupVersionKind{Group: "kubeflow.org", Version: "v2beta1", Kind: "MPIJob"}, operator: sandbox.MPIOperator,
		spec: func(template corev1.PodTemplateSpec) fields {
			return fields{
				"runPolicy":       fields{"backoffLimit": 0},
				"mpiReplicaSpecs": fields{"Launcher": replicas(1, template), "Worker": replicas(2, serving(template))},
			}
		},
		pods: 3, driver: "launcher", statusPath: trueConditions, succeeded: "Succeeded", failed: "Failed",
	}
	shippedKinds = []shippedKind{
		rayJob, rayCluster, mpiJob,
		trainingKind("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master"),
		trainingKind("TFJob", "tfReplicaSpecs", "tensorflow", "Chief"),
		trainingKind("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master"),
		trainingKind("PaddleJob", "paddleReplicaSpecs", "paddle", "Master"),
		trainingKind("JAXJob", "jaxReplicaSpecs", "jax", ""),
	}
)

// trainingKind's workers outlive its leader, if it has one.
func trainingKind(name, field, container, leader string) shippedKind {
	kind := shippedKind{
		GroupVersionKind: schema.GroupVersionKind{Group: "kubeflow.org", Version: "v1", Kind: name}, operator: sandbox.TrainingOperator,
		pods: 2, driver: "worker", statusPath: trueConditions, succeeded: "Succeeded", failed: "Failed",
	}
	if leader != "" {
		kind.pods, kind.driver = 3, strings.ToLower(leader)
	}
	kind.spec = func(template corev1.PodTemplateSpec) fields {
		template.Spec.Containers[0].Name = container
		if leader == "" {
			return fields{field: fields{"Worker": replicas(2, template)}}
		}
		return fields{field: fields{leader: replicas(1, template), "Worker": replicas(2, serving(template))}}
	}
	return kind
}

func replicas(count int, template corev1.PodTemplateSpec) fields {
	return fields{"replicas": count, "restartPolicy": "Never", "template": template}
}

// serving returns a template whose pods run until they are deleted.
func serving(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	template.Annotations[sandbox.RunForAnnotation] = "1h"
	return template
}

func rayClusterSpec(template corev1.PodTemplateSpec) fields {
	template = serving(template)
	template.Spec.RestartPolicy = ""
	return fields{
		"headGroupSpec":    fields{"template": template},
		"workerGroupSpecs": []fields{{"groupName": "worker", "replicas": 2, "maxReplicas": 3, "template": template}},
	}
}

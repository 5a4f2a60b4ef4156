package kinds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/internal/tree"
)

// Exclusion is how pods stand to JobSet's exclusive placement, by which each Job gets a domain of the topology
// that no other JobSet's pod of the same priority may share.
type Exclusion struct {
	// Applies is false for pods that are not a JobSet's. They may go anywhere.
	Applies bool
	// TopologyKey is empty unless the pods need domains to themselves, each for PodsPerDomain of them.
	TopologyKey   string
	PodsPerDomain int32
}

func (jobKind) Exclusion(*unstructured.Unstructured, Part) Exclusion { return Exclusion{} }

func (jobSetKind) Exclusion(job *unstructured.Unstructured, part Part) Exclusion {
	exclusion := Exclusion{Applies: true}
	var bySelector bool
	// The replicated job's key takes the place of the JobSet's.
	for _, object := range []map[string]any{job.Object, part.Job} {
		annotations := tree.Object(object, "metadata", "annotations")
		if key, _ := annotations[jobset.ExclusiveKey].(string); key != "" {
			exclusion.TopologyKey = key
			exclusion.PodsPerDomain = part.podsPerJob()
			bySelector = bySelector || annotations[jobset.NodeSelectorStrategyKey] != nil
		}
	}
	if bySelector {
		// The cluster's administrator has labelled nodes for each Job, and no affinity keeps others away.
		return Exclusion{Applies: true}
	}
	return exclusion
}

// ExclusionOfPod reads a pod on a cluster. It leaves PodsPerDomain at zero.
func ExclusionOfPod(pod *corev1.Pod) Exclusion {
	exclusion := Exclusion{Applies: pod.Labels[jobset.JobKey] != ""}
	if _, bySelector := pod.Annotations[jobset.NodeSelectorStrategyKey]; exclusion.Applies && !bySelector {
		exclusion.TopologyKey = pod.Annotations[jobset.ExclusiveKey]
	}
	return exclusion
}

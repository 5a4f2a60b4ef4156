package kinds

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// Spread holds the topology keys of the one-pod-per and colocate-on annotations.
type Spread struct {
	OnePodPer  string
	ColocateOn string
}

// JobSpread returns what the job asks for all of its pods.
func JobSpread(job *unstructured.Unstructured) Spread {
	return spreadOf(job.Object)
}

// Spread returns what a replicated job's template asks for its own pods. A Job has only JobSpread.
func (p Part) Spread() Spread {
	if p.Path == nil {
		return Spread{}
	}
	return spreadOf(p.Job)
}

func spreadOf(job map[string]any) Spread {
	annotations := tree.Object(job, "metadata", "annotations")
	var spread Spread
	spread.OnePodPer, _ = annotations[workload.OnePodPerAnnotation].(string)
	spread.ColocateOn, _ = annotations[workload.ColocateOnAnnotation].(string)
	return spread
}

// AddSpread turns the annotations into required affinity terms, after the user's own. The terms
// select pods by the labels that name their Assignment and pod set.
func AddSpread(kind Kind, job *unstructured.Unstructured, assignment string) {
	for _, part := range kind.Parts(job) {
		part.addSpread(JobSpread(job), map[string]any{workload.AssignmentLabel: assignment})
		part.addSpread(part.Spread(), map[string]any{workload.AssignmentLabel: assignment, workload.PodSetLabel: part.Name})
	}
}

func (p Part) addSpread(spread Spread, podLabels map[string]any) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	for affinityName, topologyKey := range map[string]string{"podAntiAffinity": spread.OnePodPer, "podAffinity": spread.ColocateOn} {
		if topologyKey == "" {
			continue
		}
		affinity := tree.Ensure(p.PodSpec(), "affinity", affinityName)
		terms, _ := affinity[required].([]any)
		affinity[required] = append(terms, map[string]any{
			"topologyKey":   topologyKey,
			"labelSelector": map[string]any{"matchLabels": maps.Clone(podLabels)},
		})
	}
}

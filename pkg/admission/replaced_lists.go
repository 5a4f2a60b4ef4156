package admission

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// restoreReplacedLists lets an unchanged manifest apply twice on a kcp that replaces the lists in a strategic merge
// patch instead of merging them, as v0.32 does. kubectl sends such a patch for any value that is stored in
// another spelling, such as cpu: 0.5 for 500m, and the Job would keep nothing of its containers but that value.
// Only built-in kinds take these patches.
func (s submission) restoreReplacedLists() {
	if s.old == nil || s.kind != kinds.Job() {
		return
	}
	submitted, stored := podSpecOf(s.job), podSpecOf(s.old)
	for _, list := range []string{"initContainers", "containers", "volumes"} {
		if s.onlyRespells(list) {
			submitted[list] = runtime.DeepCopyJSONValue(stored[list])
		}
	}
}

// onlyRespells reports whether a list in the pod's spec is a patch that changes nothing. A list that
// was meant to replace the stored one is left for validation to judge.
func (s submission) onlyRespells(list string) bool {
	items, _ := podSpecOf(s.job)[list].([]any)
	return len(items) > 0 && !slices.ContainsFunc(items, func(item any) bool { return !s.respells(list, item) })
}

func (s submission) respells(list string, item any) bool {
	// An image has one spelling, so only a whole container or a real change names one.
	if fields, _ := item.(map[string]any); list != "volumes" && fields["image"] != nil {
		return false
	}
	merged := s.old.DeepCopy()
	patch := runtime.DeepCopyJSON(map[string]any{list: []any{item}})
	spec, err := strategicpatch.StrategicMergeMapPatch(podSpecOf(merged), patch, &corev1.PodSpec{})
	// A patch never repeats what is stored.
	if err != nil || reflect.DeepEqual(spec[list], podSpecOf(s.old)[list]) {
		return false
	}
	tree.Ensure(merged.Object, "spec", "template", "spec")[list] = spec[list]
	stored := s.old.DeepCopy()
	s.kind.Default(merged)
	s.kind.Default(stored)
	return reflect.DeepEqual(podSpecOf(merged)[list], podSpecOf(stored)[list])
}

func podSpecOf(job *unstructured.Unstructured) map[string]any {
	return tree.Object(job.Object, "spec", "template", "spec")
}

package job

import (
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// fill writes the job into an Assignment whose name, attempt and admission are set. After an objection the
// Assignment is not to be used.
func (s *snapshot) fill(a *workload.Assignment, schema fleet.Schema) (objection string) {
	manifest, objection := schema.Fit(s.portable(a.Name), kinds.ImpliedDefaults(s.key.Kind))
	if objection != "" {
		return objection
	}
	for _, part := range s.key.Kind.Parts(manifest) {
		part.SetPodAnnotation(workload.AttemptAnnotation, strconv.Itoa(int(a.Spec.Attempt)))
		addFlavor(part, a.Spec.Admission)
	}
	a.Spec.Manifest = assign.Encode(manifest.Object)
	a.Spec.SourceSpec = new(s.request.spec)
	a.Spec.SourceAnnotations = s.request.spread
	a.Spec.Claims = s.needs.Claims

	// A job on its cluster keeps the pull secrets that it inherited, whatever its account names now.
	if a.Status.UID == "" {
		a.Spec.Dependencies = nil
	}
	kept := sets.New(a.Spec.Dependencies...)
	for _, dependency := range s.needs.Dependencies {
		if !kept.Has(dependency) {
			a.Spec.Dependencies = append(a.Spec.Dependencies, dependency)
		}
	}
	return ""
}

// portable returns what of the job travels to any cluster.
func (s *snapshot) portable(assignment string) *unstructured.Unstructured {
	source := s.request.job
	job := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSONValue(source.Object["spec"])}}
	job.SetGroupVersionKind(source.GroupVersionKind())
	job.SetName(source.GetName())
	job.SetLabels(source.GetLabels())
	job.SetAnnotations(source.GetAnnotations())
	kinds.AddSpread(s.key.Kind, job, assignment)

	spec := tree.Ensure(job.Object, "spec")
	// The syncer suspends and resumes. With managedBy set, the cluster's controller would ignore the job.
	delete(spec, "suspend")
	delete(spec, "managedBy")
	// A TTL is enforced in the workspace. On the cluster it would delete the job's result and logs.
	delete(spec, "ttlSecondsAfterFinished")

	assign.TrimMetadata(tree.Object(job.Object, "metadata"))
	for i, part := range s.key.Kind.Parts(job) {
		assign.TrimMetadata(tree.Object(part.Job, "metadata"))
		assign.TrimMetadata(part.PodMetadata())
		s.needs.InheritAccount(part.PodSpec(), s.request.templates[i])
	}
	return job
}

// addFlavor adds the admitted flavors' node labels and tolerations to the user's own.
func addFlavor(part kinds.Part, admission *workload.Admission) {
	pod := part.PodSpec()
	for _, podSet := range ptr.Deref(admission, workload.Admission{}).PodSets {
		if podSet.Name != part.Name {
			continue
		}
		for key, value := range podSet.NodeSelector {
			tree.Ensure(pod, "nodeSelector")[key] = value
		}
		for _, toleration := range podSet.Tolerations {
			// A Toleration always converts.
			added, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
			tolerations, _ := pod["tolerations"].([]any)
			pod["tolerations"] = append(tolerations, added)
		}
	}
}

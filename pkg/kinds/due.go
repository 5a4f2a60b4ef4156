package kinds

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/internal/tree"
)

// Creation is an object that a job's controller should have created by now, for trying in a dry run.
type Creation struct {
	Resource schema.GroupVersionResource
	// Object has a name only if the controller would give it that very name. It is then due only if it does not exist.
	Object *unstructured.Unstructured
	// IsPartial is true if an operator completes the object, so that it may be invalid as it stands.
	IsPartial bool
}

// newCreation copies a template, which has metadata and a spec, into the job's namespace.
func newCreation(resource schema.GroupVersionResource, kind string, job *unstructured.Unstructured, template map[string]any) Creation {
	object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(template)}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetNamespace(job.GetNamespace())
	object.SetName("")
	// A cluster's policies may go by names and owners, so these are the controller's own.
	object.SetGenerateName(job.GetName() + "-")
	owner := metav1.NewControllerRef(job, job.GroupVersionKind())
	// Some clusters want a further right for this, which the syncer lacks.
	owner.BlockOwnerDeletion = nil
	object.SetOwnerReferences([]metav1.OwnerReference{*owner})
	return Creation{Resource: resource, Object: object}
}

func (k jobKind) Due(job *unstructured.Unstructured, _ []unstructured.Unstructured, pods []corev1.Pod) []Creation {
	progress, err := k.Progress(job)
	spec, status := tree.Object(job.Object, "spec"), tree.Object(job.Object, "status")
	// The controller sets the start time in the pass in which it first tries to create pods.
	isAtWork := err == nil && status["startTime"] != nil && !Suspended(job) && job.GetDeletionTimestamp() == nil
	// Without completions, no pod is replaced after the first success.
	isWindingDown := progress.Outcome != "" || progress.Deciding || spec["completions"] == nil && count(status, "succeeded", 0) > 0
	var unfinished int32
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			unfinished++
		}
	}
	if !isAtWork || isWindingDown || max(unfinished, count(status, "active", 0)) >= progress.NeededPods[jobPodSet] {
		return nil
	}
	pod := newCreation(corev1.SchemeGroupVersion.WithResource("pods"), "Pod", job, tree.Object(spec, "template"))
	if spec["completionMode"] == string(batchv1.IndexedCompletion) {
		// JobSet's webhook refuses the other pods of an exclusive Job for as long as the first has no node, which is no verdict.
		tree.Ensure(pod.Object.Object, "metadata", "annotations")[batchv1.JobCompletionIndexAnnotation] = "0"
	}
	return []Creation{pod}
}

func (k jobSetKind) Due(job *unstructured.Unstructured, children []unstructured.Unstructured, pods []corev1.Pod) []Creation {
	if progress, err := k.Progress(job); err != nil || progress.Outcome != "" || Suspended(job) {
		return nil
	}
	created := map[string]int32{}
	for _, child := range children {
		created[child.GetLabels()[jobset.ReplicatedJobNameKey]]++
		own := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, &child) })
		if due := Job().Due(&child, nil, own); len(due) > 0 {
			return due
		}
	}
	for _, part := range k.Parts(job) {
		hasBegun := created[part.Name] > 0 || k.hasItsTurn(job, part.Name)
		if hasBegun && created[part.Name] < part.Replicas {
			return append(prerequisites(job), missingChild(job, part, children))
		}
	}
	return nil
}

// hasItsTurn reports whether the replicated jobs that one waits for have come far enough.
func (k jobSetKind) hasItsTurn(job *unstructured.Unstructured, name string) bool {
	spec := tree.Object(job.Object, "spec")
	inOrder := tree.Object(spec, "startupPolicy")["startupPolicyOrder"] == string(jobset.InOrder)
	awaited := map[any]any{}
	for _, replicated := range tree.Objects(spec, "replicatedJobs") {
		if replicated["name"] == name {
			for _, dependency := range tree.Objects(replicated, "dependsOn") {
				awaited[dependency["name"]] = dependency["status"]
			}
			break
		}
		if inOrder {
			awaited[replicated["name"]] = string(jobset.DependencyReady)
		}
	}
	reached := map[any]int32{}
	for _, children := range tree.Objects(tree.Object(job.Object, "status"), "replicatedJobsStatus") {
		reached[children["name"]] = count(children, "succeeded", 0)
		if awaited[children["name"]] == string(jobset.DependencyReady) {
			reached[children["name"]] += count(children, "ready", 0)
		}
	}
	return !slices.ContainsFunc(k.Parts(job), func(part Part) bool { return awaited[part.Name] != nil && reached[part.Name] < part.Replicas })
}

// prerequisites are what JobSet's controller creates before any Job.
func prerequisites(job *unstructured.Unstructured) []Creation {
	var creations []Creation
	add := func(resource, kind, name string, template map[string]any) {
		creation := newCreation(corev1.SchemeGroupVersion.WithResource(resource), kind, job, template)
		creation.Object.SetName(name)
		creations = append(creations, creation)
	}
	for _, claim := range claimTemplates(job) {
		add("persistentvolumeclaims", "PersistentVolumeClaim", claim.GetName()+"-"+job.GetName(), claim.Object)
	}
	if network := tree.Object(job.Object, "spec", "network"); network["enableDNSHostnames"] == true {
		name, _ := network["subdomain"].(string)
		if name == "" {
			name = job.GetName()
		}
		add("services", "Service", name, map[string]any{"spec": map[string]any{"clusterIP": corev1.ClusterIPNone}})
	}
	return creations
}

func claimTemplates(job *unstructured.Unstructured) []unstructured.Unstructured {
	var claims []unstructured.Unstructured
	for _, policy := range tree.Objects(tree.Object(job.Object, "spec"), "volumeClaimPolicies") {
		for _, template := range tree.Objects(policy, "templates") {
			claims = append(claims, unstructured.Unstructured{Object: template})
		}
	}
	return claims
}

// missingChild is the first that a replicated job lacks. It has the volumes that the controller adds, without which
// its mounts would be invalid.
func missingChild(job *unstructured.Unstructured, part Part, children []unstructured.Unstructured) Creation {
	child := newCreation(Job().Resource(), Job().Name(), job, part.Job)
	taken := sets.New[string]()
	for _, other := range children {
		taken.Insert(other.GetName())
	}
	for index := 0; index == 0 || taken.Has(child.Object.GetName()); index++ {
		child.Object.SetName(fmt.Sprintf("%s-%s-%d", job.GetName(), part.Name, index))
	}
	pod := Job().Parts(child.Object)[0].PodSpec()
	for _, claim := range claimTemplates(job) {
		volumes, _ := pod["volumes"].([]any)
		source := map[string]any{"claimName": claim.GetName() + "-" + job.GetName()}
		pod["volumes"] = append(volumes, map[string]any{"name": claim.GetName(), "persistentVolumeClaim": source})
	}
	return child
}

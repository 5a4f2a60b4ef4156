package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

const kueuePrefix = "kueue.x-k8s.io/"

// Warnings returns what is accepted in a job and will not do what its author expects. It takes the
// job as it was submitted, before Default.
func Warnings(kind Kind, submitted *unstructured.Unstructured) []string {
	var warnings []string
	if kind.Declared() == nil && tree.Object(submitted.Object, "spec")["managedBy"] == multiKueueController {
		warnings = append(warnings, "spec.managedBy: removed, because jobferry and not MultiKueue sends the job to a cluster")
	}
	warnings = append(warnings, idleKeys(tree.Object(submitted.Object, "metadata"), field.NewPath("metadata"),
		[]string{QueueNameLabel, PriorityClassLabel, MaxExecTimeLabel},
		append(HubAnnotations(), QueueNameLabel, workload.TargetSelectorAnnotation, workload.FailoverAfterAnnotation,
			workload.OnePodPerAnnotation, workload.ColocateOnAnnotation, workload.UnrecordedAnnotation, workload.OnMoveAnnotation))...)
	if kind.Carrier() == nil && submitted.GetAnnotations()[workload.OnMoveAnnotation] == string(workload.OnMoveResume) {
		warnings = append(warnings, fmt.Sprintf("metadata.annotations[%s]: a %s cannot take its progress to another cluster, so this means %s",
			workload.OnMoveAnnotation, kind.Name(), workload.OnMoveStay))
	}
	for _, part := range kind.Parts(submitted) {
		if part.Path != nil {
			warnings = append(warnings, idleKeys(tree.Object(part.Job, "metadata"), part.Path.Child("metadata"),
				nil, []string{workload.OnePodPerAnnotation, workload.ColocateOnAnnotation})...)
		}
		warnings = append(warnings, idleKeys(tree.Object(part.Job, "spec", "template", "metadata"), part.TemplatePath().Child("metadata"), nil, topologyAnnotations)...)
	}
	warnings = append(warnings, kind.warnings(submitted)...)
	return warnings[:min(len(warnings), maxErrors)]
}

// idleKeys warns of Kueue's and jobferry's labels and annotations, other than those that count here.
func idleKeys(metadata map[string]any, path *field.Path, labels, annotations []string) (warnings []string) {
	for where, effective := range map[string][]string{"labels": labels, "annotations": annotations} {
		for key := range tree.Object(metadata, where) {
			if advice := adviceOn(key); advice != "" && !slices.Contains(effective, key) {
				warnings = append(warnings, fmt.Sprintf("%s: has no effect: %s", path.Child(where).Key(shorten(key, maxQuotedBytes)), advice))
			}
		}
	}
	slices.Sort(warnings)
	return warnings
}

// adviceOn says why a key does nothing, or returns "" if it is neither Kueue's nor jobferry's.
func adviceOn(key string) string {
	switch key {
	case QueueNameLabel, PriorityClassLabel, MaxExecTimeLabel:
		return "set it as a label of the job itself"
	case workload.TargetSelectorAnnotation, workload.FailoverAfterAnnotation, workload.OnMoveAnnotation:
		return "set it as an annotation of the job itself"
	case workload.ReserveAfterAnnotation, workload.MinRunTimeAnnotation:
		return "the provider sets it on a ClusterQueue"
	case workload.OnePodPerAnnotation, workload.ColocateOnAnnotation:
		return "set it as an annotation of the job, or of a replicated job's template"
	case kueuePrefix + "job-min-parallelism", kueuePrefix + "job-completions-equal-parallelism":
		return "jobferry admits a job whole, never in part"
	case kueuePrefix + "prebuilt-workload-name":
		return "jobferry makes each job's Workload itself"
	}
	switch {
	case slices.Contains(topologyAnnotations, key):
		return "set it as an annotation of the pod template"
	case strings.HasPrefix(key, kueuePrefix+"podset-slice-"):
		return "slices are not supported; make each a replicated job of its own, with " + kueue.PodSetRequiredTopologyAnnotation
	case strings.HasPrefix(key, kueuePrefix):
		return "jobferry does not implement it, and it does not reach the cluster"
	case strings.HasPrefix(key, workload.KeyPrefix):
		return "jobferry has no such setting; check its spelling"
	}
	return ""
}

func (jobKind) warnings(*unstructured.Unstructured) []string { return nil }

// A JobSet that is refused gets no warnings.
func (k jobSetKind) warnings(submitted *unstructured.Unstructured) (warnings []string) {
	job := submitted.DeepCopy()
	k.Default(job)
	set, _, errs := readJob[jobset.JobSet](job)
	if len(errs) > 0 || len(k.Validate(job)) > 0 {
		return nil
	}
	const gated = "spec.failurePolicy: a cluster refuses this unless its JobSet has the feature gate "
	if jobrules.RestartsInPlace(set) {
		warnings = append(warnings, gated+"InPlaceRestart")
	}
	if jobrules.RestartsSingleJobs(set) {
		warnings = append(warnings, gated+"RestartJob")
	}

	for i, part := range jobSetParts(job) {
		child := &unstructured.Unstructured{Object: part.Job}
		Job().Default(child)
		if typed, unknown, malformed := read[batchv1.Job](child.Object, part.Path); len(malformed) == 0 && part.Replicas > 0 {
			completeChild(typed, set, &set.Spec.ReplicatedJobs[i])
			errs = append(errs, unknown.excuse(jobrules.Job(typed, part.Path))...)
		}
	}
	for _, err := range digest(errs) {
		warnings = append(warnings, "this JobSet cannot run, because a cluster will refuse its Jobs: "+err.Error())
	}
	return warnings
}

// completeChild adds to a Job what JobSet's controller does, as far as the Job's validity depends on it.
func completeChild(child *batchv1.Job, set *jobset.JobSet, replicated *jobset.ReplicatedJob) {
	child.Name = jobrules.LastJobName(set, replicated)
	template := &child.Spec.Template
	if network := set.Spec.Network; network != nil && orZero(network.EnableDNSHostnames) {
		template.Spec.Subdomain = ""
	}
	for _, policy := range set.Spec.VolumeClaimPolicies {
		for _, claim := range policy.Templates {
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name})
		}
	}
	// A manual selector may use the labels that the controller adds, whose values vary by Job.
	if selector := child.Spec.Selector; selector != nil {
		added := func(key string) bool { return strings.HasPrefix(key, "jobset.sigs.k8s.io/") }
		maps.DeleteFunc(selector.MatchLabels, func(key, _ string) bool { return added(key) })
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return added(e.Key) })
	}
}

package kinds

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

// This file has what a cluster may accept and jobferry does not.

// typedPart is a Part of a job that has been read into Go types.
type typedPart struct {
	// path is nil for a Job, whose meta is the job's own.
	path *field.Path
	meta *metav1.ObjectMeta
	spec *batchv1.JobSpec
	pods int32
}

func typedParts(job *unstructured.Unstructured, set *jobset.JobSet) []typedPart {
	var parts []typedPart
	for i, part := range jobSetParts(job) {
		template := &set.Spec.ReplicatedJobs[i].Template
		parts = append(parts, typedPart{path: part.Path, meta: &template.ObjectMeta, spec: &template.Spec, pods: part.Pods()})
	}
	return parts
}

func refusals(job *metav1.ObjectMeta, parts []typedPart) field.ErrorList {
	errs := refuseJobSettings(job)
	var pods int64
	var podSpecs []*corev1.PodSpec
	topologies := topologyChecker{}
	for _, part := range parts {
		spec, template := part.path.Child("spec"), &part.spec.Template
		errs = append(errs, refuseSelector(part.spec, spec)...)
		errs = append(errs, refuseManager(part.spec.ManagedBy, batchv1.JobControllerName, spec)...)
		errs = append(errs, refuseTemplate(template, spec.Child("template"))...)
		errs = append(errs, topologies.check(template, spec.Child("template"))...)
		if part.path != nil {
			errs = append(errs, refuseOwnLabels(part.meta.Labels, part.path.Child("metadata", "labels"))...)
			errs = append(errs, refuseSpread(part.meta.Annotations, job.Annotations, int64(part.pods), part.path.Child("metadata", "annotations"))...)
		}
		pods, podSpecs = pods+int64(part.pods), append(podSpecs, &template.Spec)
	}
	errs = append(errs, refuseSpread(job.Annotations, nil, pods, field.NewPath("metadata", "annotations"))...)
	return append(errs, refuseDependencies(Dependencies(podSpecs...))...)
}

func refuseJobSettings(job *metav1.ObjectMeta) field.ErrorList {
	metadata := field.NewPath("metadata")
	return slices.Concat(
		refuseQueueSettings(job, metadata),
		refusePlacementSettings(job.Annotations, metadata.Child("annotations")),
		refuseLongAnnotations(job, metadata),
	)
}

func refuseTemplate(template *corev1.PodTemplateSpec, path *field.Path) field.ErrorList {
	return slices.Concat(
		refuseOwnLabels(template.Labels, path.Child("metadata", "labels")),
		refuseLongAnnotations(&template.ObjectMeta, path.Child("metadata")),
		refusePod(&template.Spec, path.Child("spec")),
	)
}

func refuseDependencies(dependencies []workload.Dependency) field.ErrorList {
	if len(dependencies) <= maxDependencies {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
		"the job names %d ConfigMaps, Secrets, ServiceAccounts and ResourceClaimTemplates, and the limit is %d; put more keys in fewer of them",
		len(dependencies), maxDependencies))}
}

// refuseLongAnnotations leaves to a cluster's own rule those that it would refuse as they are.
func refuseLongAnnotations(metadata *metav1.ObjectMeta, path *field.Path) field.ErrorList {
	var size int
	for key, value := range metadata.Annotations {
		size += len(key) + len(value)
	}
	if size <= maxAnnotationBytes || size > apivalidation.TotalAnnotationSizeLimitB {
		return nil
	}
	return field.ErrorList{field.Forbidden(path.Child("annotations"), fmt.Sprintf(
		"they take %d KiB, and the limit is %d KiB because jobferry adds its own; move data to a ConfigMap, or use `kubectl apply --server-side`, which keeps no copy of the job here",
		(size+1023)>>10, maxAnnotationBytes>>10))}
}

func refuseSelector(spec *batchv1.JobSpec, path *field.Path) field.ErrorList {
	if spec.Selector == nil || ptr.Deref(spec.ManualSelector, false) {
		return nil
	}
	return field.ErrorList{field.Invalid(path.Child("selector"), field.OmitValueType{},
		"`selector` not auto-generated, and a cluster generates a Job's selector unless `manualSelector` is true. "+
			"Remove it, along with any controller-uid and job-name labels copied from another Job; "+
			"or set `manualSelector: true` to keep it; "+
			"or, to give each pod a node of its own, remove it and set the annotation "+workload.OnePodPerAnnotation+": "+corev1.LabelHostname)}
}

func refuseManager(managedBy *string, builtIn string, spec *field.Path) field.ErrorList {
	if managedBy == nil || *managedBy == builtIn {
		return nil
	}
	return field.ErrorList{field.Invalid(spec.Child("managedBy"), *managedBy,
		"only the cluster's own controller, "+builtIn+", can run the job, and it ignores one that names another; remove the field")}
}

func refuseOwnLabels(labels map[string]string, path *field.Path) (errs field.ErrorList) {
	for key := range labels {
		if strings.HasPrefix(key, workload.KeyPrefix) {
			errs = append(errs, field.Forbidden(path.Key(key),
				"jobferry sets the labels under "+workload.KeyPrefix+"; remove it, and if it is a setting, make it an annotation of the job"))
		}
	}
	return errs
}

func refusePod(pod *corev1.PodSpec, path *field.Path) (errs field.ErrorList) {
	if pod.NodeName != "" {
		errs = append(errs, field.Forbidden(path.Child("nodeName"),
			"it bypasses the cluster's scheduler and taints; use a nodeSelector on "+corev1.LabelHostname+" instead"))
	}
	if strings.HasPrefix(pod.PriorityClassName, "system-") {
		errs = append(errs, field.Invalid(path.Child("priorityClassName"), pod.PriorityClassName,
			"system priority classes belong to the cluster's own pods; use another, or the label "+PriorityClassLabel+" for priority in the queue"))
	}

	const onlyByName = "a workspace's namespace labels do not exist on the cluster; select by " + corev1.LabelMetadataName + ", or list `namespaces`"
	for _, term := range jobrules.PodAffinityTerms(pod, path) {
		selector, path := orZero(term.NamespaceSelector), term.Path.Child("namespaceSelector")
		for key := range selector.MatchLabels {
			if key != corev1.LabelMetadataName {
				errs = append(errs, field.Forbidden(path.Child("matchLabels").Key(key), onlyByName))
			}
		}
		for i, expression := range selector.MatchExpressions {
			if expression.Key != corev1.LabelMetadataName {
				errs = append(errs, field.Invalid(path.Child("matchExpressions").Index(i).Child("key"), expression.Key, onlyByName))
			}
		}
	}
	return errs
}

func refuseQueueSettings(job *metav1.ObjectMeta, metadata *field.Path) (errs field.ErrorList) {
	for where, settings := range map[string]map[string]string{"labels": job.Labels, "annotations": job.Annotations} {
		if queue := settings[QueueNameLabel]; queue != "" && len(validation.IsDNS1123Subdomain(queue)) > 0 {
			errs = append(errs, field.Invalid(metadata.Child(where).Key(QueueNameLabel), queue,
				"must be the name of a LocalQueue in the job's namespace: lowercase letters, digits, '-' and '.'"))
		}
	}
	if text, set := job.Labels[MaxExecTimeLabel]; set {
		if seconds, err := strconv.ParseInt(text, 10, 32); err != nil || seconds <= 0 {
			errs = append(errs, field.Invalid(metadata.Child("labels").Key(MaxExecTimeLabel), text,
				`must be a number of seconds from 1 to 2147483647, such as "3600"`))
		}
	}
	return errs
}

func refusePlacementSettings(annotations map[string]string, path *field.Path) (errs field.ErrorList) {
	selector := annotations[workload.TargetSelectorAnnotation]
	if _, err := labels.Parse(selector); err != nil {
		errs = append(errs, field.Invalid(path.Key(workload.TargetSelectorAnnotation), selector,
			`must be a label selector, such as "region=east" or "region in (east,west)": `+err.Error()))
	}
	if text, set := annotations[workload.FailoverAfterAnnotation]; set {
		if duration, err := time.ParseDuration(text); err != nil || duration <= 0 {
			errs = append(errs, field.Invalid(path.Key(workload.FailoverAfterAnnotation), text,
				"must be a positive duration with a unit, such as 90s, 10m or 1h30m"))
		}
	}
	if text, set := annotations[workload.OnMoveAnnotation]; set && !workload.OnMove(text).IsValid() {
		errs = append(errs, field.NotSupported(path.Key(workload.OnMoveAnnotation), text,
			[]workload.OnMove{workload.OnMoveResume, workload.OnMoveStay, workload.OnMoveRestart}))
	}
	return errs
}

// refuseSpread checks annotations that cover a number of pods, for which the outer ones hold too.
func refuseSpread(annotations, outer map[string]string, pods int64, path *field.Path) (errs field.ErrorList) {
	for key, opposite := range map[string]string{
		workload.OnePodPerAnnotation:  workload.ColocateOnAnnotation,
		workload.ColocateOnAnnotation: workload.OnePodPerAnnotation,
	} {
		switch topology, set := annotations[key]; {
		case !set:
		case len(validation.IsQualifiedName(topology)) > 0:
			errs = append(errs, field.Invalid(path.Key(key), topology,
				"must be the key of a node label, such as "+corev1.LabelHostname+" or "+corev1.LabelTopologyZone))
		case pods > 1 && (annotations[opposite] == topology || outer[opposite] == topology):
			errs = append(errs, field.Invalid(path.Key(key), topology,
				opposite+" has the same key, and pods cannot be both apart and together; remove or change one of them"))
		}
	}
	return errs
}

// ValidatePod returns what jobferry refuses in any tenant's pod, be it a job's or not.
func ValidatePod(pod *corev1.PodSpec, path *field.Path) field.ErrorList {
	return refusePod(pod, path)
}

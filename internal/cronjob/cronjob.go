// Package cronjob reads a CronJob as a cluster does: its defaults, its errors, its times and its Jobs. It imports no
// client and reads no clock.
package cronjob

import (
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// These name the API.
var (
	Resource = batchv1.SchemeGroupVersion.WithResource("cronjobs")
	Kind     = schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}
)

// maxNameLength leaves room in a Job's 63 characters for a dash and the time.
const maxNameLength = 52

var templatePath = field.NewPath("spec", "jobTemplate")

// Default fills in a CronJob's own defaults. Those of its Jobs come when each is created.
func Default(cronJob *unstructured.Unstructured) {
	spec := tree.Object(cronJob.Object, "spec")
	defaults := map[string]any{
		"concurrencyPolicy":          string(batchv1.AllowConcurrent),
		"suspend":                    false,
		"successfulJobsHistoryLimit": int64(3),
		"failedJobsHistoryLimit":     int64(1),
	}
	for name, value := range defaults {
		if spec != nil && (spec[name] == nil || spec[name] == "") {
			spec[name] = value
		}
	}
}

// Spec is a CronJob's, with its defaults and without its template.
type Spec struct {
	batchv1.CronJobSpec
	Times Schedule
}

// Read returns what a cluster, or jobferry, would refuse in a CronJob. The Spec is of use only if there is nothing.
func Read(cronJob *unstructured.Unstructured) (Spec, field.ErrorList) {
	own := &unstructured.Unstructured{Object: map[string]any{}}
	fields := tree.Ensure(own.Object, "spec")
	for name, value := range tree.Object(cronJob.Object, "spec") {
		if name != "jobTemplate" {
			fields[name] = value
		}
	}
	Default(own)

	var spec Spec
	path := field.NewPath("spec")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec.CronJobSpec); err != nil {
		return spec, field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, err.Error())}
	}
	var errs field.ErrorList
	spec.Times, errs = parseSchedule(spec.Schedule, spec.TimeZone, path)
	return spec, slices.Concat(errs, checkPolicies(&spec.CronJobSpec, path), checkJobs(cronJob))
}

func checkPolicies(spec *batchv1.CronJobSpec, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		apivalidation.ValidateNonnegativeField(ptr.Deref(spec.StartingDeadlineSeconds, 0), path.Child("startingDeadlineSeconds")),
		apivalidation.ValidateNonnegativeField(int64(*spec.SuccessfulJobsHistoryLimit), path.Child("successfulJobsHistoryLimit")),
		apivalidation.ValidateNonnegativeField(int64(*spec.FailedJobsHistoryLimit), path.Child("failedJobsHistoryLimit")),
	)
	policies := []batchv1.ConcurrencyPolicy{batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent}
	if !slices.Contains(policies, spec.ConcurrencyPolicy) {
		errs = append(errs, field.NotSupported(path.Child("concurrencyPolicy"), protocol.Shorten(string(spec.ConcurrencyPolicy)), policies))
	}
	return errs
}

func checkJobs(cronJob *unstructured.Unstructured) field.ErrorList {
	if name := cronJob.GetName(); len(name) > maxNameLength {
		return field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), name, fmt.Sprintf("must be no more than %d characters", maxNameLength))}
	}
	job := Sample(cronJob)
	errs := kinds.Job().Validate(job)
	if tree.Object(job.Object, "spec")["manualSelector"] == true {
		errs = append(errs, field.NotSupported(field.NewPath("spec", "manualSelector"), true, []string{"nil", "false"}))
	}
	return InTemplate(errs)
}

// InTemplate turns the errors of one of a CronJob's Jobs into those of the CronJob.
func InTemplate(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		if err.Field != "metadata.name" && err.Field != "metadata.namespace" {
			err.Field = templatePath.String() + "." + err.Field
		}
	}
	return errs
}

// Warnings returns what is accepted in a CronJob and will not do what its author expects.
func Warnings(cronJob *unstructured.Unstructured) (warnings []string) {
	for where, keys := range map[string]map[string]string{"labels": cronJob.GetLabels(), "annotations": cronJob.GetAnnotations()} {
		for key := range keys {
			isSetting := strings.HasPrefix(key, "kueue.x-k8s.io/") || strings.HasPrefix(key, workload.KeyPrefix)
			if isSetting && key != workload.ProblemAnnotation && key != workload.TargetAnnotation {
				warnings = append(warnings, fmt.Sprintf("metadata.%s[%s]: has no effect: set it in %s.metadata", where, key, templatePath))
			}
		}
	}
	slices.Sort(warnings)
	for _, warning := range kinds.Warnings(kinds.Job(), fromTemplate(cronJob)) {
		warnings = append(warnings, templatePath.String()+"."+warning)
	}
	return warnings
}

// Sample returns a Job like those that a CronJob will make, with its defaults.
func Sample(cronJob *unstructured.Unstructured) *unstructured.Unstructured {
	job := fromTemplate(cronJob)
	// With generateName there may be no name yet.
	name := cronJob.GetName()
	if name == "" {
		name = "generated"
	}
	job.SetName(name + "-00000000")
	kinds.Job().Default(job)
	return job
}

// JobName counts minutes, as a cluster does.
func JobName(cronJob string, scheduled time.Time) string {
	return fmt.Sprintf("%s-%d", cronJob, scheduled.Unix()/60)
}

// NewJob returns the Job for a time. It cannot start until it loses the annotation that says that it is not recorded.
func NewJob(cronJob *unstructured.Unstructured, scheduled time.Time) *unstructured.Unstructured {
	job := fromTemplate(cronJob)
	job.SetName(JobName(cronJob.GetName(), scheduled))
	job.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(cronJob, cronJob.GroupVersionKind())})
	kinds.ClearHubAnnotations(job)
	annotations := tree.Ensure(job.Object, "metadata", "annotations")
	annotations[batchv1.CronJobScheduledTimestampAnnotation] = scheduled.Format(time.RFC3339)
	annotations[workload.UnrecordedAnnotation] = "true"
	return job
}

// fromTemplate takes only the labels and annotations of the template's metadata, as a cluster does.
func fromTemplate(cronJob *unstructured.Unstructured) *unstructured.Unstructured {
	template := runtime.DeepCopyJSON(tree.Object(cronJob.Object, "spec", "jobTemplate"))
	job := &unstructured.Unstructured{Object: map[string]any{"spec": template["spec"]}}
	for _, name := range []string{"labels", "annotations"} {
		if value := tree.Object(template, "metadata")[name]; value != nil {
			tree.Ensure(job.Object, "metadata")[name] = value
		}
	}
	job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind(kinds.Job().Name()))
	job.SetNamespace(cronJob.GetNamespace())
	return job
}

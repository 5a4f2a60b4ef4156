package jobrules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Kubernetes' limits on a Job.
const (
	maxIndexedParallelism = 100_000
	maxFailedIndexes      = 100_000
	// Above manyCompletions, a Job with backoffLimitPerIndex is held to maxWithManyCompletions
	// pods and failed indexes, so that its status stays small.
	manyCompletions        = 100_000
	maxWithManyCompletions = 10_000

	maxPolicyRules      = 20
	maxExitCodes        = 255
	maxPodConditions    = 20
	maxSucceededIndexes = 64 * 1024
)

// Job returns what a cluster would refuse in a Job. The path leads to the Job, and may be nil.
// A selector is checked only if it is manual, and managedBy not at all: callers have stricter rules.
func Job(job *batchv1.Job, path *field.Path) field.ErrorList {
	var f findings
	spec, specPath := &job.Spec, path.Child("spec")

	nonNegative(&f, specPath.Child("parallelism"), spec.Parallelism)
	nonNegative(&f, specPath.Child("completions"), spec.Completions)
	nonNegative(&f, specPath.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	nonNegative(&f, specPath.Child("backoffLimit"), spec.BackoffLimit)
	nonNegative(&f, specPath.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	nonNegative(&f, specPath.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	nonNegative(&f, specPath.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		f.add(field.Required(specPath.Child("backoffLimitPerIndex"), "when maxFailedIndexes is specified"))
	}

	oneOf(&f, specPath.Child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if IsIndexed(spec) {
		f.indexedJob(job, path)
	} else {
		f.nonIndexedJob(spec, specPath)
	}
	if ptr.Deref(spec.ManualSelector, false) {
		f.manualSelector(spec, specPath)
	} else {
		f.generatedLabels(job, specPath.Child("template"))
	}
	f.failureHandling(spec, specPath)
	f.podTemplate(&spec.Template, specPath.Child("template"))
	return f.errs
}

// IsIndexed reports whether a Job's pods have completion indexes.
func IsIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func (f *findings) nonIndexedJob(spec *batchv1.JobSpec, path *field.Path) {
	for name, set := range map[string]bool{
		"backoffLimitPerIndex": spec.BackoffLimitPerIndex != nil,
		"maxFailedIndexes":     spec.MaxFailedIndexes != nil,
		"successPolicy":        spec.SuccessPolicy != nil,
	} {
		if set {
			f.invalid(path.Child(name), field.OmitValueType{}, "requires indexed completion mode")
		}
	}
}

func (f *findings) indexedJob(job *batchv1.Job, jobPath *field.Path) {
	spec, path := &job.Spec, jobPath.Child("spec")
	if spec.Completions == nil {
		f.add(field.Required(path.Child("completions"), "when completion mode is Indexed"))
		return
	}
	completions := *spec.Completions
	if hostname := fmt.Sprintf("%s-%d", job.Name, completions-1); completions > 0 && len(validation.IsDNS1123Label(hostname)) > 0 {
		f.invalid(jobPath.Child("metadata", "name"), job.Name,
			fmt.Sprintf("the last pod's host name, %s, must be a DNS label: no more than 63 characters and no dots", hostname))
	}

	podLimit, failedLimit, when := int32(maxIndexedParallelism), min(completions, maxFailedIndexes), "completion mode is Indexed"
	if completions > manyCompletions && spec.BackoffLimitPerIndex != nil {
		podLimit, failedLimit = maxWithManyCompletions, maxWithManyCompletions
		when = fmt.Sprintf("completions is above %d and backoffLimitPerIndex is set", manyCompletions)
		if spec.MaxFailedIndexes == nil {
			f.add(field.Required(path.Child("maxFailedIndexes"), "when "+when))
		}
	}
	if pods := ptr.Deref(spec.Parallelism, 1); pods > podLimit {
		f.invalid(path.Child("parallelism"), pods, fmt.Sprintf("must be less than or equal to %d when %s", podLimit, when))
	}
	if failed := spec.MaxFailedIndexes; failed != nil && *failed > failedLimit {
		f.invalid(path.Child("maxFailedIndexes"), *failed, fmt.Sprintf("must be less than or equal to %d with %d completions", failedLimit, completions))
	}
	if spec.SuccessPolicy != nil {
		f.successRules(spec.SuccessPolicy.Rules, completions, path.Child("successPolicy", "rules"))
	}
}

func (f *findings) manualSelector(spec *batchv1.JobSpec, path *field.Path) {
	if spec.Selector == nil {
		f.add(field.Required(path.Child("selector"), "when manualSelector is true"))
	}
	f.labelSelector(path.Child("selector"), spec.Selector)
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil && !selector.Matches(labels.Set(spec.Template.Labels)) {
		f.invalid(path.Child("template", "metadata", "labels"), spec.Template.Labels, "`selector` does not match template `labels`")
	}
}

// generatedLabels checks that a cluster can label the pods with the Job's name and UID.
func (f *findings) generatedLabels(job *batchv1.Job, template *field.Path) {
	if len(job.Name) > validation.LabelValueMaxLength {
		f.invalid(template.Child("labels"), job.Name, "the Job's name becomes a label of its pods, so it must be no more than 63 characters")
	}
	for _, prefix := range []string{"", "batch.kubernetes.io/"} {
		path := template.Child("metadata", "labels")
		if name, set := job.Spec.Template.Labels[prefix+"job-name"]; set && name != job.Name {
			f.invalid(path.Key(prefix+"job-name"), name, fmt.Sprintf("must be '%s'; remove the label, and the cluster sets it", job.Name))
		}
		if uid, set := job.Spec.Template.Labels[prefix+"controller-uid"]; set {
			f.invalid(path.Key(prefix+"controller-uid"), uid, "names another Job; remove the label, and the cluster sets it")
		}
	}
}

func (f *findings) failureHandling(spec *batchv1.JobSpec, path *field.Path) {
	restartPath := path.Child("template", "spec", "restartPolicy")
	switch restart := spec.Template.Spec.RestartPolicy; {
	case restart == corev1.RestartPolicyAlways || restart == "":
		f.add(field.Required(restartPath, `valid values: "OnFailure", "Never"`))
	case restart == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		f.invalid(restartPath, restart, `only "Never" is supported when podFailurePolicy is specified`)
	default:
		oneOf(f, restartPath, &restart, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}

	if spec.PodFailurePolicy == nil {
		oneOf(f, path.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
		return
	}
	oneOf(f, path.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)

	containers := sets.New[string]()
	for _, container := range slices.Concat(spec.Template.Spec.InitContainers, spec.Template.Spec.Containers) {
		containers.Insert(container.Name)
	}
	rules := path.Child("podFailurePolicy", "rules")
	f.atMost(rules, len(spec.PodFailurePolicy.Rules), maxPolicyRules)
	for i, rule := range spec.PodFailurePolicy.Rules {
		path := rules.Index(i)
		oneOf(f, path.Child("action"), &rule.Action, batchv1.PodFailurePolicyActionCount,
			batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			f.invalid(path.Child("action"), rule.Action, "requires backoffLimitPerIndex to be set")
		}
		f.exactlyOne(path, "`onExitCodes`, `onPodConditions`", rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0)
		if rule.OnExitCodes != nil {
			f.exitCodes(rule.OnExitCodes, containers, path.Child("onExitCodes"))
		}
		f.atMost(path.Child("onPodConditions"), len(rule.OnPodConditions), maxPodConditions)
		for j, condition := range rule.OnPodConditions {
			path := path.Child("onPodConditions").Index(j)
			f.required(path.Child("type"), string(condition.Type), validation.IsQualifiedName)
			oneOf(f, path.Child("status"), &condition.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
}

func (f *findings) exitCodes(codes *batchv1.PodFailurePolicyOnExitCodesRequirement, containers sets.Set[string], path *field.Path) {
	oneOf(f, path.Child("operator"), &codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil && !containers.Has(*name) {
		f.invalid(path.Child("containerName"), *name, "must name a container or init container of the pod template")
	}

	path = path.Child("values")
	f.atMost(path, len(codes.Values), maxExitCodes)
	f.atLeastOne(path, len(codes.Values), "at least one exit code")
	if !slices.IsSorted(codes.Values) {
		f.invalid(path, field.OmitValueType{}, "must be ordered")
	}
	seen := sets.New[string]()
	for i, code := range codes.Values {
		f.unique(path.Index(i), strconv.Itoa(int(code)), seen)
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			f.invalid(path.Index(i), code, "must not be 0 for the In operator")
		}
	}
}

func (f *findings) successRules(rules []batchv1.SuccessPolicyRule, completions int32, path *field.Path) {
	f.atLeastOne(path, len(rules), "at least one rule")
	f.atMost(path, len(rules), maxPolicyRules)
	for i, rule := range rules {
		path := path.Index(i)
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			f.add(field.Required(path, "succeededCount, succeededIndexes or both").WithOrigin(OriginEmptyUnion))
		}
		candidates := int(completions)
		if indexes := rule.SucceededIndexes; indexes != nil {
			if len(*indexes) > maxSucceededIndexes {
				f.add(field.TooLong(path.Child("succeededIndexes"), "", maxSucceededIndexes))
			}
			var err error
			if candidates, err = countIndexes(*indexes, int(completions)); err != nil {
				f.invalid(path.Child("succeededIndexes"), *indexes, err.Error())
			}
		}
		nonNegative(f, path.Child("succeededCount"), rule.SucceededCount)
		if count := rule.SucceededCount; count != nil && int(*count) > candidates {
			f.invalid(path.Child("succeededCount"), *count, fmt.Sprintf("must be less than or equal to %d, the number of indexes that can succeed", candidates))
		}
	}
}

// countIndexes returns the number of indexes in a list such as "0,2-4".
func countIndexes(list string, completions int) (int, error) {
	if list == "" {
		return 0, nil
	}
	total, previous := 0, -1
	for item := range strings.SplitSeq(list, ",") {
		bounds := strings.Split(item, "-")
		first, firstErr := strconv.Atoi(bounds[0])
		last, lastErr := strconv.Atoi(bounds[len(bounds)-1])
		switch {
		case len(bounds) > 2 || firstErr != nil || lastErr != nil:
			return 0, fmt.Errorf("%.20q is neither an index nor a range such as 2-4", item)
		case first <= previous || len(bounds) == 2 && last <= first:
			return 0, fmt.Errorf("indexes must increase, and do not at %.20q", item)
		case last >= completions:
			return 0, fmt.Errorf("index %d must be less than completions, which is %d", last, completions)
		}
		total, previous = total+last-first+1, last
	}
	return total, nil
}

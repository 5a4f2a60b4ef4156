package jobrules

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

const (
	maxRuleNameLength = 128
	// maxRestartableReplicas bounds the restart counts that a JobSet keeps in its status.
	maxRestartableReplicas = 1024
)

var ruleName = regexp.MustCompile(`^[A-Za-z]([\w,:]*\w)?$`)

// JobSet returns what JobSet's webhook would refuse. Like the webhook, it leaves enumerations to the
// schema and does not look for errors in the Jobs. It does not check managedBy.
func JobSet(set *jobset.JobSet) field.ErrorList {
	var f findings
	path := field.NewPath("spec")

	f.optional(path.Child("network", "subdomain"), subdomain(set), validation.IsDNS1035Label)
	earlier := sets.New[string]()
	for i := range set.Spec.ReplicatedJobs {
		f.replicatedJob(set, i, earlier, path.Child("replicatedJobs").Index(i))
	}
	if policy := set.Spec.SuccessPolicy; policy != nil {
		f.targets(policy.TargetReplicatedJobs, earlier, path.Child("successPolicy"))
	}
	if policy := set.Spec.FailurePolicy; policy != nil {
		f.failureRules(policy.Rules, earlier, path.Child("failurePolicy", "rules"))
	}
	if set.Spec.Coordinator != nil {
		f.coordinator(set, path.Child("coordinator"))
	}
	if len(set.Spec.VolumeClaimPolicies) > 0 {
		f.volumeClaimPolicies(set, path)
	}
	return f.errs
}

func subdomain(set *jobset.JobSet) string {
	return ptr.Deref(set.Spec.Network, jobset.Network{}).Subdomain
}

// LastJobName returns the longest name among the Jobs of a replicated job.
func LastJobName(set *jobset.JobSet, replicated *jobset.ReplicatedJob) string {
	return fmt.Sprintf("%s-%s-%d", set.Name, replicated.Name, replicated.Replicas-1)
}

// RestartsSingleJobs reports whether a JobSet has a rule that restarts one Job and not all of them.
func RestartsSingleJobs(set *jobset.JobSet) bool {
	return set.Spec.FailurePolicy != nil && slices.ContainsFunc(set.Spec.FailurePolicy.Rules, func(rule jobset.FailurePolicyRule) bool {
		return rule.Action == jobset.RestartJob || rule.Action == jobset.RestartJobAndIgnoreMaxRestarts
	})
}

// RestartsInPlace reports whether a JobSet restarts without recreating its pods.
func RestartsInPlace(set *jobset.JobSet) bool {
	return set.Spec.FailurePolicy != nil && set.Spec.FailurePolicy.RestartStrategy == jobset.InPlaceRestart
}

func (f *findings) replicatedJob(set *jobset.JobSet, index int, earlier sets.Set[string], path *field.Path) {
	replicated := &set.Spec.ReplicatedJobs[index]
	spec := &replicated.Template.Spec

	f.unique(path, replicated.Name, earlier)
	f.required(path.Child("groupName"), replicated.GroupName, validation.IsDNS1035Label)
	child, longest := "Job", LastJobName(set, replicated)
	if IsIndexed(spec) && spec.Completions != nil {
		child, longest = "pod", fmt.Sprintf("%s-%d-xxxxx", longest, *spec.Completions-1)
	}
	for _, reason := range validation.IsDNS1035Label(longest) {
		f.invalid(path.Child("name"), replicated.Name,
			fmt.Sprintf("with the JobSet's name it gives the %s name %s, so shorten or change one of them: %s", child, longest, reason))
	}

	if int64(replicated.Replicas)*int64(ptr.Deref(spec.Parallelism, 1)) > math.MaxInt32 {
		f.invalid(path.Child("replicas"), replicated.Replicas, fmt.Sprintf("replicas times parallelism must not exceed %d", math.MaxInt32))
	}
	if replicated.Replicas > maxRestartableReplicas && RestartsSingleJobs(set) {
		f.invalid(path.Child("replicas"), replicated.Replicas, fmt.Sprintf("must be at most %d when a failure policy rule restarts single Jobs", maxRestartableReplicas))
	}
	if index == 0 && replicated.DependsOn != nil {
		f.add(field.Forbidden(path.Child("dependsOn"), "the first replicated job cannot depend on another"))
	}
	for i, dependency := range replicated.DependsOn {
		if index > 0 && !earlier.Has(dependency.Name) {
			f.invalid(path.Child("dependsOn").Index(i).Child("name"), dependency.Name, "must name an earlier replicated job")
		}
	}
	if RestartsInPlace(set) {
		f.inPlaceRestart(spec, path.Child("template", "spec"))
	}
}

func (f *findings) inPlaceRestart(spec *batchv1.JobSpec, path *field.Path) {
	const when = " when restartStrategy is InPlaceRestart"
	if ptr.Deref(spec.BackoffLimit, 0) != math.MaxInt32 {
		f.add(field.Required(path.Child("backoffLimit"), fmt.Sprintf("must be %d%s", math.MaxInt32, when)))
	}
	if ptr.Deref(spec.PodReplacementPolicy, "") != batchv1.Failed {
		f.add(field.Required(path.Child("podReplacementPolicy"), "must be Failed"+when))
	}
	if spec.Completions == nil || !ptr.Equal(spec.Completions, spec.Parallelism) {
		f.add(field.Required(path.Child("completions"), "must equal parallelism"+when))
	}
}

func (f *findings) targets(targets []string, replicatedJobs sets.Set[string], policy *field.Path) {
	for i, target := range targets {
		if !replicatedJobs.Has(target) {
			f.add(notFound(policy.Child("targetReplicatedJobs").Index(i), target, "must name one of spec.replicatedJobs"))
		}
	}
}

func (f *findings) failureRules(rules []jobset.FailurePolicyRule, replicatedJobs sets.Set[string], path *field.Path) {
	names := sets.New[string]()
	for i, rule := range rules {
		path := path.Index(i)
		if len(rule.Name) > maxRuleNameLength || !ruleName.MatchString(rule.Name) {
			f.invalid(path.Child("name"), rule.Name, fmt.Sprintf(
				"must be at most %d letters, digits, '_', ',' or ':', start with a letter, and not end with ',' or ':'", maxRuleNameLength))
		}
		f.unique(path.Child("name"), rule.Name, names)
		f.targets(rule.TargetReplicatedJobs, replicatedJobs, path)
		for j, reason := range rule.OnJobFailureReasons {
			oneOf(f, path.Child("onJobFailureReasons").Index(j), &reason, batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded,
				batchv1.JobReasonFailedIndexes, batchv1.JobReasonMaxFailedIndexesExceeded, batchv1.JobReasonPodFailurePolicy)
		}
	}
}

func (f *findings) coordinator(set *jobset.JobSet, path *field.Path) {
	coordinator := set.Spec.Coordinator
	endpoint := fmt.Sprintf("%s-%s-%d-%d.%s", set.Name, coordinator.ReplicatedJob, coordinator.JobIndex, coordinator.PodIndex, cmp.Or(subdomain(set), set.Name))
	for _, reason := range validation.IsValidLabelValue(endpoint) {
		f.invalid(path, endpoint, "the coordinator's address becomes a label, so shorten the JobSet's name or spec.network.subdomain: "+reason)
	}

	i := slices.IndexFunc(set.Spec.ReplicatedJobs, func(r jobset.ReplicatedJob) bool { return r.Name == coordinator.ReplicatedJob })
	if i < 0 {
		f.add(notFound(path.Child("replicatedJob"), coordinator.ReplicatedJob, "must name one of spec.replicatedJobs"))
		return
	}
	replicated := &set.Spec.ReplicatedJobs[i]
	f.between(path.Child("jobIndex"), int64(coordinator.JobIndex), 0, int(replicated.Replicas)-1)
	if spec := &replicated.Template.Spec; IsIndexed(spec) && spec.Completions != nil {
		f.between(path.Child("podIndex"), int64(coordinator.PodIndex), 0, int(*spec.Completions)-1)
	} else {
		f.invalid(path.Child("replicatedJob"), coordinator.ReplicatedJob, "its Jobs must be Indexed and set completions")
	}
}

func (f *findings) volumeClaimPolicies(set *jobset.JobSet, spec *field.Path) {
	claims := sets.New[string]()
	for i, policy := range set.Spec.VolumeClaimPolicies {
		for j, claim := range policy.Templates {
			// JobSet's webhook reports "template" for "templates".
			path := spec.Child("volumeClaimPolicies").Index(i).Child("template").Index(j).Child("name")
			f.identifier(path, claim.Name, claims, validation.IsDNS1123Subdomain)
			if name := claim.Name + "-" + set.Name; len(name) > validation.DNS1123LabelMaxLength {
				f.invalid(path, claim.Name, fmt.Sprintf("with the JobSet's name it gives the claim name %s, which must be no more than 63 characters", name))
			}
		}
	}

	unmounted := claims.Clone()
	for i := range set.Spec.ReplicatedJobs {
		pod := &set.Spec.ReplicatedJobs[i].Template.Spec.Template.Spec
		for j, volume := range pod.Volumes {
			if claims.Has(volume.Name) {
				path := spec.Child("replicatedJobs").Index(i).Child("template", "spec", "template", "spec", "volumes").Index(j)
				f.invalid(path.Child("name"), volume.Name, "spec.volumeClaimPolicies adds a volume of this name; remove or rename this one")
			}
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			for _, mount := range container.VolumeMounts {
				unmounted.Delete(mount.Name)
			}
		}
	}
	for name := range unmounted {
		f.invalid(spec.Child("replicatedJobs"), field.OmitValueType{}, fmt.Sprintf("no container mounts %q of spec.volumeClaimPolicies", name))
	}
}

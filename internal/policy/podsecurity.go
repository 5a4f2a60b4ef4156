package policy

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// PodSecurityLevel combines a SyncTarget's level and a WorkspacePolicy's, either of which may be empty. If both
// are set the stricter one applies, and if neither is, baseline.
func PodSecurityLevel(target, workspace workload.PodSecurityLevel) workload.PodSecurityLevel {
	if target != "" && workspace != "" {
		return slices.MaxFunc([]workload.PodSecurityLevel{target, workspace}, CompareLevels)
	}
	return cmp.Or(target, workspace, workload.PodSecurityBaseline)
}

// CompareLevels orders levels from the most permissive. A level it does not know counts as restricted.
func CompareLevels(a, b workload.PodSecurityLevel) int {
	return api.CompareLevels(standard(a), standard(b))
}

func standard(level workload.PodSecurityLevel) api.Level {
	parsed, _ := api.ParseLevel(string(level)) // Restricted, on an error.
	return parsed
}

var evaluator = sync.OnceValues(func() (policy.Evaluator, error) {
	return policy.NewEvaluator(policy.DefaultChecks(), nil)
})

// CheckPodSecurity returns an error, in a cluster's words, if the pods of a template would violate a level.
func CheckPodSecurity(level workload.PodSecurityLevel, template *corev1.PodTemplateSpec) error {
	checks, err := evaluator()
	if err != nil {
		return fmt.Errorf("loading the Pod Security checks: %w", err)
	}

	// A cluster checks the defaulted pod, in which a volume without a source is an emptyDir.
	spec := template.Spec
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(volume corev1.Volume) bool {
		return volume.VolumeSource == corev1.VolumeSource{}
	})
	latest := api.LevelVersion{Level: standard(level), Version: api.LatestVersion()}
	if result := policy.AggregateCheckResults(checks.EvaluatePod(latest, &template.ObjectMeta, &spec)); !result.Allowed {
		return fmt.Errorf("violates PodSecurity %q: %s", level, result.ForbiddenDetail())
	}
	return nil
}

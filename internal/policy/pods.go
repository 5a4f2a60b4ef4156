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

// PodRules is what pods may do.
type PodRules struct {
	Level workload.PodSecurityLevel
	// Capabilities may be added to a container although the level forbids them.
	Capabilities []corev1.Capability
}

// RulesOfTarget returns what a SyncTarget says, either part of which may be empty.
func RulesOfTarget(spec *workload.SyncTargetSpec) PodRules {
	return PodRules{spec.PodSecurity, spec.AllowedCapabilities}
}

// For combines a target's rules with a workspace's. Where both say something the stricter applies, and where
// neither does, baseline with no capabilities.
func (r PodRules) For(workspace workload.WorkspacePolicySpec) PodRules {
	combined := PodRules{cmp.Or(r.Level, workspace.PodSecurity, workload.PodSecurityBaseline), r.Capabilities}
	if workspace.PodSecurity != "" && CompareLevels(workspace.PodSecurity, combined.Level) > 0 {
		combined.Level = workspace.PodSecurity
	}
	switch granted := workspace.AllowedCapabilities; {
	case len(r.Capabilities) == 0:
		combined.Capabilities = granted
	case len(granted) > 0:
		combined.Capabilities = slices.DeleteFunc(slices.Clone(granted), func(c corev1.Capability) bool {
			return !slices.Contains(r.Capabilities, c)
		})
	}
	return combined
}

// Enforced is the level for the namespace on the cluster. Pod Security has no exception for a capability, so with
// one the hub's check is the only one.
func (r PodRules) Enforced() workload.PodSecurityLevel {
	if len(r.Capabilities) > 0 {
		return workload.PodSecurityPrivileged
	}
	return r.Level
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

// Check returns an error, in a cluster's words, if the pods of a template would break the rules.
func (r PodRules) Check(template *corev1.PodTemplateSpec) error {
	checks, err := evaluator()
	if err != nil {
		return fmt.Errorf("loading the Pod Security checks: %w", err)
	}

	// A cluster checks the defaulted pod, in which a volume without a source is an emptyDir.
	spec := template.Spec
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(volume corev1.Volume) bool {
		return volume.VolumeSource == corev1.VolumeSource{}
	})
	spec.InitContainers = r.withoutAllowed(spec.InitContainers)
	spec.Containers = r.withoutAllowed(spec.Containers)
	latest := api.LevelVersion{Level: standard(r.Level), Version: api.LatestVersion()}
	if result := policy.AggregateCheckResults(checks.EvaluatePod(latest, &template.ObjectMeta, &spec)); !result.Allowed {
		return fmt.Errorf("violates PodSecurity %q: %s", r.Level, result.ForbiddenDetail())
	}
	return nil
}

// withoutAllowed returns the containers as if they added none of the allowed capabilities.
func (r PodRules) withoutAllowed(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i, container := range containers {
		if container.SecurityContext == nil || container.SecurityContext.Capabilities == nil {
			continue
		}
		security := container.SecurityContext.DeepCopy()
		security.Capabilities.Add = slices.DeleteFunc(security.Capabilities.Add, func(c corev1.Capability) bool {
			return slices.Contains(r.Capabilities, c)
		})
		containers[i].SecurityContext = security
	}
	return containers
}

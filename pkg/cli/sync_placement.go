package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/manifests"
)

// placementFlags say where the syncer's pod may run, and how it gets its image.
type placementFlags struct {
	tolerations, nodeSelector, pullSecrets []string
	priorityClass                          string
}

func (f *placementFlags) register(set *pflag.FlagSet) {
	set.StringArrayVar(&f.tolerations, "tolerations", nil, "Taints that the syncer's pod tolerates, as key[=value][:effect], separated by commas")
	set.StringArrayVar(&f.nodeSelector, "node-selector", nil, "Labels that the syncer's node must have, as key=value, separated by commas")
	set.StringVar(&f.priorityClass, "priority-class", "", "The PriorityClass of the syncer's pod")
	set.StringArrayVar(&f.pullSecrets, "image-pull-secrets", nil, "Secrets in the syncer's namespace to pull its image with, separated by commas")
}

func (f *placementFlags) parse() (placement manifests.Placement, err error) {
	if placement.NodeSelector, err = parseLabels("--node-selector", f.nodeSelector); err != nil {
		return placement, err
	}
	for _, text := range splitLists(f.tolerations) {
		toleration, err := parseToleration(text)
		if err != nil {
			return placement, fmt.Errorf("--tolerations: %q is not like key=value:NoSchedule: %w", text, err)
		}
		placement.Tolerations = append(placement.Tolerations, toleration)
	}
	for _, name := range splitLists(f.pullSecrets) {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return placement, fmt.Errorf("--image-pull-secrets: %q cannot name a Secret: use lowercase letters, digits, dashes and dots", name)
		}
		placement.PullSecrets = append(placement.PullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if f.priorityClass != "" && len(validation.IsDNS1123Subdomain(f.priorityClass)) > 0 {
		return placement, fmt.Errorf("--priority-class %q cannot name a PriorityClass: use lowercase letters, digits, dashes and dots", f.priorityClass)
	}
	placement.PriorityClass = f.priorityClass
	return placement, nil
}

// parseToleration takes a taint as kubectl taint does. Without a value or an effect it tolerates any.
func parseToleration(text string) (corev1.Toleration, error) {
	pair, effect, hasEffect := strings.Cut(text, ":")
	key, value, hasValue := strings.Cut(pair, "=")
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(effect)}
	if hasValue {
		toleration.Operator, toleration.Value = corev1.TolerationOpEqual, value
	}
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return toleration, fmt.Errorf("%s", problems[0])
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if hasEffect && !slices.Contains(effects, toleration.Effect) {
		return toleration, fmt.Errorf("the effect must be one of %v", effects)
	}
	return toleration, nil
}

// splitLists returns the items of a flag that may be repeated, and whose values are separated by commas.
func splitLists(lists []string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

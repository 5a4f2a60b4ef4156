package jobrules

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"
)

// OriginNegativeQuantity marks an error about a request, limit or overhead below zero.
const OriginNegativeQuantity = "negativeQuantity"

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isComputeResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || isHugePages(name)
}

func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func containerResourceName(name corev1.ResourceName) []string {
	switch {
	case !strings.Contains(string(name), "/") && !isComputeResource(name):
		return []string{"must be cpu, memory, ephemeral-storage, hugepages-<size> or a name with a domain, such as nvidia.com/gpu"}
	case isExtended(name) && strings.HasPrefix(string(name), corev1.DefaultResourceRequestsPrefix):
		return []string{"must not start with " + corev1.DefaultResourceRequestsPrefix}
	}
	return validation.IsQualifiedName(string(name))
}

func podResourceName(name corev1.ResourceName) []string {
	if !resourcehelper.IsSupportedPodLevelResource(name) {
		return []string{"must be cpu, memory or hugepages-<size>; set other resources on a container"}
	}
	return nil
}

func (f *findings) resources(resources *corev1.ResourceRequirements, checkName func(corev1.ResourceName) []string, path *field.Path) {
	var hugePages, cpuOrMemory bool
	for listName, list := range map[string]corev1.ResourceList{"limits": resources.Limits, "requests": resources.Requests} {
		for name, quantity := range list {
			path := path.Child(listName).Key(string(name))
			f.invalid(path, name, checkName(name)...)
			f.quantity(name, quantity, path)
			hugePages = hugePages || isHugePages(name)
			cpuOrMemory = cpuOrMemory || name == corev1.ResourceCPU || name == corev1.ResourceMemory
		}
	}
	if hugePages && !cpuOrMemory {
		f.add(field.Forbidden(path, "huge pages require cpu or memory"))
	}

	for name, request := range resources.Requests {
		limit, limited := resources.Limits[name]
		switch exact := isExtended(name) || isHugePages(name); {
		case exact && !limited:
			f.add(field.Required(path.Child("limits"), fmt.Sprintf("%s cannot be overcommitted, so it needs a limit equal to its request", name)))
		case exact && request.Cmp(limit) != 0:
			f.invalid(path.Child("requests"), request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
		case limited && request.Cmp(limit) > 0:
			f.invalid(path.Child("requests"), request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
		}
	}
}

func (f *findings) quantity(name corev1.ResourceName, quantity resource.Quantity, path *field.Path) {
	if quantity.Sign() < 0 {
		f.add(field.Invalid(path, quantity.String(), "must be greater than or equal to 0").WithOrigin(OriginNegativeQuantity))
	}
	if isExtended(name) && quantity.MilliValue()%1000 != 0 {
		f.invalid(path, quantity.String(), "must be an integer")
	}
	if size, ok := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix); ok {
		if page, err := ParseQuantity(size); err != nil || page.Value() <= 0 || quantity.Value()%page.Value() != 0 {
			f.invalid(path, quantity.String(), "must be a multiple of the page size")
		}
	}
}

func (f *findings) podResources(pod *corev1.PodSpec, podPath *field.Path) {
	if pod.Overhead != nil {
		f.resources(&corev1.ResourceRequirements{Limits: pod.Overhead}, containerResourceName, podPath.Child("overhead"))
	}
	if pod.Resources == nil {
		return
	}
	path := podPath.Child("resources")
	f.resources(pod.Resources, podResourceName, path)
	if len(pod.Resources.Claims) > 0 {
		f.add(field.Forbidden(path.Child("claims"), "set claims on a container"))
	}
	for name, total := range resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *pod}, resourcehelper.PodResourcesOptions{}) {
		if request, set := pod.Resources.Requests[name]; set && request.Cmp(total) < 0 {
			f.invalid(path.Child("requests").Key(string(name)), request.String(), "must be at least what the containers request together, "+total.String())
		}
	}
	for i, container := range pod.Containers {
		for name, limit := range container.Resources.Limits {
			if podLimit, set := pod.Resources.Limits[name]; set && limit.Cmp(podLimit) > 0 {
				f.invalid(path.Child("containers").Index(i).Key(string(name)).Child("limits"), limit.String(), "must be at most the pod's limit of "+podLimit.String())
			}
		}
	}
}

// Limits on a quantity's text. Parsing or comparing one such as 1e-999999999 takes minutes.
const (
	maxQuantityLength = 64
	maxExponentDigits = 2
)

// ParseQuantity parses a quantity that may come from anyone.
func ParseQuantity(text string) (resource.Quantity, error) {
	exponent := ""
	if i := strings.LastIndexAny(text, "eE"); i >= 0 {
		exponent = strings.TrimLeft(text[i+1:], "+-0")
	}
	if len(text) <= maxQuantityLength && len(exponent) <= maxExponentDigits {
		if quantity, err := resource.ParseQuantity(strings.TrimSpace(text)); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("must be a quantity such as 2, 500m or 4Gi, with at most %d characters and %d digits of exponent", maxQuantityLength, maxExponentDigits)
}

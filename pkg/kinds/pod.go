package kinds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ValidatePod returns what jobferry refuses in any tenant's pod, be it a job's or not.
func ValidatePod(pod *corev1.PodSpec, path *field.Path) field.ErrorList {
	return refusePod(pod, path)
}

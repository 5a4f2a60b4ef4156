package protocol

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Travelling returns the labels or annotations that travel. Left out are those of kcp and jobferry,
// those that would steer a Kueue on the cluster, and kubectl's copy of the object.
func Travelling(entries map[string]string) map[string]string {
	travelling := maps.Clone(entries)
	maps.DeleteFunc(travelling, func(key, _ string) bool { return StaysInWorkspace(key) })
	if len(travelling) == 0 {
		return nil
	}
	return travelling
}

// StaysInWorkspace reports whether a label or annotation stays in the workspace.
func StaysInWorkspace(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	if !prefixed {
		return false
	}
	// Other names under kcp.io are the user's, such as the sandbox's.
	return key == corev1.LastAppliedConfigAnnotation || domain == "kcp.io" || domain+"/" == workload.KeyPrefix ||
		slices.ContainsFunc([]string{"apis.kcp.io", "core.kcp.io", "internal.kcp.io", "tenancy.kcp.io", "kueue.x-k8s.io"}, func(parent string) bool {
			return domain == parent || strings.HasSuffix(domain, "."+parent)
		})
}

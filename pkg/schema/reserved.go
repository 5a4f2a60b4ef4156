package schema

import (
	"fmt"
	"slices"
	"strings"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	jobferryGroups = []string{"apiresource.kcp.io", "kueue.x-k8s.io", "workload.kcp.io"}
	kcpGroups      = []string{
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
		"certificates.k8s.io", "coordination.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
		"rbac.authorization.k8s.io",
	}
	kcpCoreResources = []string{"configmaps", "events", "namespaces", "resourcequotas", "secrets", "serviceaccounts"}
)

// Reserved returns a note that says why a resource is never published from imports, or "" if it may
// be. A cluster's copy would shadow the one that every workspace already has.
func Reserved(resource runtimeschema.GroupResource) string {
	switch {
	case slices.Contains(jobferryGroups, resource.Group):
		return fmt.Sprintf("jobferry installs the group %s itself, so %s is never published from a cluster; remove it from --resources.", resource.Group, resource)
	case slices.Contains(kcpGroups, resource.Group) || strings.HasSuffix("."+resource.Group, ".kcp.io") ||
		resource.Group == "" && slices.Contains(kcpCoreResources, resource.Resource):
		return fmt.Sprintf("kcp serves %s itself, so it is never published from a cluster; remove it from --resources.", resource)
	}
	return ""
}

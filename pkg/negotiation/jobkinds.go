package negotiation

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const jobSets = "jobsets.jobset.x-k8s.io"

// bindingRank orders the export's schemas. kcp v0.26 stops binding at the first name that a workspace
// already uses, so the resources that jobs need come before any that could get in their way.
func bindingRank(resource string) int {
	first := []string{
		"jobs.batch", jobSets, "localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io",
		"logrequests.workload.kcp.io", "statusrequests.workload.kcp.io",
	}
	if i := slices.Index(first, resource); i >= 0 {
		return i
	}
	return len(first)
}

// printerColumns returns what kubectl get shows for a resource. Neither discovery nor OpenAPI has a
// CRD's columns, and kcp knows only those of built-in kinds.
func printerColumns(resource string) []apiextensionsv1.CustomResourceColumnDefinition {
	if resource != jobSets {
		return nil
	}
	return []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "TerminalState", Type: "string", JSONPath: ".status.terminalState"},
		{Name: "Restarts", Type: "string", JSONPath: ".status.restarts"},
		{Name: "Completed", Type: "string", JSONPath: `.status.conditions[?(@.type=="Completed")].status`},
		{Name: "Suspended", Type: "string", JSONPath: ".spec.suspend"},
		{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
	}
}

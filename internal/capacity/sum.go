package capacity

import (
	corev1 "k8s.io/api/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Totals is a report's nodes, added up.
type Totals struct {
	Nodes             int64
	Free, Allocatable corev1.ResourceList
}

// Sum takes nil for a cluster that has not reported.
func Sum(report *workload.Capacity) Totals {
	totals := Totals{Free: corev1.ResourceList{}, Allocatable: corev1.ResourceList{}}
	if report == nil {
		return totals
	}
	for _, group := range report.NodeGroups {
		for _, alike := range group.Nodes {
			totals.Nodes += int64(alike.Count)
			AddTimes(totals.Free, alike.Free, alike.Count)
			AddTimes(totals.Allocatable, group.Allocatable, alike.Count)
		}
	}
	return totals
}

// AddTimes adds to a sum what some nodes or pods each have.
func AddTimes(sum, each corev1.ResourceList, count int32) {
	for name, amount := range each {
		amount = amount.DeepCopy()
		amount.Mul(int64(count))
		amount.Add(sum[name])
		sum[name] = amount
	}
}

// Package kindreport works out what the kinds commands print. It is pure.
package kindreport

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// The states of a kind, besides the reasons of a JobKind's condition.
const (
	StateBuiltIn = "BuiltIn"
	// StateAvailable is a kind that is shipped, and has no JobKind.
	StateAvailable = "Available"
	// StatePending is a JobKind that the hub has not judged as it now is.
	StatePending = "Pending"
)

// Kind is a kind of job in a compute workspace.
type Kind struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
	State   string `json:"state"`
	// Message says what is wrong with an invalid JobKind.
	Message           string    `json:"message,omitempty"`
	AllowsAutoscaling bool      `json:"allowsAutoscaling,omitempty"`
	Clusters          []Cluster `json:"clusters,omitempty"`
}

// Cluster says whether one can run a kind.
type Cluster struct {
	Name   string `json:"name"`
	CanRun bool   `json:"canRun"`
	// Missing is worded to follow the name.
	Missing string `json:"missing,omitempty"`
	// IsCatchingUp is true if the cluster is about to report more.
	IsCatchingUp bool `json:"-"`
}

// Fleet returns the kinds that are built in, and then those that are declared or shipped, by name.
func Fleet(declared, shipped []workload.JobKind, targets []workload.SyncTarget) []Kind {
	var builtIn, others []Kind
	for _, kind := range kinds.All() {
		resource := kind.Resource()
		report := Kind{Name: resource.GroupResource().String(), Kind: kind.Name(), Version: resource.Version, State: StateBuiltIn}
		for i := range targets {
			report.Clusters = append(report.Clusters, clusterFor(resource, &targets[i], ""))
		}
		builtIn = append(builtIn, report)
	}
	for i := range declared {
		others = append(others, Declared(&declared[i], targets))
	}
	for _, kind := range shipped {
		if !slices.ContainsFunc(others, func(other Kind) bool { return other.Name == kind.Name }) {
			others = append(others, Kind{Name: kind.Name, Kind: kind.Spec.Kind, Version: kind.Spec.Version, State: StateAvailable})
		}
	}
	slices.SortFunc(others, func(a, b Kind) int { return cmp.Compare(a.Name, b.Name) })
	return append(builtIn, others...)
}

// Declared returns the report of one JobKind.
func Declared(kind *workload.JobKind, targets []workload.SyncTarget) Kind {
	report := Kind{Name: kind.Name, Kind: kind.Spec.Kind, Version: kind.Spec.Version, State: StatePending}
	report.AllowsAutoscaling = kind.Spec.Autoscaling != nil && kind.Spec.Autoscaling.Allowed
	if active := meta.FindStatusCondition(kind.Status.Conditions, workload.JobKindActive); active != nil && active.ObservedGeneration == kind.Generation {
		report.State = active.Reason
		if active.Reason == workload.JobKindInvalid {
			report.Message = active.Message
			return report
		}
	}
	for i, target := range targets {
		report.Clusters = append(report.Clusters, clusterFor(kind.Resource(), &targets[i], protocol.ObjectionToKind(target.Status.JobKinds, kind.Name)))
	}
	return report
}

// clusterFor takes the objection to the target's syncer, which may be empty.
func clusterFor(resource schema.GroupVersionResource, target *workload.SyncTarget, toSyncer string) Cluster {
	cluster := Cluster{Name: target.Name}
	// While a cluster lacks a resource, its entry has the name that was asked for, which includes the version.
	i := slices.IndexFunc(target.Status.SyncedResources, func(synced workload.SyncedResource) bool {
		return synced.Resource == resource.Resource && slices.Contains([]string{resource.Group, resource.Version + "." + resource.Group}, synced.Group)
	})
	isAlive := meta.IsStatusConditionTrue(target.Status.Conditions, workload.SyncTargetReady)
	if i < 0 {
		cluster.Missing = cmp.Or(toSyncer, "has not reported whether it serves the resource")
		cluster.IsCatchingUp = isAlive
		return cluster
	}
	switch synced := target.Status.SyncedResources[i]; {
	case synced.Kind == "":
		cluster.Missing = "lacks the resource (install its operator there): " + synced.Message
	case synced.State != workload.ResourceAccepted:
		cluster.Missing = "has a schema that is not in use: " + synced.Message
		cluster.IsCatchingUp = isAlive && synced.State == workload.ResourcePending
	case synced.Version != resource.Version:
		cluster.Missing = "serves the resource in " + synced.Version + ", and not in " + resource.Version
	default:
		cluster.Missing = toSyncer
		cluster.IsCatchingUp = isAlive && toSyncer == protocol.ObjectionToKind(nil, resource.GroupResource().String())
	}
	cluster.CanRun = cluster.Missing == ""
	return cluster
}

// Package v1alpha1 is the workload.kcp.io API: the clusters that run jobs, the record of what
// runs where, and the requests by which tenants ask about it.
//
// +kubebuilder:object:generate=true
// +groupName=workload.kcp.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is this API's group and version.
var GroupVersion = schema.GroupVersion{Group: "workload.kcp.io", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&SyncTarget{}, &SyncTargetList{},
		&Assignment{}, &AssignmentList{},
		&WorkspacePolicy{}, &WorkspacePolicyList{},
		&WorkspacePath{}, &WorkspacePathList{},
		&JobKind{}, &JobKindList{},
		&JobStop{}, &JobStopList{},
		&ShardEndpoint{}, &ShardEndpointList{},
		&LogRequest{}, &LogRequestList{},
		&StatusRequest{}, &StatusRequestList{},
		&ExecRequest{}, &ExecRequestList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

package protocol

import (
	"bytes"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// The two functions below are equality.Semantic.DeepEqual, except that they compare encoded objects as bytes.
// By reflection, that is most of what a reconcile costs.

// SameSpec reports whether writing one spec over another would change nothing.
func SameSpec(a, b workload.AssignmentSpec) bool {
	sameObjects := sameJSON(&a.Manifest, &b.Manifest) && sameJSON(a.SourceSpec, b.SourceSpec)
	a.Manifest, a.SourceSpec = runtime.RawExtension{}, nil
	b.Manifest, b.SourceSpec = runtime.RawExtension{}, nil
	return sameObjects && equality.Semantic.DeepEqual(&a, &b)
}

// SameStatus is SameSpec for a status.
func SameStatus(a, b workload.AssignmentStatus) bool {
	sameObject := sameJSON(a.ObjectStatus, b.ObjectStatus)
	a.ObjectStatus, b.ObjectStatus = nil, nil
	return sameObject && equality.Semantic.DeepEqual(&a, &b)
}

func sameJSON(a, b *runtime.RawExtension) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(a.Raw, b.Raw)
}

package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// packed is a cached object of the cluster. As JSON it takes a tenth of the memory that maps do.
type packed struct {
	// PartialObjectMetadata has what it takes to find the object and to delete it.
	metav1.PartialObjectMetadata
	json []byte
}

// pack is an informer's transform.
func pack(object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	whole.SetManagedFields(nil)
	p := &packed{}
	p.ObjectMeta = metav1.ObjectMeta{
		Namespace:         whole.GetNamespace(),
		Name:              whole.GetName(),
		UID:               whole.GetUID(),
		ResourceVersion:   whole.GetResourceVersion(),
		DeletionTimestamp: whole.GetDeletionTimestamp(),
		Labels:            map[string]string{workload.AssignmentLabel: whole.GetLabels()[workload.AssignmentLabel]},
	}
	var err error
	p.json, err = json.Marshal(whole.Object)
	return p, err
}

func (p *packed) unpack() *unstructured.Unstructured {
	whole := &unstructured.Unstructured{}
	// What pack encoded decodes.
	_ = json.Unmarshal(p.json, &whole.Object)
	return whole
}

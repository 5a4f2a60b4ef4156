package dependency

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// copyLabel tells a copy from the syncer's other objects of the same kind.
	copyLabel = workload.KeyPrefix + "dependency"
	// envelopeVersionAnnotation holds the resourceVersion of the envelope that a copy came in.
	envelopeVersionAnnotation = workload.KeyPrefix + "envelope-version"
)

func copyLabels(owner cluster.Owner) labels.Set {
	return labels.Set{workload.OwnerLabel: string(owner), copyLabel: "true"}
}

// copyOf returns what an envelope carries, as it is to stand on the cluster.
func copyOf(envelope *corev1.Secret, namespace string, owner cluster.Owner) (client.Object, error) {
	object, err := protocol.OpenEnvelope(envelope)
	if err != nil {
		return nil, err
	}
	object.SetNamespace(namespace)
	object.SetLabels(labels.Merge(object.GetLabels(), copyLabels(owner)))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{envelopeVersionAnnotation: envelope.ResourceVersion}))
	return object, nil
}

type snapshot struct {
	owner cluster.Owner
	// wanted is nil if kcp has said that there is no envelope.
	wanted client.Object
	// stored is whatever has the name on the cluster, or nil.
	stored *unstructured.Unstructured
}

type plan int

const (
	leave plan = iota
	refuse
	create
	update
	remove
)

func decide(s snapshot) plan {
	isCopy := s.stored != nil && s.stored.GetLabels()[copyLabel] != ""
	// A copy that the cluster's earlier syncer left is taken over, but not removed.
	isOurs := isCopy && s.owner.Owns(s.stored)
	switch {
	case s.wanted == nil && isOurs:
		return remove
	case s.wanted == nil:
		return leave
	case s.stored == nil:
		return create
	case !isCopy:
		return refuse
	case isOurs && versionOf(s.stored) == versionOf(s.wanted):
		return leave
	default:
		return update
	}
}

func versionOf(object metav1.Object) string {
	return object.GetAnnotations()[envelopeVersionAnnotation]
}

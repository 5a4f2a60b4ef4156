package namespace

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// EnsureClaims creates from the SyncTarget's offers each claim of an Assignment's that its namespace lacks.
func (c *Controller) EnsureClaims(ctx context.Context, a *workload.Assignment, namespace string) error {
	return controller.Each(a.Spec.Claims, func(name string) error {
		if err := c.ensureClaim(ctx, a, client.ObjectKey{Namespace: namespace, Name: name}); err != nil {
			return fmt.Errorf("providing claim %s: %w", name, err)
		}
		return nil
	})
}

func (c *Controller) ensureClaim(ctx context.Context, a *workload.Assignment, key client.ObjectKey) error {
	if err := c.Live.Get(ctx, key, &corev1.PersistentVolumeClaim{}); !controller.IsMissing(err, key.Name) {
		return err
	}
	offer := policy.StorageOffer(c.Offers(), a.Spec.Source.Workspace, key.Name)
	if offer == nil {
		return cluster.Refusef("it neither exists nor is offered to this workspace")
	}
	var original corev1.PersistentVolume
	err := c.Live.Get(ctx, client.ObjectKey{Name: offer.PersistentVolume}, &original)
	if controller.IsMissing(err, offer.PersistentVolume) {
		return cluster.Refusef("the PersistentVolume %s that is offered for it does not exist; tell the provider", offer.PersistentVolume)
	}
	if err != nil {
		return err
	}
	// The volume comes first, so that a retry finds it.
	volume, claim := copyVolume(&original, key, a.UID, c.Owner)
	if err := client.IgnoreAlreadyExists(c.Live.Create(ctx, volume)); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(c.Live.Create(ctx, claim))
}

// copyVolume returns a copy of an offered volume, and a claim that is bound to it. A copy that an earlier claim
// of this name has released cannot be bound again, so the copy is named after the Assignment.
func copyVolume(original *corev1.PersistentVolume, key client.ObjectKey, assignment types.UID, owner cluster.Owner) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	labels := map[string]string{workload.OwnerLabel: string(owner), cluster.OfferedLabel: "true"}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: key.Namespace + "-" + protocol.Hash(key.Name, string(original.UID), string(assignment)), Labels: labels},
		Spec:       original.Spec,
	}
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	volume.Spec.StorageClassName = ""
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: key.Namespace, Name: key.Name}
	return volume, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labels},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName:                volume.Name,
			StorageClassName:          new(""),
			AccessModes:               volume.Spec.AccessModes,
			VolumeMode:                volume.Spec.VolumeMode,
			VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName,
			Resources:                 corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
	}
}

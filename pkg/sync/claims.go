package sync

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/grants"
	"github.com/jobferry/jobferry/internal/names"
)

var claimResource = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")

// offeredLabel marks a claim, and its copy of a volume, that came from the SyncTarget's spec.storage.
const offeredLabel = workload.KeyPrefix + "offered"

func trimClaim(object any) (any, error) {
	claim, ok := object.(*corev1.PersistentVolumeClaim)
	if !ok {
		return object, nil
	}
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: claim.Namespace, Name: claim.Name, ResourceVersion: claim.ResourceVersion,
		DeletionTimestamp: claim.DeletionTimestamp, Labels: map[string]string{offeredLabel: claim.Labels[offeredLabel]},
	}}, nil
}

// claims lists what jobs can find in their namespaces. Offered claims are left out, so that
// withdrawing an offer keeps new jobs from them.
func (c *cluster) claims(ctx context.Context) ([]workload.Claim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.cache.List(ctx, &list); err != nil {
		return nil, err
	}
	var claims []workload.Claim
	for _, claim := range list.Items {
		var namespace corev1.Namespace
		if claim.DeletionTimestamp == nil && claim.Labels[offeredLabel] == "" && c.cache.Get(ctx, client.ObjectKey{Name: claim.Namespace}, &namespace) == nil {
			claims = append(claims, workload.Claim{
				Workspace: namespace.Labels[workload.WorkspaceLabel], Namespace: namespace.Labels[workload.NamespaceLabel], Name: claim.Name,
			})
		}
	}
	slices.SortFunc(claims, func(a, b workload.Claim) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return claims, nil
}

// ensureClaim creates a claim from the SyncTarget's offer, unless the namespace has it already.
func (p *pass) ensureClaim(ctx context.Context, name string) error {
	err := p.cluster.live.Get(ctx, client.ObjectKey{Namespace: p.namespace, Name: name}, &corev1.PersistentVolumeClaim{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	target, err := p.compute.syncTarget(ctx)
	if err != nil {
		return err
	}
	offer := grants.Offer(target, p.assignment.Spec.Source.Workspace, name)
	if offer == nil {
		return refusalf("it neither exists nor is offered to this workspace")
	}
	var original corev1.PersistentVolume
	if err := p.cluster.live.Get(ctx, client.ObjectKey{Name: offer.PersistentVolume}, &original); apierrors.IsNotFound(err) {
		return refusalf("the PersistentVolume %s that is offered for it does not exist; tell the provider", offer.PersistentVolume)
	} else if err != nil {
		return err
	}

	labels := map[string]string{workload.OwnerLabel: p.cluster.owner, offeredLabel: "true"}
	// A copy that an earlier claim of this name has released cannot be bound again, so each claim
	// gets a new one. The volume comes first, named by the Assignment, so that a retry finds it.
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: p.namespace + "-" + names.Hash(name, string(original.UID), string(p.assignment.UID)), Labels: labels},
		Spec:       original.Spec,
	}
	volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.StorageClassName = corev1.PersistentVolumeReclaimRetain, ""
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: p.namespace, Name: name}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: name, Labels: labels},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName:                volume.Name,
			StorageClassName:          new(""),
			AccessModes:               volume.Spec.AccessModes,
			VolumeMode:                volume.Spec.VolumeMode,
			VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName,
			Resources:                 corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
	}
	if err := client.IgnoreAlreadyExists(p.cluster.live.Create(ctx, volume)); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(p.cluster.live.Create(ctx, claim))
}

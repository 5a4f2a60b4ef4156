// Package namespace creates the namespaces and claims that Assignments need, and removes a namespace that is unused.
package namespace

import (
	"cmp"
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// inUseInterval is how often a namespace that only its claims or others' jobs keep is looked at again.
const inUseInterval = 5 * time.Minute

// Controller lists what the controller reads and writes.
type Controller struct {
	Owner       cluster.Owner
	Assignments *assignment.Store
	Cluster     interface {
		CachedNamespace(ctx context.Context, name string) *corev1.Namespace
		Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
	}
	// Live writes namespaces, claims and volumes.
	Live client.Client
	// Target returns the SyncTarget's spec.
	Target func() workload.SyncTargetSpec
	// CleanDelay is how long a namespace that no Assignment uses is kept.
	CleanDelay time.Duration
	Clock      clock.PassiveClock
	// Queue is keyed by the name on the cluster.
	Queue *controller.Queue[string]

	// locks keeps a removal from falling between an Assignment's arrival and its look at the namespace.
	locks     controller.Locks[string]
	idleSince controller.Map[string, time.Time]
}

// Reconcile removes a namespace that has been unused for long enough, and keeps any other's NetworkPolicy as the provider wants it.
func (c *Controller) Reconcile(ctx context.Context, name string) (err error) {
	s := c.gather(ctx, name)
	p := decide(s)
	c.idleSince.Delete(name)
	if !p.idleSince.IsZero() {
		c.idleSince.Set(name, p.idleSince)
	}
	if p.wakeIn > 0 {
		c.Queue.AddAfter(name, p.wakeIn)
	}
	switch {
	case p.isolate:
		err = c.isolate(ctx, s.namespace)
	case p.open:
		err = c.open(ctx, s.namespace)
	}
	if err == nil && p.remove {
		return c.remove(ctx, s.namespace)
	}
	return err
}

type snapshot struct {
	now time.Time
	// namespace is nil unless it is this syncer's.
	namespace      *corev1.Namespace
	used           bool
	idleSince      time.Time
	cleanDelay     time.Duration
	wantsIsolation bool
}

type plan struct {
	// idleSince is zero if the namespace is not idle.
	idleSince     time.Time
	wakeIn        time.Duration
	remove        bool
	isolate, open bool
}

func (c *Controller) gather(ctx context.Context, name string) snapshot {
	s := snapshot{now: c.Clock.Now(), idleSince: c.idleSince.Get(name), cleanDelay: c.CleanDelay, wantsIsolation: c.Target().NetworkIsolation}
	if namespace := c.Cluster.CachedNamespace(ctx, name); namespace != nil && c.Owner.Owns(namespace) {
		s.namespace = namespace
		s.used = c.Assignments.Uses(namespace)
	}
	return s
}

func decide(s snapshot) plan {
	if s.namespace == nil || s.namespace.DeletionTimestamp != nil {
		return plan{}
	}
	p := plan{isolate: s.wantsIsolation && !isIsolated(s.namespace), open: !s.wantsIsolation && isIsolated(s.namespace)}
	// A cloud's identities are bound to a namespace's name. Were this one removed, another workspace could take that.
	keepsItsName := s.namespace.Name == s.namespace.Labels[workload.NamespaceLabel]
	if s.used || keepsItsName {
		return p
	}
	p.idleSince = cmp.Or(s.idleSince, s.now)
	p.wakeIn = max(0, s.cleanDelay-s.now.Sub(p.idleSince))
	p.remove = p.wakeIn == 0
	return p
}

// remove deletes a namespace unless live reads find an Assignment, a Job or a claim in it. A claim holds
// data, which is never the syncer's to delete.
func (c *Controller) remove(ctx context.Context, namespace *corev1.Namespace) error {
	defer c.locks.Lock(namespace.Name)()
	used, err := c.Assignments.UsesLive(ctx, namespace)
	if err != nil {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	var jobs batchv1.JobList
	for _, list := range []client.ObjectList{&claims, &jobs} {
		if err := c.Live.List(ctx, list, client.InNamespace(namespace.Name), client.Limit(1)); err != nil {
			return err
		}
	}
	if used || len(claims.Items) > 0 || len(jobs.Items) > 0 {
		c.Queue.AddAfter(namespace.Name, inUseInterval)
		return nil
	}
	return c.Cluster.Delete(ctx, cluster.Namespaces, namespace)
}

// Ensure creates an Assignment's namespace, or checks that the one there serves the same source. It reports
// whether it created it.
func (c *Controller) Ensure(ctx context.Context, a *workload.Assignment, name string) (created bool, err error) {
	defer c.locks.Share(name)()
	c.idleSince.Delete(name)
	namespace := c.Cluster.CachedNamespace(ctx, name)
	if namespace == nil {
		if namespace, created, err = c.create(ctx, a, name); err != nil {
			return false, err
		}
	}
	if obstacle := check(namespace, a.Spec.Source); obstacle != nil {
		return false, obstacle
	}
	if level := string(a.Spec.PodSecurity); namespace.Labels[psa.EnforceLevelLabel] != level {
		relabelled := namespace.DeepCopy()
		relabelled.Labels[psa.EnforceLevelLabel] = level
		err = c.Live.Patch(ctx, relabelled, client.MergeFromWithOptions(namespace, client.MergeFromWithOptimisticLock{}))
	}
	if err == nil && c.Target().NetworkIsolation && !isIsolated(namespace) {
		err = c.isolate(ctx, namespace)
	}
	return created, err
}

// create returns the namespace that has the name, and whether it is new.
func (c *Controller) create(ctx context.Context, a *workload.Assignment, name string) (*corev1.Namespace, bool, error) {
	source := a.Spec.Source
	if name == source.Namespace && protocol.LooksMapped(name) {
		return nil, false, cluster.Refusef("a namespace named like %s may be another workspace's on this cluster; use a namespace with another name", name)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		workload.OwnerLabel:     string(c.Owner),
		workload.WorkspaceLabel: source.Workspace,
		workload.NamespaceLabel: source.Namespace,
		psa.EnforceLevelLabel:   string(a.Spec.PodSecurity),
	}}}
	err := c.Live.Create(ctx, namespace)
	if !apierrors.IsAlreadyExists(err) {
		return namespace, err == nil, err
	}
	namespace = &corev1.Namespace{}
	return namespace, false, c.Live.Get(ctx, client.ObjectKey{Name: name}, namespace)
}

// check accepts a namespace of any syncer's: a cluster that joins again finds its namespaces, and the claims in them.
func check(namespace *corev1.Namespace, source workload.Source) *cluster.Obstacle {
	switch {
	case namespace.Labels[workload.OwnerLabel] == "":
		return cluster.Refusef("namespace %s exists on the cluster and was not created by a syncer; use a namespace with another name", namespace.Name)
	case !Serves(namespace, source.Workspace, source.Namespace):
		return cluster.Refusef("namespace %s on the cluster serves another workspace; use a namespace with another name", namespace.Name)
	case namespace.DeletionTimestamp != nil:
		return cluster.Waitf("namespace %s is still being deleted from the cluster", namespace.Name)
	default:
		return nil
	}
}

// Serves reports whether a namespace of the cluster, which may be nil, stands for one of a workspace.
func Serves(namespace *corev1.Namespace, workspace, name string) bool {
	return namespace != nil && namespace.Labels[workload.WorkspaceLabel] == workspace && namespace.Labels[workload.NamespaceLabel] == name
}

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
	offer := policy.StorageOffer(c.Target().Storage, a.Spec.Source.Workspace, a.Spec.WorkspacePaths, key.Name)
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

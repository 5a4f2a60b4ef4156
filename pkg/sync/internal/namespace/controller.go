// Package namespace creates the namespaces and claims that Assignments need, and removes a namespace that is unused.
package namespace

import (
	"cmp"
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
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
	// Offers returns the SyncTarget's spec.storage.
	Offers func() []workload.StorageOffer
	// CleanDelay is how long a namespace that no Assignment uses is kept.
	CleanDelay time.Duration
	Clock      clock.PassiveClock
	// Queue is keyed by the name on the cluster.
	Queue *controller.Queue[string]

	// locks keeps a removal from falling between an Assignment's arrival and its look at the namespace.
	locks     controller.Locks[string]
	idleSince controller.Map[string, time.Time]
}

// Reconcile removes a namespace that has been unused for long enough.
func (c *Controller) Reconcile(ctx context.Context, name string) error {
	s := c.gather(ctx, name)
	p := decide(s)
	c.idleSince.Delete(name)
	if !p.idleSince.IsZero() {
		c.idleSince.Set(name, p.idleSince)
	}
	if p.wakeIn > 0 {
		c.Queue.AddAfter(name, p.wakeIn)
	}
	if p.remove {
		return c.remove(ctx, s.namespace)
	}
	return nil
}

type snapshot struct {
	now time.Time
	// namespace is nil unless it is this syncer's.
	namespace  *corev1.Namespace
	used       bool
	idleSince  time.Time
	cleanDelay time.Duration
}

type plan struct {
	// idleSince is zero if the namespace is not idle.
	idleSince time.Time
	wakeIn    time.Duration
	remove    bool
}

func (c *Controller) gather(ctx context.Context, name string) snapshot {
	s := snapshot{now: c.Clock.Now(), idleSince: c.idleSince.Get(name), cleanDelay: c.CleanDelay}
	if namespace := c.Cluster.CachedNamespace(ctx, name); namespace != nil && c.Owner.Owns(namespace) {
		s.namespace = namespace
		s.used = c.Assignments.Uses(namespace)
	}
	return s
}

func decide(s snapshot) plan {
	if s.namespace == nil || s.namespace.DeletionTimestamp != nil || s.used {
		return plan{}
	}
	idleSince := cmp.Or(s.idleSince, s.now)
	if left := s.cleanDelay - s.now.Sub(idleSince); left > 0 {
		return plan{idleSince: idleSince, wakeIn: left}
	}
	return plan{idleSince: idleSince, remove: true}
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

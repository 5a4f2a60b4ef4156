package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// LocalQueues writes the status of LocalQueues. Each counts its own jobs, and no other tenant's.
type LocalQueues struct {
	Clock    clock.PassiveClock
	Queue    *controller.Queue[kcp.Key]
	Settings interface {
		Route(r *controller.Reader, workspace string, localQueue *kueue.LocalQueue) settings.Route
	}
	Scheduler interface {
		Activity(r *controller.Reader, name string) (active bool, message string, known bool)
	}
	Standings interface {
		Totals(r *controller.Reader, localQueue kcp.Key) standing.Totals
	}
	Tenants *tenant.Cache
	Writer  tenant.Writer

	readers controller.Readers[kcp.Key]
}

type localQueueSnapshot struct {
	now    time.Time
	object kueue.LocalQueue
	route  settings.Route
	totals standing.Totals
	// active and message are the ClusterQueue's.
	active  bool
	message string
}

// Reconcile writes one LocalQueue's status.
func (c *LocalQueues) Reconcile(ctx context.Context, key kcp.Key) error {
	s := c.gather(key)
	if s == nil {
		return nil
	}
	status := localQueueStatus(s)
	if equality.Semantic.DeepEqual(status, s.object.Status) {
		return nil
	}
	return client.IgnoreNotFound(c.Writer.ReplaceStatus(ctx, tenant.LocalQueues, key, s.object.UID, status))
}

// gather returns nil if there is nothing to write yet.
func (c *LocalQueues) gather(key kcp.Key) *localQueueSnapshot {
	r := c.readers.BeginDelayed(key, c.Queue, delay)
	s := &localQueueSnapshot{now: c.Clock.Now()}
	if !c.Tenants.GetInto(r, tenant.AnyChange, tenant.LocalQueues, key, &s.object) {
		if c.Tenants.Metadata(r, tenant.AnyChange, tenant.LocalQueues, key) == nil {
			c.readers.Forget(key)
		}
		return nil
	}
	s.route = c.Settings.Route(r, key.Workspace, &s.object)
	s.totals = c.Standings.Totals(r, key)
	var known bool
	s.active, s.message, known = c.Scheduler.Activity(r, s.route.Destination)
	if s.route.ClusterQueue != nil && !known {
		// The engine has yet to take in a new ClusterQueue.
		return nil
	}
	return s
}

func localQueueStatus(s *localQueueSnapshot) kueue.LocalQueueStatus {
	conditions := &controller.Conditions{Shown: s.object.Status.Conditions, Generation: s.object.Generation, Now: s.now}
	switch obstacle := s.route.Obstacle(); {
	case obstacle != nil:
		conditions.Set(kueue.LocalQueueActive, false, obstacle.Reason, obstacle.Message)
	case !s.active:
		conditions.Set(kueue.LocalQueueActive, false, "ClusterQueueIsInactive", fmt.Sprintf("ClusterQueue %s is not active: %s", s.route.Destination, s.message))
	default:
		conditions.Set(kueue.LocalQueueActive, true, "Ready", "Can submit new workloads to localQueue")
	}
	setUnsupported(conditions, queue.CheckLocalQueue(&s.object).Unsupported)

	usage := flavorUsage(s.totals.Usage)
	return kueue.LocalQueueStatus{
		Conditions:         conditions.Wanted,
		PendingWorkloads:   s.totals.Pending,
		ReservingWorkloads: s.totals.Admitted,
		AdmittedWorkloads:  s.totals.Admitted,
		FlavorsReservation: usage,
		FlavorsUsage:       usage,
	}
}

func flavorUsage(amounts map[standing.FlavorResource]standing.Amount) []kueue.LocalQueueFlavorUsage {
	keys := slices.SortedFunc(maps.Keys(amounts), func(a, b standing.FlavorResource) int {
		return cmp.Or(cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Resource, b.Resource))
	})
	var usage []kueue.LocalQueueFlavorUsage
	for i, key := range keys {
		if i == 0 || key.Flavor != keys[i-1].Flavor {
			usage = append(usage, kueue.LocalQueueFlavorUsage{Name: kueue.ResourceFlavorReference(key.Flavor)})
		}
		flavor := &usage[len(usage)-1]
		flavor.Resources = append(flavor.Resources, kueue.LocalQueueResourceUsage{Name: key.Resource, Total: amounts[key].Quantity})
	}
	return usage
}

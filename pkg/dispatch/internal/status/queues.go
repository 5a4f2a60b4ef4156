// Package status holds the small controllers that report on queues, targets and namespaces. No job waits for
// one of their writes, except for a new target's finalizer.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// delay gathers the changes of a busy queue into one write.
const delay = time.Second

// Conditions of queues, besides Kueue's Active.
const (
	// conditionSupported is present, and false, on a queue that sets a field which jobferry does not implement.
	conditionSupported = "Supported"
	// conditionOpen is false on a ClusterQueue that no job can use, however much quota it has.
	conditionOpen = "Open"
	// conditionResolved is present, and false, on a ClusterQueue with a grant that is not to the workspace that it seems to be.
	conditionResolved = "GrantsResolved"
	reasonUnresolved  = "UnresolvedWorkspace"
)

// ClusterQueues writes the status of ClusterQueues.
type ClusterQueues struct {
	FairSharing bool
	Clock       clock.PassiveClock
	Queue       *controller.Queue[string]
	Scheduler   interface {
		Queue(r *controller.Reader, name string) (scheduler.QueueState, bool)
	}
	Settings interface {
		Grants(r *controller.Reader, name string) settings.Grants
	}
	Cache  client.Reader
	Status client.SubResourceWriter

	readers controller.Readers[string]
}

// Reconcile writes one ClusterQueue's status.
func (c *ClusterQueues) Reconcile(ctx context.Context, name string) error {
	r := c.readers.BeginDelayed(name, c.Queue, delay)
	state, known := c.Scheduler.Queue(r, name)
	if !known {
		c.readers.Forget(name)
		return nil
	}
	var stored kueue.ClusterQueue
	if err := c.Cache.Get(ctx, client.ObjectKey{Name: name}, &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	status := clusterQueueStatus(state, c.Settings.Grants(r, name), stored.Status.Conditions, c.FairSharing, c.Clock.Now())
	if equality.Semantic.DeepEqual(status, stored.Status) {
		return nil
	}
	stored.Status = status
	return controller.IgnoreMissing(c.Status.Update(ctx, &stored), name)
}

func clusterQueueStatus(state scheduler.QueueState, grants settings.Grants, shown []metav1.Condition, fairSharing bool, now time.Time) kueue.ClusterQueueStatus {
	conditions := &controller.Conditions{Shown: shown, Generation: state.Object.Generation, Now: now}
	conditions.Set(kueue.ClusterQueueActive, state.Active, state.Reason, state.Message)
	reason, message := openness(state, grants)
	conditions.Set(conditionOpen, reason == conditionOpen, reason, message)
	if grants.Problems != "" {
		conditions.Set(conditionResolved, false, reasonUnresolved, grants.Problems)
	}
	setUnsupported(conditions, state.Unsupported)

	status := kueue.ClusterQueueStatus{
		Conditions:         conditions.Wanted,
		FlavorsReservation: state.Usage,
		FlavorsUsage:       state.Usage,
		PendingWorkloads:   state.Pending,
		ReservingWorkloads: state.Admitted,
		AdmittedWorkloads:  state.Admitted,
	}
	if fairSharing {
		status.FairSharing = &kueue.FairSharingStatus{WeightedShare: state.WeightedShare}
	}
	return status
}

// openness returns the reason and the message of the condition Open.
func openness(state scheduler.QueueState, grants settings.Grants) (reason, message string) {
	object := state.Object
	if state.AdmitsNobody {
		return "NoNamespaceSelector", "Without spec.namespaceSelector the queue admits nobody. Set it to {} to admit every namespace."
	}
	if len(policy.Granted(object)) == 0 {
		return settings.ReasonNotGranted, fmt.Sprintf("No workspace may use the queue yet. Run: kubectl kcp workload grant %s WORKSPACE", object.Name)
	}
	if grants.AllFail {
		return reasonUnresolved, grants.Problems
	}
	if _, invalid := assign.ParseSelector(object.Annotations[workload.TargetSelectorAnnotation], "the queue"); invalid != nil {
		return invalid.Reason, invalid.Message
	}
	for _, setting := range []struct{ key, otherwise string }{
		{workload.FailoverAfterAnnotation, "its jobs do not fail over"},
		{workload.PodsReadyTimeoutAnnotation, "it has the hub's timeouts"},
		{workload.PodsRecoveryTimeoutAnnotation, "it has the usual recovery timeout"},
		{workload.ReserveAfterAnnotation, "it reserves as if that were not set"},
		{workload.MinRunTimeAnnotation, "its jobs can be preempted at once"},
	} {
		text, isWritten := object.Annotations[setting.key]
		if _, isValid := settings.Duration(text); isWritten && !isValid {
			return conditionOpen, fmt.Sprintf("Granted workspaces can use the queue, but %s: %s must be a duration such as 10m.", setting.otherwise, setting.key)
		}
	}
	if text, isWritten := object.Annotations[workload.OnMoveAnnotation]; isWritten && !workload.OnMove(text).IsValid() {
		return conditionOpen, fmt.Sprintf("Granted workspaces can use the queue, but its jobs move as by default: %s must be Resume, Stay or Restart.", workload.OnMoveAnnotation)
	}
	return conditionOpen, "Granted workspaces can use the queue."
}

func setUnsupported(conditions *controller.Conditions, fields []string) {
	if len(fields) > 0 {
		conditions.Set(conditionSupported, false, "UnsupportedFields", unsupportedMessage(fields))
	}
}

func unsupportedMessage(fields []string) string {
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf("jobferry does not implement %s; remove what you do not need.", strings.Join(fields, ", "))
}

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

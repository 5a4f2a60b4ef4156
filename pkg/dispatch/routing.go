package dispatch

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// The objects of a resource that gains or loses its JobKind pass between the object controller and the job
// controller. One that has an Assignment stays with the controller that wrote it.

// JobKindChanged takes nil for a JobKind that is gone.
func (h *hub) JobKindChanged(name string, current *jobkinds.Described) {
	changesHands := h.catalog.Update(name, current)
	h.jobKinds.Queue.Add(name)
	if !changesHands {
		return
	}
	resource := h.catalog.Get(nil, schema.ParseGroupResource(name)).Kind.Resource()
	for _, key := range h.tenants.Keys(resource, kcp.Key{}) {
		h.offerToBoth(tenant.SourceKey{Resource: resource.GroupResource(), Key: key})
	}
}

func (h *hub) offerToBoth(source tenant.SourceKey) {
	h.jobs.Queue.Add(tenant.JobKey(source))
	h.objects.Queue.Add(source)
}

// ledgerChanged hears of each new version of an Assignment, whether from the watch or from one of the hub's own writes.
func (h *hub) ledgerChanged(before, after *workload.Assignment) {
	h.envelopes.AssignmentChanged(before, after)
	h.wakeRestingOf(before)
	if h.kinds.IsJob(cmp.Or(after, before)) {
		h.chronicle.AssignmentChanged(before, after)
	}
	source := tenant.SourceOf(cmp.Or(after, before))
	if after == nil {
		if h.catalog.WasDeclared(source.Resource) {
			h.offerToBoth(source)
		}
		return
	}
	h.catalog.Learn(after)
	isJob := h.kinds.IsJob(after)
	// The syncer logs what it reports.
	isOrder := before == nil || before.Generation != after.Generation
	if ctx := h.moves.Load(); isJob && isOrder && ctx != nil {
		controller.LogMove(*ctx, before, after)
	}
	switch {
	case before != nil:
	case isJob && !h.leads() && protocol.StateOf(after) == protocol.Finished:
		// A new leader catches up on these later.
	case isJob:
		h.jobs.Queue.Add(tenant.JobKey(source))
	default:
		h.objects.Queue.Add(source)
	}
}

// turnDelay is how soon a controller tries again for an object that the other is busy with.
const turnDelay = 50 * time.Millisecond

// takeTurn keeps the two controllers from giving one object an Assignment each, while its JobKind comes or goes.
func (h *hub) takeTurn(source tenant.SourceKey) (taken bool) {
	_, isBusy := h.turns.LoadOrStore(source, nil)
	return !isBusy
}

func (h *hub) reconcileJob(ctx context.Context, key tenant.JobKey) error {
	h.handover.RLock()
	defer h.handover.RUnlock()
	if !h.leads() {
		return h.preview(ctx, key)
	}
	if !h.takeTurn(key.Source()) {
		h.jobs.Queue.AddAfter(key, turnDelay)
		return nil
	}
	defer h.turns.Delete(key.Source())
	return h.jobs.Reconcile(ctx, key)
}

func (h *hub) reconcileObject(ctx context.Context, key tenant.SourceKey) error {
	if !h.takeTurn(key) {
		h.objects.Queue.AddAfter(key, turnDelay)
		return nil
	}
	defer h.turns.Delete(key)
	return h.objects.Reconcile(ctx, key)
}

package dispatch

import (
	"context"
	"slices"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// A hub that stands by follows the configuration, the fleet and the tenants, and previews the jobs that wait. It has no
// Assignments, its engine decides nothing, and no other controller runs.

// StandBy takes the logical cluster of the compute workspace. It must come before any reconcile.
func (h *hub) StandBy(workspace string) {
	h.jobs.Options.Workspace = workspace
	h.objects.Workspace = workspace
}

// leads is false until the hub has taken stock.
func (h *hub) leads() bool { return h.moves.Load() != nil }

func (h *hub) reconcileConfiguration(ctx context.Context, key struct{}) error {
	h.handover.RLock()
	defer h.handover.RUnlock()
	if !h.leads() {
		return h.configuration.Load(ctx)
	}
	return h.configuration.Reconcile(ctx, key)
}

func (h *hub) preview(ctx context.Context, key tenant.JobKey) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.previewing, cancel)()
	err := h.jobs.Preview(ctx, key)
	if err != nil && h.previewing.Err() != nil {
		h.jobs.Queue.Add(key)
		return nil
	}
	return err
}

// TakeStock charges the engine with all that is held, and writes nothing. The compute workspace must be watched from
// before it, and the ledger from a live list that was made in this term.
func (h *hub) TakeStock(ctx context.Context, term string, newEpoch func() job.Epoch) error {
	h.endPreviewing()
	h.handover.Lock()
	defer h.handover.Unlock()
	h.jobs.Options.Term = term
	h.objects.Term = term
	h.fleet.TakeOver()
	if err := h.configuration.Load(ctx); err != nil {
		return err
	}
	h.jobs.Epoch = newEpoch()

	assignments := h.ledger.Unfinished()
	slices.SortFunc(assignments, ledger.CompareNames)
	var ofObjects []*workload.Assignment
	for _, a := range assignments {
		if key := tenant.JobKey(tenant.SourceOf(a)); h.kinds.IsJob(a) {
			h.takeOverJob(key)
		} else {
			ofObjects = append(ofObjects, a)
		}
	}
	h.objects.Restore(ofObjects)
	for _, source := range h.ledger.FinishedJobs() {
		if key := tenant.JobKey(source); h.standings.Has(key) {
			h.takeOverJob(key)
		}
	}
	for key, previewed := range h.standings.Unfinished() {
		h.chronicle.StandingChanged(key, nil, previewed, func() []*workload.Assignment { return nil })
	}
	h.moves.Store(&ctx)
	h.ConfigurationChanged()
	return nil
}

// takeOverJob is for a job that has Assignments. A preview may have taken it for one that waits.
func (h *hub) takeOverJob(key tenant.JobKey) {
	h.standings.Publish(key, nil)
	h.jobs.Charge(key)
	h.jobs.Queue.Add(key)
}

// StartOnCached asks for a reconcile of all that is in the tenants' caches already, but for the jobs that have ended.
// The caches' changes must be heard from before it.
func (h *hub) StartOnCached() {
	for _, resource := range h.resources.All() {
		h.startOnObjects(resource)
	}
	h.ReadUnreadJobs()
	h.mirror.Queue.Add(h.cachedJobs(kcp.Key{})...)
	h.localQueues.Queue.Add(h.tenants.Keys(tenant.LocalQueues, kcp.Key{})...)
	h.namespaces.Queue.Add(h.tenants.Keys(tenant.Namespaces, kcp.Key{})...)
}

// ReadUnreadJobs asks for a reconcile of each cached job that has no standing, unless it seems to have ended.
func (h *hub) ReadUnreadJobs() { h.jobs.Queue.Add(h.unreadJobs()...) }

func (h *hub) unreadJobs() []tenant.JobKey {
	return slices.DeleteFunc(h.cachedJobs(kcp.Key{}), func(key tenant.JobKey) bool { return h.standings.Has(key) || h.seemsEnded(key) })
}

// Open lets the engine decide, once it knows every waiting job.
func (h *hub) Open() { h.scheduler.Open() }

func (h *hub) startOnObjects(resource object.Resource) {
	if !h.leads() {
		return
	}
	if h.catalog.IsDeclared(nil, resource.GroupResource()) {
		// Those of its objects that are no jobs have Assignments, which have asked for their reconciles.
		return
	}
	for _, key := range h.tenants.Keys(resource.GroupVersionResource, kcp.Key{}) {
		h.objectArrived(tenant.SourceKey{Resource: resource.GroupResource(), Key: key})
	}
}

func (h *hub) objectArrived(source tenant.SourceKey) {
	h.objects.Arrived(source)
	if source.Resource == cronjob.Resource.GroupResource() {
		h.cronJobs.Queue.Add(source.Key)
	}
}

// cachedJobs lists the jobs within a workspace and namespace, either of which may be empty.
func (h *hub) cachedJobs(within kcp.Key) []tenant.JobKey {
	var jobs []tenant.JobKey
	for _, resource := range h.catalog.Resources() {
		for _, key := range h.tenants.Keys(resource, within) {
			jobs = append(jobs, tenant.JobKey{Resource: resource.GroupResource(), Key: key})
		}
	}
	return jobs
}

package dispatch

import (
	"cmp"
	"context"
	"maps"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/envelope"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/mirror"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// A change reaches a controller in one of two ways. A key that has been reconciled is woken by whatever it read, through
// its controller.Reader. So the handlers below only feed the shared state, and ask for the first reconcile of what is new.
// A job at rest has no Reader, and is woken by the functions in rest.go.

// watchAsLeader adds what a standby has no use for. It returns once the handlers have seen all that is cached.
func (h *hub) watchAsLeader(ctx context.Context, informers cache.Informers) error {
	return cmp.Or(
		controller.OnChange(ctx, informers, &coordinationv1.Lease{}, h.LeaseChanged),
		controller.OnChange(ctx, informers, envelope.Metadata(), func(old, current *metav1.PartialObjectMetadata) {
			h.envelopes.SecretChanged(cmp.Or(current, old))
		}),
	)
}

// watchCompute returns once the handlers have seen all that is cached of the compute workspace.
func (h *hub) watchCompute(ctx context.Context, informers cache.Informers) error {
	return cmp.Or(
		controller.OnChange(ctx, informers, &workload.SyncTarget{}, func(old, current *workload.SyncTarget) {
			h.TargetChanged(old, current)
			if old == nil || current == nil || !onlyStatusDiffers(old, current) {
				h.pathResolver.Queue.Add(struct{}{})
			}
		}),
		controller.OnChange(ctx, informers, &apiresource.APIResourceImport{}, h.ImportChanged),
		controller.OnChange(ctx, informers, &apiresource.NegotiatedAPIResource{}, h.NegotiatedChanged),
		controller.OnChange(ctx, informers, &corev1.ConfigMap{}, func(old, current *corev1.ConfigMap) {
			if key := client.ObjectKeyFromObject(cmp.Or(current, old)); key == settings.QueueingKey || key == settings.UpgradeKey {
				h.ConfigurationChanged()
			}
		}),
		watchConfiguration(ctx, informers, h, &kueue.ClusterQueue{}, nil),
		watchConfiguration(ctx, informers, h, &kueue.Cohort{}, h.problems.Cohorts),
		watchConfiguration(ctx, informers, h, &kueue.ResourceFlavor{}, h.flavors),
		watchConfiguration(ctx, informers, h, &kueue.WorkloadPriorityClass{}, nil),
		watchConfiguration(ctx, informers, h, &workload.WorkspacePolicy{}, nil),
	)
}

// watchConfiguration passes over changes of status. Problems, which may be nil, gets the name of each object that is edited.
func watchConfiguration[T interface {
	comparable
	client.Object
}](ctx context.Context, informers cache.Informers, h *hub, kind T, problems *controller.Queue[string]) error {
	var none T
	return controller.OnChange(ctx, informers, kind, func(old, current T) {
		if old != none && current != none && onlyStatusDiffers(old, current) {
			return
		}
		h.ConfigurationChanged()
		h.pathResolver.Queue.Add(struct{}{})
		if problems != nil {
			problems.Add(cmp.Or(current, old).GetName())
		}
	})
}

func onlyStatusDiffers(a, b metav1.Object) bool {
	sameSpec := a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration()
	return sameSpec && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

func (h *hub) topologies() []kueue.Topology {
	if h.topologyWatch == nil {
		return nil
	}
	return controller.Items[kueue.Topology](h.topologyWatch)
}

func (h *hub) topologyChanged(_, _ *kueue.Topology) {
	h.ConfigurationChanged()
	var flavors kueue.ResourceFlavorList
	// If the cache cannot list them yet, each is still to have its first reconcile.
	_ = h.Client.List(context.Background(), &flavors)
	for _, flavor := range flavors.Items {
		h.flavors.Add(flavor.Name)
	}
}

func (h *hub) paths() policy.Paths {
	if h.pathWatch == nil {
		return nil
	}
	return policy.NewPaths(controller.Items[workload.WorkspacePath](h.pathWatch))
}

func (h *hub) pathChanged(_, _ *workload.WorkspacePath) {
	h.ConfigurationChanged()
	h.pathResolver.Queue.Add(struct{}{})
}

func (h *hub) stopChanged(old, current *workload.JobStop) {
	h.stops.Changed(old, current)
	h.jobStops.Queue.Add(cmp.Or(current, old).Name)
}

func (h *hub) ConfigurationChanged() { h.configure.Add(struct{}{}) }

func (h *hub) ImportChanged(old, current *apiresource.APIResourceImport) {
	h.schemas.ImportChanged(old, current)
}

func (h *hub) TargetChanged(old, current *workload.SyncTarget) {
	name := cmp.Or(current, old).Name
	h.fleet.Update(name, current)
	h.wakeRestingOn(old, current)
	h.syncTargets.Queue.Add(name)
}

func (h *hub) LeaseChanged(old, current *coordinationv1.Lease) {
	switch {
	case current == nil:
	case old != nil && old.ResourceVersion == current.ResourceVersion:
	case current.Name == protocol.HeartbeatLease:
		h.fleet.Heard(current.Namespace, old != nil)
	case current.Name == protocol.HubLease && current.Namespace == protocol.HubNamespace:
		h.fleet.Tick()
	}
}

// AssignmentChanged is for a hub that has no server. Any other has its ledger watch them.
func (h *hub) AssignmentChanged(old, current *workload.Assignment) {
	if current == nil {
		h.ledger.Drop(old)
	} else {
		h.ledger.Put(current)
	}
}

func (h *hub) standingChanged(key tenant.JobKey, isGone bool) {
	if !h.leads() {
		return
	}
	h.mirror.Queue.Add(key)
	if isGone {
		h.deletions.Add(key)
		h.orphans.AddAfter(key, mirror.CollectorsTurn)
	}
}

// NegotiatedChanged also watches each published resource that is not built in.
func (h *hub) NegotiatedChanged(old, current *apiresource.NegotiatedAPIResource) {
	h.schemas.PublishedChanged(old, current)
	negotiated := cmp.Or(current, old)
	name := negotiated.Spec.GroupVersionResource().GroupResource()
	if h.catalog.IsBuiltIn(name) || !h.resources.Update(negotiated, current != nil) {
		return
	}
	if resource, published := h.resources.Get(nil, name); published {
		h.Tenants.Watch(kcp.Watch{Resource: resource.GroupVersionResource})
		h.startOnObjects(resource)
	}
}

func (h *hub) TenantChanged(change kcp.Change) {
	if change.New != nil && (change.Old == nil || change.Old.UID != change.New.UID) {
		h.arrived(change)
	}
	h.tenants.Changed(change)
	h.wakeResting(change)
}

func (h *hub) arrived(change kcp.Change) {
	source := tenant.SourceKey{Resource: change.Resource.GroupResource(), Key: change.Key}
	if h.catalog.IsBuiltIn(source.Resource) || h.catalog.IsDeclared(nil, source.Resource) {
		h.jobs.Arrived(tenant.JobKey(source))
		return
	}
	if !h.leads() {
		return
	}
	if _, isPublished := h.resources.Get(nil, source.Resource); isPublished {
		h.objectArrived(source)
		return
	}
	switch change.Resource {
	case tenant.Namespaces:
		h.namespaces.Queue.Add(change.Key)
	case tenant.LocalQueues:
		h.localQueues.Queue.Add(change.Key)
	case tenant.Workloads:
		// A Workload whose job the hub has never seen has no reader.
		if job, owned := h.tenants.OwnerOf(change.Key, change.New); owned && !h.standings.Has(job) {
			h.orphans.AddAfter(job, mirror.CollectorsTurn)
		}
	}
}

package simulation

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// The times of leader election and of heartbeats. They are short, so that short faults have the effect of long ones.
const (
	renewInterval    = 3 * time.Second
	leaseDuration    = 7 * time.Second
	HeartbeatTimeout = 12 * time.Second
)

// HubPorts is what a hub may use.
type HubPorts struct {
	Tenants *Tenants
	Client  client.Client
	Clock   clock.PassiveClock
	Driver  controller.Driver
}

// Epoch is what a hub gets for a kcp.Epoch.
type Epoch = interface {
	Wrote(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) bool
}

// Hub is the hub's controllers, by the handlers of their watches and the steps of their takeover.
type Hub interface {
	TargetChanged(old, current *workload.SyncTarget)
	LeaseChanged(old, current *coordinationv1.Lease)
	AssignmentChanged(old, current *workload.Assignment)
	ImportChanged(old, current *apiresource.APIResourceImport)
	NegotiatedChanged(old, current *apiresource.NegotiatedAPIResource)
	JobKindChanged(name string, current *jobkinds.Described)
	ConfigurationChanged()
	TenantChanged(kcp.Change)

	StandBy(workspace string)
	ReadUnreadJobs()
	TakeStock(ctx context.Context, term string, newEpoch func() Epoch) error
	StartOnCached()
	Open()
	StartOnEnded(pause func() bool)
}

// hubs is the two replicas.
type hubs struct {
	replicas []*hubProcess
	// leader holds the Lease, which it last renewed at renewed.
	leader  *hubProcess
	renewed time.Time
	terms   int32
}

type hubProcess struct {
	*process
	tenants *Tenants
	// Hub is nil while the process stands by.
	Hub
	assignments, targets, leases *watch
	// early holds the requests for reconciles that come before the workers are started.
	early   []request
	working bool
}

type request struct {
	workKey
	delay     time.Duration
	reconcile func(context.Context) error
}

// Leader returns the hub that holds the Lease.
func (w *World) Leader() Hub { return w.hubs.leader.Hub }

// Reconfigure tells the leader that KCP.Queues has changed.
func (w *World) Reconfigure() { w.Leader().ConfigurationChanged() }

func (w *World) startHubs() {
	if w.programs.NewHub != nil {
		w.hubs.replicas = []*hubProcess{w.newHub(), w.newHub()}
	}
}

func (w *World) newHub() *hubProcess {
	p := w.newProcess("hub", "synctarget", "clusterqueue", "localqueue", "namespace", "orphan", "jobkind")
	toKCP := link{p, true}
	return &hubProcess{process: p, tenants: newTenants(p), assignments: &watch{link: toKCP}, targets: &watch{link: toKCP}, leases: &watch{link: toKCP}}
}

// keepLeases plays leader election and the heartbeats, for ever.
func (w *World) keepLeases() {
	w.electHub()
	for _, c := range w.Clusters {
		c.electSyncer()
	}
	w.after(renewInterval, w.keepLeases)
}

func (w *World) electHub() {
	hubs := &w.hubs
	if leader := hubs.leader; leader != nil && leader.reachesKCP() {
		hubs.renewed = w.now
		w.renew(protocol.HubNamespace, protocol.HubLease)
		return
	}
	if hubs.leader != nil && w.now.Sub(hubs.renewed) < leaseDuration {
		return
	}
	for i, candidate := range hubs.replicas {
		if candidate.dead {
			hubs.replicas[i] = w.newHub()
		}
	}
	for i, candidate := range hubs.replicas {
		if candidate.Hub == nil && candidate.reachesKCP() {
			deposed := hubs.leader
			w.takeOver(candidate)
			if deposed != nil {
				w.depose(deposed.process)
				hubs.replicas[1-i] = w.newHub()
			}
			return
		}
	}
}

// depose lets a process that has lost its Lease go on for a while, as it does until it next tries to renew it.
func (w *World) depose(p *process) {
	w.at(later(w.now, p.paused).Add(w.upTo(leaseDuration)), p.kill)
}

// renew tells the hubs that lead, or think so, of a Lease's renewal.
func (w *World) renew(namespace, name string) {
	renewed := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, ResourceVersion: "1"}}
	if h := w.hubs.leader; h != nil {
		h.leases.send(func() { h.LeaseChanged(&coordinationv1.Lease{}, renewed) })
	}
}

// Enqueue implements controller.Driver.
func (h *hubProcess) Enqueue(controller string, key any, delay time.Duration, reconcile func(context.Context) error) {
	if h.working {
		h.process.Enqueue(controller, key, delay, reconcile)
	} else {
		h.early = append(h.early, request{workKey{controller, key}, delay, reconcile})
	}
}

func (w *World) takeOver(h *hubProcess) {
	w.hubs.terms++
	term := protocol.Term(w.hubs.terms, h.name)
	w.hubs.leader, w.hubs.renewed, w.KCP.term = h, w.now, term
	w.note(func() string { return h.name + " leads" })

	h.Hub = w.programs.NewHub(HubPorts{Tenants: h.tenants, Client: computeClient{link: link{h.process, true}}, Clock: w, Driver: h})
	h.standBy()
	w.spawn(h.process, &work{}, func() {
		err := h.assignments.read(h.watchAssignments)
		if err == nil {
			err = h.TakeStock(quiet, term, func() Epoch { return epoch(w.KCP.next()) })
		}
		if err != nil {
			h.kill()
			return
		}
		h.StartOnCached()
		h.working = true
		for _, r := range h.early {
			h.Enqueue(r.controller, r.key, r.delay, r.reconcile)
		}
		// The real hub opens when its queue of jobs is idle or after a time limit, so any moment must be safe.
		h.do(w.latency(), h.Open)
		h.do(w.upTo(leaseDuration), func() { h.StartOnEnded(func() bool { return true }) })
	})
}

// standBy previews the jobs as the cache has them, however far that lags. No preview waits for a request.
func (h *hubProcess) standBy() {
	h.StandBy("compute")
	h.watchCompute()
	h.tenants.changed = h.TenantChanged
	h.ConfigurationChanged()
	h.ReadUnreadJobs()
	asked := h.early
	h.early = nil
	for _, r := range asked {
		runsOnStandby := r.controller == "configuration" || r.controller == "job"
		if !runsOnStandby || r.reconcile(quiet) != nil {
			h.early = append(h.early, r)
		}
	}
}

func (h *hubProcess) watchCompute() {
	k := h.world.KCP
	h.JobKindChanged(declaredName, k.jobKind)
	k.jobKindWatchers = append(k.jobKindWatchers, func(current *jobkinds.Described) {
		h.targets.send(func() { h.JobKindChanged(declaredName, current) })
	})
	for _, kind := range allKinds() {
		h.NegotiatedChanged(nil, Negotiated(kind.Resource()))
	}
	h.NegotiatedChanged(nil, Negotiated(cronjob.Resource))
	for name, target := range k.targets.all() {
		h.TargetChanged(nil, target)
		for _, kind := range allKinds() {
			h.ImportChanged(nil, Import(kind.Resource(), name))
		}
	}
	k.targetWatchers = append(k.targetWatchers, func(old, current *workload.SyncTarget) {
		h.targets.send(func() { h.TargetChanged(old, current) })
	})
}

func (h *hubProcess) watchAssignments() error {
	k := h.world.KCP
	for _, a := range k.assignments.all() {
		h.AssignmentChanged(nil, a)
	}
	k.assignmentWatchers = append(k.assignmentWatchers, func(old, current *workload.Assignment) {
		h.assignments.send(func() { h.AssignmentChanged(old, current) })
	})
	return nil
}

// anything is the schema of a resource that takes any fields.
func anything(resource schema.GroupVersionResource) apiresource.Resource {
	r := apiresource.Resource{Scope: apiextensionsv1.NamespaceScoped}
	r.GroupVersion, r.Plural = resource.GroupVersion().String(), resource.Resource
	if resource == Declared().Resource() {
		r.Kind = Declared().Name()
		r.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
	}
	r.OpenAPIV3Schema.Raw = []byte(`{"type": "object", "x-kubernetes-preserve-unknown-fields": true}`)
	return r
}

// Negotiated returns a resource as it is published.
func Negotiated(resource schema.GroupVersionResource) *apiresource.NegotiatedAPIResource {
	negotiated := &apiresource.NegotiatedAPIResource{ObjectMeta: metav1.ObjectMeta{Name: apiresource.NegotiatedName(resource)}}
	negotiated.Spec.Resource = anything(resource)
	negotiated.Status.SchemaName = negotiated.Name
	return negotiated
}

// Import returns a resource as a target offers it.
func Import(resource schema.GroupVersionResource, target string) *apiresource.APIResourceImport {
	imported := &apiresource.APIResourceImport{ObjectMeta: metav1.ObjectMeta{Name: apiresource.ImportName(resource, target)}}
	imported.Spec.Resource = anything(resource)
	imported.Status.Conditions = []metav1.Condition{
		{Type: apiresource.ImportCompatible, Status: metav1.ConditionTrue},
		{Type: apiresource.ImportAvailable, Status: metav1.ConditionTrue},
	}
	return imported
}

package dispatch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/envelope"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/notify"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// echoDelay is how long a pass can wait that most likely follows only from the hub's own write. The next
// step of a job's start usually brings one sooner.
const echoDelay = 2 * time.Second

// watchCompute routes changes in the compute workspace to the controllers that they concern.
func (d *dispatcher) watchCompute(ctx context.Context) error {
	return cmp.Or(
		notify.On(ctx, d.cache, &workload.SyncTarget{}, d.targetChanged),
		notify.On(ctx, d.cache, &coordinationv1.Lease{}, d.leaseChanged),
		notify.On(ctx, d.cache, &workload.Assignment{}, d.assignmentChanged),
		notify.On(ctx, d.cache, secretMetadata(), d.envelopeChanged),
		notify.On(ctx, d.cache, &apiresource.APIResourceImport{}, d.importChanged),
		notify.On(ctx, d.cache, &apiresource.NegotiatedAPIResource{}, func(_, _ *apiresource.NegotiatedAPIResource) {
			d.followPublished(ctx)
			d.reconsiderAll()
		}),
		notify.On(ctx, d.cache, &corev1.ConfigMap{}, func(old, current *corev1.ConfigMap) {
			if client.ObjectKeyFromObject(cmp.Or(current, old)) == queueingKey {
				d.configuration.Add(struct{}{})
			}
		}),
		watchConfiguration(ctx, d, &kueue.ClusterQueue{}),
		watchConfiguration(ctx, d, &kueue.Cohort{}),
		watchConfiguration(ctx, d, &kueue.ResourceFlavor{}),
		watchConfiguration(ctx, d, &kueue.WorkloadPriorityClass{}),
		watchConfiguration(ctx, d, &workload.WorkspacePolicy{}),
	)
}

func watchConfiguration[T interface {
	comparable
	client.Object
}](ctx context.Context, d *dispatcher, kind T) error {
	var none T
	return notify.On(ctx, d.cache, kind, func(old, current T) {
		if old == none || current == none || edited(old, current) {
			d.configuration.Add(struct{}{})
		}
	})
}

// edited reports whether more than an object's status has changed.
func edited(old, current metav1.Object) bool {
	return old.GetUID() != current.GetUID() || old.GetGeneration() != current.GetGeneration() ||
		!maps.Equal(old.GetLabels(), current.GetLabels()) || !maps.Equal(old.GetAnnotations(), current.GetAnnotations())
}

// reconsiderAll follows a change that can matter to any job or object.
func (d *dispatcher) reconsiderAll() {
	d.jobs.Add(d.records.keys()...)
	d.objects.Add(d.objectsWithin(kcp.Key{})...)
}

// wakeSource asks for a pass over the job or object that an Assignment is of.
func (d *dispatcher) wakeSource(a *workload.Assignment) {
	if key, isJob := jobKeyOf(a); isJob {
		d.jobs.Add(key)
	} else {
		d.objects.Add(sourceOf(a))
	}
}

func (d *dispatcher) targetChanged(old, current *workload.SyncTarget) {
	name := cmp.Or(current, old).Name
	d.fleet.update(name, current)
	d.offerTarget(name)
	if old == nil || current == nil || edited(old, current) || !slices.Equal(old.Finalizers, current.Finalizers) ||
		old.Status.KubernetesVersion != current.Status.KubernetesVersion {
		d.reconsiderAll()
		for _, a := range d.ledger.on(name) {
			d.wakeSource(a)
		}
	} else {
		for claim := range sets.New(old.Status.Claims...).SymmetricDifference(sets.New(current.Status.Claims...)) {
			d.wakeNamespace(kcp.Key{Workspace: claim.Workspace, Name: claim.Namespace})
		}
	}
	d.targets.Add(name)
}

func (d *dispatcher) leaseChanged(old, current *coordinationv1.Lease) {
	if current == nil || old != nil && old.ResourceVersion == current.ResourceVersion {
		return
	}
	var changed []string
	switch {
	case current.Name == names.HeartbeatLease:
		changed = d.fleet.heard(current.Namespace, old != nil)
	case current.Name == names.HubLease && current.Namespace == names.HubNamespace:
		changed = d.fleet.tick()
	}
	for _, name := range changed {
		d.offerTarget(name)
		d.targets.Add(name)
		d.objects.Add(d.objectsWithin(kcp.Key{})...)
		for _, a := range d.ledger.on(name) {
			d.wakeSource(a)
		}
	}
}

func (d *dispatcher) importChanged(old, current *apiresource.APIResourceImport) {
	if current == nil {
		d.schemas.forget(old.Name)
	}
	d.reconsiderAll()
}

func (d *dispatcher) assignmentChanged(old, current *workload.Assignment) {
	assignment := cmp.Or(current, old)
	if current != nil {
		d.ledger.put(current)
	} else {
		d.ledger.drop(old)
		d.targets.Add(old.Spec.Target)
	}
	if key, isJob := jobKeyOf(assignment); isJob && old == nil && current.Generation == 1 && current.Spec.Term == d.term && current.Status.Phase == "" {
		d.jobs.AddWithin(key, echoDelay)
	} else {
		d.wakeSource(assignment)
	}
	if old == nil || current == nil || old.Generation != current.Generation {
		d.envelopes.Add(envelopeKeys(old)...)
		d.envelopes.Add(envelopeKeys(current)...)
	}
}

func (d *dispatcher) envelopeChanged(old, current *metav1.PartialObjectMetadata) {
	secret := cmp.Or(current, old)
	key := envelopeKey{targetNamespace: secret.Namespace, kind: secret.Labels[envelope.KindLabel], Key: kcp.Key{
		Workspace: secret.Labels[workload.WorkspaceLabel],
		Namespace: secret.Labels[workload.NamespaceLabel],
		Name:      secret.Annotations[envelope.NameAnnotation],
	}}
	if names.IsOwnNamespace(secret.Namespace) && key.objectKey().Name == secret.Name {
		d.envelopes.Add(key)
	}
}

// wakeNamespace asks for a pass over a namespace's jobs and objects.
func (d *dispatcher) wakeNamespace(namespace kcp.Key) {
	d.jobs.Add(d.records.readers(reference{namespaceResource, namespace})...)
	d.objects.Add(d.objectsWithin(kcp.Key{Workspace: namespace.Workspace, Namespace: namespace.Name})...)
}

// watchTenants routes changes in the tenant workspaces, and starts on what is cached already.
func (d *dispatcher) watchTenants() {
	d.tenants.Subscribe(d.tenantChanged)
	d.jobs.Add(d.cachedJobs()...)
	d.objects.Add(d.objectsWithin(kcp.Key{})...)
	d.localQueues.Add(d.tenants.Keys(localQueueResource, kcp.Key{})...)
	d.namespaces.Add(d.tenants.Keys(namespaceResource, kcp.Key{})...)
}

func (d *dispatcher) cachedJobs() []jobKey {
	var jobs []jobKey
	for _, kind := range kinds.All() {
		for _, key := range d.tenants.Keys(kind.Resource(), kcp.Key{}) {
			jobs = append(jobs, jobKey{kind, key})
		}
	}
	return jobs
}

func (d *dispatcher) tenantChanged(change kcp.Change) {
	substantial := change.Old == nil || change.New == nil || edited(change.Old, change.New)
	if kind, isJob := kinds.For(change.Resource.GroupResource()); isJob {
		key := jobKey{kind, change.Key}
		if change.New != nil && (change.Old == nil || change.Old.UID != change.New.UID) {
			d.records.noteArrival(key)
		}
		d.jobChanged(key, substantial)
		return
	}

	if _, isOther := (*d.others.Load())[change.Resource.GroupResource()]; isOther {
		d.objects.Add(sourceKey{change.Resource.GroupResource(), change.Key})
		return
	}

	switch change.Resource {
	case namespaceResource:
		d.namespaces.Add(change.Key)
		d.objects.Add(d.objectsWithin(kcp.Key{Workspace: change.Key.Workspace, Namespace: change.Key.Name})...)
	case serviceAccountResource:
		d.objects.Add(d.objectsWithin(change.Key)...)
	case workloadResource:
		for _, version := range []*metav1.ObjectMeta{change.Old, change.New} {
			switch key, owned := ownerOf(change.Key, version); {
			case !owned:
			case change.Old == nil && change.New.Generation == 1:
				d.jobs.AddWithin(key, echoDelay)
			default:
				d.jobChanged(key, substantial)
			}
		}
	case localQueueResource:
		d.localQueues.AddAfter(change.Key, queueStatusDelay)
	}
	for kind, resource := range envelope.Resources() {
		if resource != change.Resource {
			continue
		}
		for _, target := range d.fleet.all() {
			if key := (envelopeKey{target.namespace, kind, change.Key}); d.ledger.needs(key) {
				d.envelopes.Add(key)
			}
		}
	}
	if substantial || change.Resource == serviceAccountResource {
		d.jobs.Add(d.records.readers(reference{change.Resource, change.Key})...)
	}
}

// jobChanged leaves a change of status to the mirror, which undoes it if it was the tenant's.
func (d *dispatcher) jobChanged(key jobKey, substantial bool) {
	if substantial {
		d.jobs.Add(key)
	} else {
		d.mirrors.Add(key)
	}
}

// ownerOf returns the job that controls a Workload.
func ownerOf(key kcp.Key, metadata *metav1.ObjectMeta) (jobKey, bool) {
	if metadata == nil {
		return jobKey{}, false
	}
	if owner := metav1.GetControllerOfNoCopy(metadata); owner != nil {
		for _, kind := range kinds.All() {
			if owner.Kind == kind.Name() && owner.APIVersion == kind.Resource().GroupVersion().String() {
				return jobKey{kind, key.Sibling(owner.Name)}, true
			}
		}
	}
	return jobKey{}, false
}

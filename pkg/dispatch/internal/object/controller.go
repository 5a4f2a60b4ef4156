// Package object syncs what is not a job to the target that its namespace is pinned to. Such an object has one
// Assignment, and holds no quota.
package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Controller lists what the controller reads and writes. It alone writes these objects' Assignments, and the pins.
type Controller struct {
	// Workspace is the compute workspace's logical cluster, and Term that of the hub's leadership.
	Workspace, Term string
	Clock           clock.PassiveClock
	Queue           *controller.Queue[tenant.SourceKey]

	Resources *Resources
	Catalog   interface {
		IsDeclared(*controller.Reader, schema.GroupResource) bool
	}
	Tenants  *tenant.Cache
	Settings interface {
		QueueingOn(*controller.Reader) bool
		Policy(r *controller.Reader, workspace string) workload.WorkspacePolicySpec
		PathsOf(r *controller.Reader, workspace string) []string
	}
	Fleet interface {
		Get(r *controller.Reader, name string) *fleet.Target
		Of(*controller.Reader, *workload.Assignment) *fleet.Target
		All(*controller.Reader) []*fleet.Target
		Offers(*controller.Reader) []*fleet.Offer
		Claims(r *controller.Reader, namespace kcp.Key) map[string][]string
	}
	Schemas interface {
		On(r *controller.Reader, target *fleet.Offer, workspace string, resource schema.GroupVersionResource) fleet.Schema
	}

	Ledger    *ledger.Ledger
	Pins      *pins.Pins
	Envelopes interface {
		Ship(context.Context, *workload.Assignment) (progressed bool, err error)
		Release(tenant.SourceKey)
	}
	Writer tenant.Writer

	readers controller.Readers[tenant.SourceKey]
}

type snapshot struct {
	key             tenant.SourceKey
	now             time.Time
	workspace, term string
	resource        Resource
	published       bool
	// object is nil if it is gone, or is a job.
	object      *unstructured.Unstructured
	assignments []*workload.Assignment
	// targets holds those that the Assignments and the pin name, by the namespace of their Assignments.
	targets map[string]*fleet.Target
	pin     pins.Pin

	// travelsWithJobs is true for a ResourceClaimTemplate, once some syncer can take it in an envelope. It then pins nothing.
	travelsWithJobs bool

	// The rest is read only for an object that exists and is published. shard is empty while its caches fill.
	shard      string
	request    request
	needs      assign.Needs
	queueingOn bool
	policy     workload.WorkspacePolicySpec
	claims     map[string][]string
	// candidates is the object's home if it has one, and otherwise every target.
	candidates []candidate
	// These are read only to choose among candidates.
	namespace    *metav1.ObjectMeta
	held, pinned map[string]int
}

type candidate struct {
	*fleet.Target
	schema fleet.Schema
	// lacks is the objection to a resource of the namespace's objects that have no cluster yet, or "".
	lacks string
}

// Reconcile syncs one object, and shows its owner how that stands.
func (c *Controller) Reconcile(ctx context.Context, key tenant.SourceKey) error {
	s, err := c.gather(ctx, key)
	if err != nil {
		return err
	}
	return c.apply(ctx, s, decide(s))
}

// Arrived says that an object has entered the cache.
func (c *Controller) Arrived(key tenant.SourceKey) {
	mayPin := key.Resource != protocol.ClaimTemplates.GroupResource() && !isCronJob(key)
	if key.Namespace != "" && mayPin {
		c.Pins.Announce(key)
	}
	c.Queue.Add(key)
}

// isCronJob finds an object that is synced only if an earlier release began to. The hub runs the schedule of any other.
func isCronJob(key tenant.SourceKey) bool { return key.Resource == cronjob.Resource.GroupResource() }

// Restore gives a new leader the pins that its Assignments record. One that has reached its cluster wins over
// one that a deposed leader wrote late.
func (c *Controller) Restore(assignments []*workload.Assignment) {
	for _, reachedCluster := range []bool{true, false} {
		for _, a := range assignments {
			if pinsItsTarget(a) && (a.Status.UID != "") == reachedCluster {
				c.Pins.Join(tenant.SourceOf(a), targetOf(a), pins.Target{})
			}
		}
	}
}

func (c *Controller) gather(ctx context.Context, key tenant.SourceKey) (*snapshot, error) {
	r := c.readers.Begin(key, c.Queue)
	s := &snapshot{key: key, now: c.Clock.Now(), workspace: c.Workspace, term: c.Term, targets: map[string]*fleet.Target{}}
	all := c.Ledger.Of(r, key)
	s.assignments = slices.DeleteFunc(slices.Clone(all), func(a *workload.Assignment) bool { return a.Spec.JobKind != nil })
	s.resource, s.published = c.Resources.Get(r, key.Resource)
	if !s.published && len(s.assignments) > 0 {
		s.resource.GroupVersionResource = key.Resource.WithVersion(s.assignments[0].Spec.Source.Version)
	}
	var err error
	if s.object, err = c.Tenants.Find(ctx, r, tenant.AnyChange, s.resource.GroupVersionResource, key.Key, s.assignments); err != nil {
		return nil, err
	}
	// An object that was synced before its kind was declared stays as it is.
	isSynced := slices.ContainsFunc(s.assignments, func(a *workload.Assignment) bool { return s.isOwn(a) && !protocol.Retired(a) })
	if len(all) > len(s.assignments) || c.Catalog.IsDeclared(r, key.Resource) && !isSynced {
		s.object = nil
	}
	for _, a := range s.assignments {
		s.targets[a.Namespace] = c.Fleet.Of(r, a)
	}
	s.pin = c.Pins.Of(r, key.NamespaceKey())
	if t := c.Fleet.Get(r, s.pin.Target.Name); t != nil {
		s.targets[t.Namespace] = t
	}
	if s.object == nil || !s.published || isCronJob(key) && len(s.assignments) == 0 {
		return s, nil
	}

	if key.Resource == protocol.ClaimTemplates.GroupResource() {
		s.travelsWithJobs = slices.ContainsFunc(c.Fleet.Offers(r), func(target *fleet.Offer) bool { return target.Classes != nil })
	}
	s.shard = c.Tenants.ShardOf(r, key.Workspace, tenant.ServiceAccounts)
	s.request = readRequest(s.object)
	s.needs = assign.NeedsOf(s.request.templates, c.Tenants.Accounts(r, key.Key, s.request.templates))
	s.queueingOn = c.Settings.QueueingOn(r)
	s.policy = c.Settings.Policy(r, key.Workspace)
	if len(s.needs.Claims) > 0 {
		s.claims = c.Fleet.Claims(r, key.NamespaceKey())
		s.needs.WorkspacePaths = c.Settings.PathsOf(r, key.Workspace)
	}
	if home := s.home(); home != nil {
		s.candidates = []candidate{{Target: home, schema: c.Schemas.On(r, &home.Offer, key.Workspace, s.resource.GroupVersionResource)}}
	} else if s.problem() == "" {
		c.readCandidates(r, s)
	}
	return s, nil
}

func (c *Controller) readCandidates(r *controller.Reader, s *snapshot) {
	namespace := s.key.NamespaceKey()
	s.namespace = c.Tenants.Metadata(r, tenant.Edits, tenant.Namespaces, namespace)
	s.held = map[string]int{}
	for _, a := range c.Ledger.HoldingIn(namespace) {
		s.held[a.Spec.Target]++
	}
	s.pinned = c.Pins.Counts()
	demands := c.Pins.Demands(r, namespace)
	for _, t := range c.Fleet.All(r) {
		read := candidate{Target: t, schema: c.Schemas.On(r, &t.Offer, s.key.Workspace, s.resource.GroupVersionResource)}
		read.lacks = read.schema.Objection
		for _, name := range demands {
			if resource, published := c.Resources.Get(r, name); published {
				read.lacks = cmp.Or(read.lacks, c.Schemas.On(r, &t.Offer, s.key.Workspace, resource.GroupVersionResource).Objection)
			}
		}
		s.candidates = append(s.candidates, read)
	}
	s.claims = c.Fleet.Claims(r, namespace)
}

func (c *Controller) apply(ctx context.Context, s *snapshot, p plan) error {
	if !c.updatePin(s, p) {
		// Another object has just pinned the namespace elsewhere, which wakes this one.
		return nil
	}
	var errs []error
	for _, a := range p.retire {
		errs = append(errs, c.Ledger.Write(ctx, a))
	}
	for _, a := range p.erase {
		errs = append(errs, c.Ledger.Erase(ctx, a))
	}
	if !p.wakeAt.IsZero() {
		c.Queue.AddAfter(s.key, p.wakeAt.Sub(s.now))
	}

	err := c.write(ctx, s, p.write)
	if err != nil && !apierrors.IsConflict(err) {
		p.problem = fmt.Sprintf("It could not be sent to %s: %s.", p.write.Spec.Target, protocol.Shorten(err.Error()))
	}
	errs = append(errs, err)
	if p.show {
		errs = append(errs, client.IgnoreNotFound(c.show(ctx, s, describe(s, p.current, p.problem))))
	}
	if s.object == nil && len(s.assignments) == 0 {
		c.readers.Forget(s.key)
	}
	return errors.Join(errs...)
}

// updatePin reports false if the plan is for another target than the namespace is now pinned to.
func (c *Controller) updatePin(s *snapshot, p plan) bool {
	switch {
	case p.pins != nil:
		return c.Pins.Join(s.key, *p.pins, s.pin.Target)
	case p.wait != nil:
		c.Pins.Wait(s.key, *p.wait)
	case !p.undecided:
		c.Pins.Leave(s.key)
	}
	return true
}

// write takes nil if there is nothing to write. After an error, the envelopes that were sent are kept for the next try.
func (c *Controller) write(ctx context.Context, s *snapshot, a *workload.Assignment) error {
	if a != nil {
		if _, err := c.Envelopes.Ship(ctx, a); err != nil {
			return err
		}
		if err := c.Ledger.Write(ctx, a); err != nil {
			return err
		}
	}
	c.Envelopes.Release(s.key)
	return nil
}

func (c *Controller) show(ctx context.Context, s *snapshot, v view) error {
	resource, uid := s.resource.GroupVersionResource, s.object.GetUID()
	var errs []error
	switch {
	case v.status != nil && s.resource.HasStatus:
		errs = append(errs, c.Writer.ReplaceStatus(ctx, resource, s.key.Key, uid, v.status))
	case v.status != nil:
		errs = append(errs, c.Writer.ReplaceInlineStatus(ctx, resource, s.key.Key, uid, v.status))
	}
	if v.event != nil {
		errs = append(errs, c.Writer.Send(ctx, s.object, *v.event))
	}
	return errors.Join(append(errs, c.Writer.Merge(ctx, resource, s.key.Key, uid, v.patch))...)
}

// Package job decides where each job stands, and alone writes jobs' Assignments. It asks the scheduler for quota
// and room, and publishes a standing, from which the mirror later shows the job's owner what was decided.
//
// A reconcile makes at most one change to each Assignment. That change wakes the job again for the next.
package job

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Options are the settings that last as long as the hub.
type Options struct {
	// Workspace is the compute workspace's logical cluster, and Term that of the hub's leadership.
	Workspace, Term            string
	ManageJobsWithoutQueueName bool
	// The timeouts are for a queue that has none of its own. With zero, pods may take any time to get ready.
	PodsReadyTimeout, PodsRecoveryTimeout time.Duration
	Charging                              Charging
}

// Epoch knows whether a version of an object was written after some moment.
type Epoch = interface {
	Wrote(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) bool
}

// Controller lists what the controller reads and writes.
type Controller struct {
	Options Options
	Clock   clock.PassiveClock
	Queue   *controller.Queue[tenant.JobKey]

	Catalog interface {
		Get(*controller.Reader, schema.GroupResource) catalog.Entry
	}
	Tenants  *tenant.Cache
	Settings interface {
		QueueingOn(*controller.Reader) bool
		UpgradedAt(*controller.Reader) time.Time
		Queue(r *controller.Reader, name string) *settings.Queue
		IsStopped(r *controller.Reader, queue string) bool
		Route(r *controller.Reader, workspace string, localQueue *kueue.LocalQueue) settings.Route
		Priority(r *controller.Reader, class string) *int32
		Policy(r *controller.Reader, workspace string) workload.WorkspacePolicySpec
		PathsOf(r *controller.Reader, workspace string) []string
	}
	Fleet interface {
		Of(*controller.Reader, *workload.Assignment) *fleet.Target
		Get(r *controller.Reader, name string) *fleet.Target
		IsLeaving(*controller.Reader, *workload.Assignment) bool
		Offers(*controller.Reader) []*fleet.Offer
		Priority(r *controller.Reader, class string) *int32
		Claims(r *controller.Reader, namespace kcp.Key) map[string][]string
	}
	Pins interface {
		Of(r *controller.Reader, namespace kcp.Key) pins.Pin
	}
	Stops interface {
		Of(r *controller.Reader, workspace string, uid types.UID) *workload.JobStopSpec
	}
	// Epoch began when the ledger held all that earlier leaders had left.
	Epoch Epoch

	Ledger    *ledger.Ledger
	Schemas   *fleet.Schemas
	Scheduler interface {
		Orders(*controller.Reader, tenant.JobKey) scheduler.Orders
		Update(tenant.JobKey, scheduler.Wishes)
	}
	Envelopes interface {
		Ship(context.Context, *workload.Assignment) (progressed bool, err error)
		Release(tenant.SourceKey)
		Problem(*controller.Reader, *workload.Assignment) string
	}
	Standings interface {
		Publish(tenant.JobKey, *standing.Standing)
		HasFinished(tenant.JobKey) bool
	}
	Workloads interface {
		Deactivate(ctx context.Context, key kcp.Key, uid types.UID) error
	}
	Pacer interface {
		MayStart(tenant.JobKey) bool
		NotStarting(tenant.JobKey)
	}
	// Dispatched hears that a job of a workspace was assigned, or has started.
	Dispatched func(workspace string)

	Requests Requests

	records controller.Map[tenant.JobKey, *record]
	// arrivals counts the jobs that have entered the cache.
	arrivals atomic.Int64
}

// Reconcile moves one job a step on.
func (c *Controller) Reconcile(ctx context.Context, key tenant.JobKey) error {
	r := c.recordOf(key)
	if err := c.settleStart(ctx, r); err != nil {
		return err
	}
	s := c.gather(ctx, key, r)
	p := decide(s)
	return errors.Join(s.readErr, c.apply(ctx, s, p, r))
}

// Arrived says that a job has entered the cache.
func (c *Controller) Arrived(key tenant.JobKey) {
	c.recordOf(key).arrival.Store(&arrival{at: c.Clock.Now(), order: time.Duration(c.arrivals.Add(1)) % time.Second})
	c.Queue.Add(key)
}

// Charge tells the engine what a job's Assignments hold, without reading the job. A new leader does so for all
// before it lets the engine decide.
func (c *Controller) Charge(key tenant.JobKey) {
	c.Scheduler.Update(key, scheduler.Wishes{Hold: holdings(key, ofJobs(c.Ledger.Of(nil, key.Source())), c.Options.Term, nil)})
}

// gather reads, in stages, what the job's state calls for. Every read goes through the job's Reader.
func (c *Controller) gather(ctx context.Context, key tenant.JobKey, record *record) *snapshot {
	r := record.reader
	r.Reset()
	s := &snapshot{
		key:     key,
		now:     c.Clock.Now(),
		options: c.Options,
		memory:  record.memory,
		arrival: ptr.Deref(record.arrival.Load(), arrival{}),
	}
	// A job at rest has no record, and this is all that one would say.
	s.memory.assigned = s.memory.assigned || c.Standings.HasFinished(key)
	s.entry = c.Catalog.Get(r, key.Resource)
	s.kind = s.entry.Kind
	all := c.Ledger.Of(r, key.Source())
	assignments := ofJobs(all)
	s.readErr = c.readJob(ctx, r, s, assignments)
	for _, a := range assignments {
		s.attempts = append(s.attempts, c.readAttempt(ctx, r, s, a))
	}
	if s.request != nil {
		current := currentOf(assignments, s.request.metadata.UID, c.Options.Term)
		if i := slices.Index(assignments, current); i >= 0 {
			s.current = s.attempts[i]
		}
	}
	isOtherObject := !s.entry.HoldsJobs || len(all) > len(assignments)
	if s.request != nil && s.current == nil && isOtherObject {
		s.sight, s.request = gone, nil
	}
	s.orders = c.Scheduler.Orders(r, key)
	if s.request != nil {
		s.stop = c.Stops.Of(r, key.Workspace, s.request.metadata.UID)
	}
	if s.sight != seen || s.request.invalid != "" || s.hasEnded() {
		return s
	}

	s.namespace = c.Tenants.Metadata(r, tenant.Edits, tenant.Namespaces, key.NamespaceKey())
	s.needs = assign.NeedsOf(s.request.templates, c.Tenants.Accounts(r, key.Key, s.request.templates), s.kind.References(s.request.job)...)
	if len(s.needs.Claims) > 0 {
		s.needs.WorkspacePaths = c.Settings.PathsOf(r, key.Workspace)
	}
	c.readQueues(r, s)
	c.readClaimTemplates(r, s)
	if s.hasStarted() {
		s.undelivered = c.Envelopes.Problem(r, s.current.Assignment)
	} else if err := c.readDependencies(ctx, r, s); err != nil {
		s.sight = unreadable
		s.readErr = errors.Join(s.readErr, err)
	}
	if !s.current.holds() {
		c.readPlacement(r, s)
	} else if t := s.current.target; t != nil {
		s.schema = c.Schemas.On(r, &t.Offer, key.Workspace, s.kind.Resource())
	}
	return s
}

// ofJobs leaves out the Assignments of objects that were synced before their kind was declared.
func ofJobs(assignments []*workload.Assignment) []*workload.Assignment {
	return slices.DeleteFunc(slices.Clone(assignments), func(a *workload.Assignment) bool { return !builtIn.IsJob(a) })
}

// readJob sets the sight, the kind, the request and the trace.
func (c *Controller) readJob(ctx context.Context, r *controller.Reader, s *snapshot, assignments []*workload.Assignment) error {
	resource, key := s.entry.Kind.Resource(), s.key.Key
	cached := c.Tenants.Metadata(r, tenant.Edits, resource, key)
	request := c.Requests.get(s.key)

	// A job whose one Assignment is live needs no trace, and so need not be read again until it is edited.
	onlyLive := len(assignments) == 1 && !protocol.Retired(assignments[0])
	needsTrace := !onlyLive || cached == nil || tenant.Contradicts(cached.UID, assignments)
	if needsTrace || !request.isValidFor(kindFor(s.entry, assignments[0]), cached, assignments[0]) {
		interest := tenant.Edits
		if needsTrace {
			interest = tenant.AnyChange
		}
		job, err := c.Tenants.Find(ctx, r, interest, resource, key, assignments)
		if err != nil {
			s.sight = unreadable
			return err
		}
		if job == nil {
			s.sight = gone
			return nil
		}
		current := currentOf(assignments, job.GetUID(), c.Options.Term)
		kind := kindFor(s.entry, current)
		s.trace = traceOf(kind, job)
		if !request.isValidFor(kind, metadataOf(job), current) {
			request = readRequest(kind, job, current)
			c.Requests.put(s.key, request)
		}
	}

	s.kind, s.request = request.kind, request
	s.shard = c.Tenants.ShardOf(r, key.Workspace, append(tenant.Claimed(), tenant.Published(resource)...)...)
	s.sight = seen
	if s.shard == "" {
		s.sight = loading
	}
	return nil
}

func traceOf(kind kinds.Kind, job *unstructured.Unstructured) trace {
	// A tenant who changes the annotation renumbers only its own job.
	number, _ := strconv.ParseUint(job.GetAnnotations()[workload.AttemptAnnotation], 10, 30)
	// A status that is malformed shows no outcome.
	progress, _ := kind.Progress(job)
	return trace{job: job, ended: tenant.ShowsEnd(kind, job), outcome: progress.Outcome, attempt: int32(number)}
}

func (c *Controller) readAttempt(ctx context.Context, r *controller.Reader, s *snapshot, a *workload.Assignment) *attempt {
	read := &attempt{Assignment: a, leaving: c.Fleet.IsLeaving(r, a)}
	if protocol.StateOf(a) == protocol.Finished {
		return read
	}
	read.target = c.Fleet.Of(r, a)
	if admission := a.Spec.Admission; admission != nil {
		read.clusterQueue = c.Settings.Queue(r, admission.ClusterQueue)
	}
	if !protocol.Holds(a) {
		return read
	}
	read.stop = c.Stops.Of(r, s.key.Workspace, a.Spec.Source.UID)
	if read.target == nil {
		var err error
		read.targetIsGone, err = c.Ledger.TargetIsGone(ctx, a)
		s.readErr = errors.Join(s.readErr, err)
		r.Poll()
	} else if !read.target.Ready {
		read.pin = c.Pins.Of(r, s.key.NamespaceKey())
	}
	return read
}

func (c *Controller) readQueues(r *controller.Reader, s *snapshot) {
	q := &s.queues
	q.on = c.Settings.QueueingOn(r)
	name := s.localQueue()
	if name == "" {
		return
	}
	var localQueue kueue.LocalQueue
	if c.Tenants.GetInto(r, tenant.Edits, tenant.LocalQueues, s.key.Sibling(name), &localQueue) {
		q.route = new(c.Settings.Route(r, s.key.Workspace, &localQueue))
	}
	q.upgradedAt = c.Settings.UpgradedAt(r)
	q.priorities, q.podPriorities = map[string]int32{}, map[string]int32{}
	isLabelled := s.request.metadata.Labels[kinds.PriorityClassLabel] != ""
	for _, class := range s.priorityClasses() {
		if value := c.Settings.Priority(r, class); value != nil {
			q.priorities[class] = *value
		} else if value := c.Fleet.Priority(r, class); value != nil && !isLabelled {
			q.podPriorities[class] = *value
		}
	}
	for _, w := range c.Tenants.Workloads(r, tenant.Edits, s.key) {
		if metav1.GetControllerOfNoCopy(w).UID == s.request.metadata.UID {
			q.workloads = append(q.workloads, w)
		}
	}
}

func (c *Controller) readClaimTemplates(r *controller.Reader, s *snapshot) {
	for _, dependency := range s.needs.Dependencies {
		if dependency.Kind != protocol.ClaimTemplateKind {
			continue
		}
		if s.claimTemplates == nil {
			s.claimTemplates = map[string]*resourcev1.ResourceClaimTemplate{}
		}
		template := &resourcev1.ResourceClaimTemplate{}
		if c.Tenants.GetInto(r, tenant.Edits, protocol.ClaimTemplates, s.key.Sibling(dependency.Name), template) {
			s.claimTemplates[dependency.Name] = template
		}
	}
}

func (c *Controller) readDependencies(ctx context.Context, r *controller.Reader, s *snapshot) error {
	s.dependencies = make([]dependencyFacts, len(s.needs.Dependencies))
	// The cache has no Secret's type, but only a Secret with this annotation can be a token.
	type suspect struct {
		*metav1.ObjectMeta
		facts *dependencyFacts
	}
	var suspects []suspect
	for i, dependency := range s.needs.Dependencies {
		resource, facts := protocol.DependencyResources()[dependency.Kind], &s.dependencies[i]
		metadata := c.Tenants.Metadata(r, tenant.Edits, resource, s.key.Sibling(dependency.Name))
		// A template counts only in the version whose devices were read.
		facts.exists = metadata != nil && (dependency.Kind != protocol.ClaimTemplateKind || s.claimTemplates[dependency.Name] != nil)
		if !facts.exists {
			facts.narrowing = c.Tenants.Narrowing(r, s.key.Workspace, resource.Resource)
		} else if resource == tenant.Secrets && metadata.Annotations[corev1.ServiceAccountNameKey] != "" {
			suspects = append(suspects, suspect{metadata, facts})
		}
	}
	return controller.Each(suspects, func(secret suspect) (err error) {
		secret.facts.isToken, err = c.isToken(ctx, s.key.Sibling(secret.Name), secret.UID)
		return err
	})
}

// isToken reads each Secret once, as its type cannot change.
func (c *Controller) isToken(ctx context.Context, key kcp.Key, uid types.UID) (bool, error) {
	if known, found := c.Requests.tokens.Get(uid); found {
		return known.(bool), nil
	}
	secret, err := c.Tenants.Read(ctx, tenant.Secrets, key)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	isToken := secret.Object["type"] == string(corev1.SecretTypeServiceAccountToken)
	c.Requests.tokens.Add(secret.GetUID(), isToken)
	return isToken, nil
}

func (c *Controller) readPlacement(r *controller.Reader, s *snapshot) {
	p, key := &s.placement, s.key
	p.offers = c.Fleet.Offers(r)
	if grant := s.orders.Grant; grant != nil {
		p.granted = c.Fleet.Get(r, grant.Target)
		p.isQueueStopped = grant.Admission != nil && c.Settings.IsStopped(r, grant.Admission.ClusterQueue)
	}
	p.schemas = c.Schemas.OnEach(r, p.offers, key.Workspace, s.kind.Resource())
	p.pin = c.Pins.Of(r, key.NamespaceKey())
	p.policy = c.Settings.Policy(r, key.Workspace)
	if len(s.needs.Claims) > 0 {
		p.claims = c.Fleet.Claims(r, key.NamespaceKey())
	}
}

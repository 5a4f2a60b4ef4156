package job

import (
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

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
	assignments := c.Ledger.Of(r, key.Source())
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
	s.orders = c.Scheduler.Orders(r, key)
	if s.sight != seen || s.request.invalid != "" || s.hasEnded() {
		return s
	}

	s.namespace = c.Tenants.Metadata(r, tenant.Edits, tenant.Namespaces, key.NamespaceKey())
	s.needs = assign.NeedsOf(s.request.templates, c.Tenants.Accounts(r, key.Key, s.request.templates))
	c.readQueues(r, s)
	if !s.hasStarted() {
		if err := c.readDependencies(ctx, r, s); err != nil {
			s.sight = unreadable
			s.readErr = errors.Join(s.readErr, err)
		}
	}
	if !s.current.holds() {
		c.readPlacement(r, s)
	} else if t := s.current.target; t != nil {
		s.schema = c.Schemas.On(r, &t.Offer, key.Workspace, key.Kind.Resource())
	}
	return s
}

// readJob sets the sight, the request and the trace.
func (c *Controller) readJob(ctx context.Context, r *controller.Reader, s *snapshot, assignments []*workload.Assignment) error {
	resource, key := s.key.Kind.Resource(), s.key.Key
	cached := c.Tenants.Metadata(r, tenant.Edits, resource, key)
	request := c.requests.get(s.key)

	// A job whose one Assignment is live needs no trace, and so need not be read again until it is edited.
	onlyLive := len(assignments) == 1 && !protocol.Retired(assignments[0])
	needsTrace := !onlyLive || cached == nil || tenant.Contradicts(cached.UID, assignments)
	if needsTrace || !request.isValidFor(cached, assignments[0]) {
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
		s.trace = traceOf(s.key.Kind, job)
		current := currentOf(assignments, job.GetUID(), c.Options.Term)
		if !request.isValidFor(metadataOf(job), current) {
			request = readRequest(s.key.Kind, job, current)
			c.requests.put(s.key, request)
		}
	}

	s.request = request
	s.shard = c.Tenants.ShardOf(r, key.Workspace, append(tenant.Claimed(), tenant.Published(s.key.Kind)...)...)
	s.sight = seen
	if s.shard == "" {
		s.sight = loading
	}
	return nil
}

func traceOf(kind kinds.Kind, job *unstructured.Unstructured) trace {
	// A tenant who changes the annotation renumbers only its own job.
	number, _ := strconv.ParseUint(job.GetAnnotations()[workload.AttemptAnnotation], 10, 30)
	return trace{job: job, ended: tenant.ShowsEnd(kind, job), attempt: int32(number)}
}

func (c *Controller) readAttempt(ctx context.Context, r *controller.Reader, s *snapshot, a *workload.Assignment) *attempt {
	read := &attempt{Assignment: a, leaving: c.Fleet.IsLeaving(r, a)}
	if protocol.StateOf(a) == protocol.Finished {
		return read
	}
	read.target = c.Fleet.Of(r, a)
	if !protocol.Holds(a) {
		return read
	}
	if admission := a.Spec.Admission; admission != nil {
		read.clusterQueue = c.Settings.Queue(r, admission.ClusterQueue)
	}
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
	q.priorities = map[string]int32{}
	for _, class := range s.priorityClasses() {
		if value := c.Settings.Priority(r, class); value != nil {
			q.priorities[class] = *value
		}
	}
	for _, w := range c.Tenants.Workloads(r, tenant.Edits, s.key) {
		if metav1.GetControllerOfNoCopy(w).UID == s.request.metadata.UID {
			q.workloads = append(q.workloads, w)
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
		facts.exists = metadata != nil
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
	if known, found := c.requests.tokens.Get(uid); found {
		return known.(bool), nil
	}
	secret, err := c.Tenants.Read(ctx, tenant.Secrets, key)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	isToken := secret.Object["type"] == string(corev1.SecretTypeServiceAccountToken)
	c.requests.tokens.Add(secret.GetUID(), isToken)
	return isToken, nil
}

func (c *Controller) readPlacement(r *controller.Reader, s *snapshot) {
	p, key := &s.placement, s.key
	p.offers = c.Fleet.Offers(r)
	p.schemas = c.Schemas.OnEach(r, p.offers, key.Workspace, key.Kind.Resource())
	p.pin = c.Pins.Of(r, key.NamespaceKey())
	p.podSecurity = c.Settings.Policy(r, key.Workspace).PodSecurity
	if len(s.needs.Claims) > 0 {
		p.claims = c.Fleet.Claims(r, key.NamespaceKey())
	}
}

// Package mirror shows each job's owner what the job controller has decided: on the job's Workload, and in its
// metadata, status and events.
//
// It is off the path to dispatch. News from a job's cluster is shown at once, and the rest when the Backlog gives
// the job a turn. It derives everything from the present standing, so it can skip the states that are already past.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Controller lists what the controller reads and writes. It can write nothing in the compute workspace.
type Controller struct {
	Clock   clock.PassiveClock
	Queue   *controller.Queue[tenant.JobKey]
	Backlog *Backlog

	Standings interface {
		Of(tenant.JobKey) *standing.Standing
	}
	Scheduler interface {
		Why(r *controller.Reader, key tenant.JobKey, id string) *queue.Wait
	}
	Catalog Catalog
	Tenants *tenant.Cache
	Writer  tenant.Writer
	// Shown hears of each job for which the mirror has done what it can.
	Shown func(tenant.JobKey)
	// Waits hears each reason to wait that a job's owner is told of.
	Waits func(tenant.JobKey, types.UID, *queue.Wait)

	readers   controller.Readers[tenant.JobKey]
	announced controller.Map[tenant.JobKey, announcements]
}

// Catalog says how a resource is published.
type Catalog interface {
	Get(*controller.Reader, schema.GroupResource) catalog.Entry
}

// announcements is what the mirror remembers of what it has told a job's owner.
type announcements struct {
	// sent holds the IDs of the events that need not be sent again.
	sent []eventID
	// isOwed means that one has failed or was put off, so what the job shows is no proof that it was sent.
	isOwed bool
	// newsAt is when the job was last shown news without a turn.
	newsAt time.Time
}

// eventID is a hash of an event's name. It is kept for every finished job, and the name is five times as long.
type eventID uint64

var eventSeed = maphash.MakeSeed()

func (s *snapshot) idOf(event tenant.Event) eventID {
	return eventID(maphash.String(eventSeed, event.Name(s.job)))
}

func (s *snapshot) isUnsent(event tenant.Event) bool {
	return !slices.Contains(s.announced.sent, s.idOf(event))
}

type snapshot struct {
	key tenant.JobKey
	now time.Time
	*standing.Standing
	// resource is the job's, as it is published.
	resource     schema.GroupVersionResource
	inlineStatus bool
	// why is the engine's reason for making the job wait, or nil.
	why *queue.Wait

	job       *unstructured.Unstructured
	workloads []*kueue.Workload
	// disowned is a Workload that has the name of the job's and another owner, or nil.
	disowned  *metav1.ObjectMeta
	announced announcements
}

// Reconcile brings one job's view up to date, or only its status if that is news and the job has no turn.
func (c *Controller) Reconcile(ctx context.Context, key tenant.JobKey) error {
	defer c.Shown(key)
	shard := c.Tenants.ShardOf(nil, key.Workspace)
	hasTurn := c.Backlog.take(key, shard)
	defer func() {
		if hasTurn {
			c.Backlog.release(key)
		}
	}()
	current := c.Standings.Of(key)
	if !hasTurn && current != nil && !current.HasReport() {
		c.Backlog.join(key, shard)
		return nil
	}
	s := c.gather(key, current)
	if s == nil {
		return nil
	}
	p, err := decide(s)
	if err != nil {
		return err
	}
	if !hasTurn && p.isNews {
		hasTurn = c.Backlog.takeForNews(key, shard)
	}

	if hasTurn {
		err = c.apply(ctx, s, p)
	} else {
		c.Backlog.join(key, shard)
		err = c.applyNews(ctx, s, p)
	}
	if (apierrors.IsNotFound(err) || apierrors.IsInvalid(err)) && c.wasDeleted(ctx, s) {
		return nil
	}
	return err
}

// gather returns nil if there is nothing to show, or nothing to show it on.
func (c *Controller) gather(key tenant.JobKey, current *standing.Standing) *snapshot {
	if current == nil {
		c.readers.Forget(key)
		c.announced.Delete(key)
		return nil
	}
	var r *controller.Reader
	if current.IsAtRest() {
		c.readers.Forget(key)
	} else {
		r = c.readers.Begin(key, c.Queue)
	}
	entry := c.Catalog.Get(r, key.Resource)
	s := &snapshot{key: key, now: c.Clock.Now(), Standing: current, resource: entry.Kind.Resource(), inlineStatus: entry.InlineStatus}
	if current.AsksEngine() && current.ShownOutcome == "" {
		// A new leader's engine is silent until every job has been read, and decoding them all here would delay that.
		if s.why = c.Scheduler.Why(r, key, key.ID(current.UID)); s.why == nil {
			return nil
		}
	}
	s.job = c.Tenants.Get(r, s.resource, key.Key)
	if s.job == nil || s.job.GetUID() != current.UID || s.job.GetDeletionTimestamp() != nil {
		return nil
	}
	s.workloads = c.Tenants.Workloads(r, tenant.AnyChange, key)
	if current.Queueing != nil && len(s.workloads) == 0 {
		if r == nil {
			// Nothing would wake a job at rest for a Workload that is not its own.
			r = c.readers.Begin(key, c.Queue)
		}
		s.disowned = c.Tenants.Metadata(r, tenant.AnyChange, tenant.Workloads, key.Sibling(s.workloadName()))
		if owner, _ := c.Tenants.OwnerOf(key.Key, s.disowned); owner == key {
			s.disowned = nil
		}
	}
	s.announced = c.announced.Get(key)
	return s
}

// apply goes on after an error: a Workload that cannot be written must not keep the job's own status from its owner.
func (c *Controller) apply(ctx context.Context, s *snapshot, p plan) error {
	if p.wakeIn > 0 {
		c.Queue.AddAfter(s.key, p.wakeIn)
	}
	errs := []error{
		c.applyWorkload(ctx, s, p.workload),
		// Events go before the status, so a new leader need not announce the waits that jobs show already.
		c.announce(ctx, s, p.events),
		c.writeJob(ctx, s, p),
	}
	if p.expired {
		// The resourceVersion spares a job whose TTL was just raised.
		errs = append(errs, c.Writer.Delete(ctx, s.resource, s.key.Key, metav1.Preconditions{UID: &s.UID, ResourceVersion: new(s.job.GetResourceVersion())}))
	}
	return errors.Join(errs...)
}

// applyNews writes only the job itself, and only if the plan has news.
func (c *Controller) applyNews(ctx context.Context, s *snapshot, p plan) error {
	if !p.isNews {
		return nil
	}
	if p.newsWaits > 0 {
		c.Queue.AddAfter(s.key, p.newsWaits)
		return nil
	}
	c.announced.Set(s.key, announcements{sent: s.announced.sent, isOwed: s.announced.isOwed || slices.ContainsFunc(p.events, s.isUnsent), newsAt: s.now})
	return c.writeJob(ctx, s, p)
}

func (c *Controller) writeJob(ctx context.Context, s *snapshot, p plan) error {
	merge := func() error { return c.Writer.Merge(ctx, s.resource, s.key.Key, s.UID, p.patch) }
	if p.status == nil {
		return merge()
	}
	if !p.changesState() {
		return errors.Join(merge(), s.writeStatus(ctx, c.Writer, p.status))
	}
	// Whoever waits for a state must find the status that goes with it.
	err := s.writeStatus(ctx, c.Writer, p.status)
	if _, recordsEnd := p.patch.Annotations[workload.EndedAnnotation]; recordsEnd && err != nil {
		// Once the job says that it has ended, its Assignment may go, and the result with it.
		return err
	}
	return errors.Join(err, merge())
}

func (s *snapshot) writeStatus(ctx context.Context, writer tenant.Writer, status map[string]any) error {
	if s.inlineStatus {
		return writer.ReplaceInlineStatus(ctx, s.resource, s.key.Key, s.UID, status)
	}
	return writer.ReplaceStatus(ctx, s.resource, s.key.Key, s.UID, status)
}

func (c *Controller) announce(ctx context.Context, s *snapshot, events []tenant.Event) error {
	var errs []error
	var sent []eventID
	for _, event := range events {
		if s.isUnsent(event) {
			if event.Reason == eventWaiting {
				c.Waits(s.key, s.UID, s.wait())
			}
			if err := c.Writer.Send(ctx, s.job, event); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		sent = append(sent, s.idOf(event))
	}
	c.announced.Set(s.key, announcements{sent: sent, isOwed: len(errs) > 0})
	return errors.Join(errs...)
}

// wasDeleted tells whether a write failed only because the job had gone.
func (c *Controller) wasDeleted(ctx context.Context, s *snapshot) bool {
	live, err := c.Tenants.Read(ctx, s.resource, s.key.Key)
	return apierrors.IsNotFound(err) || err == nil && live.GetUID() != s.UID
}

func (c *Controller) applyWorkload(ctx context.Context, s *snapshot, p workloadPlan) error {
	for _, deletion := range p.delete {
		if err := c.deleteWorkload(ctx, s, deletion); err != nil {
			return err
		}
	}
	kept := p.keep
	if p.create != nil {
		var err error
		if kept, err = c.createWorkload(ctx, s, p.create); err != nil {
			return err
		}
	}
	if kept == nil {
		return nil
	}
	key := s.key.Sibling(kept.Name)
	err := c.Writer.Merge(ctx, tenant.Workloads, key, kept.UID, p.patch)
	if apierrors.IsInvalid(err) {
		// Kueue's rules freeze much of the spec while the status shows a reservation.
		return c.deleteWorkload(ctx, s, deletion{kept, whyOutdated})
	}
	if err != nil || p.status == nil {
		return err
	}
	return c.Writer.ReplaceStatus(ctx, tenant.Workloads, key, kept.UID, p.status)
}

// createWorkload returns nil if the name is taken. The cache is then behind, and its next change wakes the job.
func (c *Controller) createWorkload(ctx context.Context, s *snapshot, w *kueue.Workload) (*metav1.ObjectMeta, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(w)
	if err != nil {
		return nil, err
	}
	created, err := c.Writer.Create(ctx, tenant.Workloads, s.key.Workspace, &unstructured.Unstructured{Object: content})
	if apierrors.IsAlreadyExists(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("creating Workload %s: %w", w.Name, err)
	}
	message := fmt.Sprintf("Created Workload: %s/%s", w.Namespace, w.Name)
	// The Workload's status matters more than this event, which is not tried again.
	_ = c.Writer.Send(ctx, s.job, tenant.NewEvent(corev1.EventTypeNormal, "CreatedWorkload", string(created.GetUID()), s.now, message))
	return &metav1.ObjectMeta{Name: w.Name, UID: created.GetUID()}, nil
}

func (c *Controller) deleteWorkload(ctx context.Context, s *snapshot, d deletion) error {
	if d.DeletionTimestamp != nil {
		return nil
	}
	if err := c.Writer.Delete(ctx, tenant.Workloads, s.key.Sibling(d.Name), metav1.Preconditions{UID: &d.UID}); err != nil {
		return fmt.Errorf("deleting Workload %s: %w", d.Name, err)
	}
	message := fmt.Sprintf("Deleted Workload %s/%s: %s", d.Namespace, d.Name, d.why)
	// As for a creation.
	_ = c.Writer.Send(ctx, s.job, tenant.NewEvent(corev1.EventTypeNormal, "DeletedWorkload", string(d.UID), s.now, message))
	return nil
}

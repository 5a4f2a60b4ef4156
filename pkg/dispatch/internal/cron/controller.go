// Package cron runs the schedules of tenants' CronJobs. It creates ordinary Jobs in their workspaces.
//
// A Job's name keeps a time from firing twice only while that Job exists, and a request to create it can arrive after
// it has gone. So a Job is created unable to start. The CronJob's status then records it, in a write that only one Job
// for each time can win, and only that Job is released. Any other is deleted.
package cron

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const (
	// gatherTime lets one reconcile take in the changes of many Jobs.
	gatherTime = 100 * time.Millisecond
	// refusalPause is how long after the workspace has refused a write it is tried again.
	refusalPause = time.Minute
)

var jobs = kinds.Job().Resource()

// Controller lists what the controller reads and writes. It can write nothing in the compute workspace.
type Controller struct {
	Clock clock.PassiveClock
	Queue *controller.Queue[kcp.Key]

	Resources interface {
		Get(*controller.Reader, schema.GroupResource) (object.Resource, bool)
	}
	Ledger interface {
		Of(*controller.Reader, tenant.SourceKey) []*workload.Assignment
	}
	Tenants *tenant.Cache
	Writer  tenant.Writer

	readers controller.Readers[kcp.Key]
	// announced holds the names of the events that the last reconcile sent, or found sent.
	announced controller.Map[kcp.Key, sets.Set[string]]
}

// Reconcile takes one CronJob a step further. The step's own writes bring the next reconcile.
func (c *Controller) Reconcile(ctx context.Context, key kcp.Key) error {
	s, err := c.gather(ctx, key)
	if s == nil || err != nil {
		return err
	}
	return c.apply(ctx, s, decide(s))
}

// gather returns nil if the hub has no schedule to run.
func (c *Controller) gather(ctx context.Context, key kcp.Key) (*snapshot, error) {
	r := c.readers.BeginDelayed(key, c.Queue, gatherTime)
	resource, published := c.Resources.Get(r, cronjob.Resource.GroupResource())
	if !published {
		return nil, nil
	}
	cronJob, err := c.Tenants.Find(ctx, r, tenant.AnyChange, resource.GroupVersionResource, key, nil)
	if cronJob == nil {
		if err == nil {
			c.readers.Forget(key)
			c.announced.Delete(key)
		}
		return nil, err
	}
	// While a cluster has a CronJob of this name, that cluster may fire.
	isOnCluster := len(c.Ledger.Of(r, tenant.SourceKey{Resource: resource.GroupResource(), Key: key})) > 0
	if isOnCluster || c.Tenants.ShardOf(r, key.Workspace, jobs) == "" {
		return nil, nil
	}

	s := newSnapshot(cronJob, c.Clock.Now())
	s.resource = resource.GroupVersionResource
	return s, c.readJobs(ctx, r, s)
}

// readJobs reads live each active Job that the cache lacks, since absence from a cache proves nothing.
func (c *Controller) readJobs(ctx context.Context, r *controller.Reader, s *snapshot) error {
	key := kcp.KeyOf(s.cronJob)
	for _, child := range c.Tenants.JobsOf(r, key) {
		s.addJob(c.Tenants.Get(nil, jobs, child))
	}
	if !s.due.IsZero() {
		s.addJob(c.Tenants.Get(r, jobs, key.Sibling(s.dueName())))
	}
	for _, active := range s.status.Active {
		if s.jobs[active.Name].uid == active.UID {
			continue
		}
		job, err := c.Tenants.Read(ctx, jobs, key.Sibling(active.Name))
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading Job %s: %w", active.Name, err)
		}
		if err == nil {
			s.addJob(job)
			r.Poll()
		}
	}
	return nil
}

// apply writes the status first, since the other writes rely on what it records.
func (c *Controller) apply(ctx context.Context, s *snapshot, p plan) error {
	key := kcp.KeyOf(s.cronJob)
	if !p.wakeAt.IsZero() {
		c.Queue.AddAfter(key, p.wakeAt.Sub(c.Clock.Now()))
	}
	if p.status != nil {
		if err := c.Writer.UpdateStatus(ctx, s.resource, s.cronJob, p.status); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	for _, job := range p.release {
		released := tenant.Patch{Annotations: map[string]any{workload.UnrecordedAnnotation: nil}}
		if err := c.Writer.Merge(ctx, jobs, key.Sibling(job.name), job.uid, released); client.IgnoreNotFound(err) != nil {
			return err
		}
		ctrl.LoggerFrom(ctx).Info("Scheduled", "kind", cronjob.Kind.Kind, "workspace", key.Workspace, "cronJob", key.Namespace+"/"+key.Name, "job", key.Namespace+"/"+job.name)
	}
	for _, job := range p.remove {
		err := c.delete(ctx, key, job)
		switch {
		case isRefusal(err):
			// A Job that the workspace protects must not keep later times from firing.
			c.Queue.AddAfter(key, refusalPause)
			p.events = slices.DeleteFunc(p.events, func(e tenant.Event) bool { return e.Reason == reasonDeleted && e.Occasion == string(job.uid) })
			p.events = append(p.events, tenant.NewEvent(corev1.EventTypeWarning, "FailedDelete", string(job.uid), s.now, "Error deleting job: "+err.Error()))
		case err != nil:
			return fmt.Errorf("deleting Job %s: %w", job.name, err)
		}
	}
	refusals, err := c.create(ctx, s, p.create)
	problem := tenant.AnnotationChanges(s.cronJob.GetAnnotations(), map[string]string{workload.ProblemAnnotation: p.problem, workload.TargetAnnotation: ""})
	return errors.Join(err,
		c.announce(ctx, s.cronJob, append(p.events, refusals...)),
		client.IgnoreNotFound(c.Writer.Merge(ctx, s.resource, key, s.cronJob.GetUID(), tenant.Patch{Annotations: problem})))
}

func (c *Controller) delete(ctx context.Context, cronJob kcp.Key, j job) error {
	preconditions := metav1.Preconditions{UID: &j.uid}
	// A Job that the cache shows as unrecorded may have been released since.
	if j.isUnrecorded {
		preconditions.ResourceVersion = &j.version
	}
	return c.Writer.Delete(ctx, jobs, cronJob.Sibling(j.name), preconditions)
}

// isRefusal reports whether the workspace's rules forbid a write, so that trying it again at once is in vain.
func isRefusal(err error) bool {
	return controller.IsRejection(err) && !controller.LostRace(err) && !apierrors.IsTooManyRequests(err)
}

// create takes nil if no Job is due. It returns an event if the workspace refuses the Job.
func (c *Controller) create(ctx context.Context, s *snapshot, job *unstructured.Unstructured) ([]tenant.Event, error) {
	if job == nil {
		return nil, nil
	}
	key := kcp.KeyOf(s.cronJob)
	_, err := c.Writer.Create(ctx, jobs, key.Workspace, job)
	switch {
	case err == nil:
		return nil, nil
	case apierrors.IsAlreadyExists(err):
		// The cache may never show a Job that is deleted again meanwhile.
		c.Queue.AddAfter(key, refusalPause)
		return nil, nil
	case isRefusal(err):
		c.Queue.AddAfter(key, refusalPause)
		return []tenant.Event{tenant.NewEvent(corev1.EventTypeWarning, "FailedCreate", job.GetName(), s.now, "Error creating job: "+err.Error())}, nil
	default:
		return nil, fmt.Errorf("creating Job %s: %w", job.GetName(), err)
	}
}

func (c *Controller) announce(ctx context.Context, cronJob *unstructured.Unstructured, events []tenant.Event) error {
	key := kcp.KeyOf(cronJob)
	before, after := c.announced.Get(key), sets.New[string]()
	for _, event := range events {
		name := event.Name(cronJob)
		if after.Insert(name); before.Has(name) {
			continue
		}
		if err := c.Writer.Send(ctx, cronJob, event); err != nil {
			return err
		}
	}
	c.announced.Set(key, after)
	return nil
}

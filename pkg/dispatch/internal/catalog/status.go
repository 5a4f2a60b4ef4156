package catalog

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
)

// maxMessageBytes is within what a condition takes.
const maxMessageBytes = 16 << 10

// Reporter writes the status of JobKinds.
type Reporter struct {
	Clock   clock.PassiveClock
	Queue   *controller.Queue[string]
	Catalog *Catalog
	Status  client.SubResourceWriter

	readers controller.Readers[string]
}

// Reconcile writes one.
func (c *Reporter) Reconcile(ctx context.Context, name string) error {
	r := c.readers.Begin(name, c.Queue)
	described := c.Catalog.description(r, name)
	if described == nil {
		c.readers.Forget(name)
		return nil
	}
	var published *object.Resource
	if resource, isPublished := c.Catalog.Published.Get(r, described.Resource().GroupResource()); isPublished {
		published = &resource
	}
	updated := described.DeepCopy()
	updated.Status = statusOf(described, published, c.Clock.Now())
	if equality.Semantic.DeepEqual(updated.Status, described.Status) {
		return nil
	}
	return controller.IgnoreMissing(c.Status.Patch(ctx, updated, client.MergeFrom(described.JobKind)), name)
}

// statusOf takes nil for a resource that is not published.
func statusOf(described *jobkinds.Described, published *object.Resource, now time.Time) workload.JobKindStatus {
	conditions := controller.Conditions{Shown: described.Status.Conditions, Generation: described.Generation, Now: now}
	switch problem := problemOf(described, published); {
	case problem != "":
		conditions.Set(workload.JobKindActive, false, workload.JobKindInvalid, fmt.Sprintf("%.*s", maxMessageBytes, problem))
	case described.Spec.Disabled:
		conditions.Set(workload.JobKindActive, false, workload.JobKindDisabled, "Its jobs wait, and those that run go on.")
	case published == nil:
		conditions.Set(workload.JobKindActive, false, workload.JobKindNotPublished, "No cluster offers the resource yet. `kubectl kcp workload kinds` says what each lacks.")
	default:
		conditions.Set(workload.JobKindActive, true, workload.JobKindEnabled, "Its jobs are queued and placed.")
	}
	return workload.JobKindStatus{Conditions: conditions.Wanted}
}

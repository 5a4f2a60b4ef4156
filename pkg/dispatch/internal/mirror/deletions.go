package mirror

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// Deletions keeps true the status of a deleted job that someone's finalizer holds. Such a job has no standing.
type Deletions struct {
	Clock  clock.PassiveClock
	Ledger interface {
		Of(*controller.Reader, tenant.SourceKey) []*workload.Assignment
	}
	Catalog Catalog
	Tenants *tenant.Cache
	Writer  tenant.Writer
}

// Reconcile subscribes to nothing: the job controller says again that the job is gone whenever an Assignment of it changes.
func (c Deletions) Reconcile(ctx context.Context, key tenant.JobKey) error {
	entry := c.Catalog.Get(nil, key.Resource)
	job := c.Tenants.Get(nil, entry.Kind.Resource(), key.Key)
	if job == nil || job.GetDeletionTimestamp() == nil {
		return nil
	}
	s := &snapshot{
		key: key, now: c.Clock.Now(), job: job, resource: entry.Kind.Resource(), inlineStatus: entry.InlineStatus,
		Standing: &standing.Standing{UID: job.GetUID(), Kind: entry.Kind},
	}
	status, patch := s.viewOfDeleted(c.Ledger.Of(nil, key.Source()))
	var err error
	if status != nil {
		err = s.writeStatus(ctx, c.Writer, status)
	}
	if err == nil {
		err = c.Writer.Merge(ctx, s.resource, key.Key, s.UID, patch)
	}
	if apierrors.IsInvalid(err) {
		// Another job has taken the name.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// viewOfDeleted returns no status if the job's is to stay.
func (s *snapshot) viewOfDeleted(assignments []*workload.Assignment) (status map[string]any, patch tenant.Patch) {
	wasNeverAJob := s.Kind.Declared() != nil && s.job.GetAnnotations()[workload.StateAnnotation] == ""
	if s.showsEnd() || wasNeverAJob {
		return nil, patch
	}
	status = tree.Ensure(s.job.DeepCopy().Object, "status")
	state := protocol.JobFailed
	why := assign.Waitf("Deleted", "The job was deleted before it ended, and has no pods. It stays until its finalizers %v are removed.", s.job.GetFinalizers())
	if i := slices.IndexFunc(assignments, func(a *workload.Assignment) bool { return a.Spec.Source.UID == s.job.GetUID() && protocol.Holds(a) }); i >= 0 {
		state, why = protocol.JobStopping, standing.Deleted(assignments[i])
		s.setCondition(status, conditionSuspended, metav1.ConditionTrue, why.Reason, why.Message)
	} else {
		removeConditions(status, conditionSuspended, conditionStarting, conditionInSync)
		s.fail(status, why)
	}
	if s.Kind.Declared() != nil {
		patch.Annotations = tenant.AnnotationChanges(s.job.GetAnnotations(), s.stateAnnotations(state, why))
	}
	if tenant.SameStatus(status, s.shownStatus()) {
		return nil, patch
	}
	return status, patch
}

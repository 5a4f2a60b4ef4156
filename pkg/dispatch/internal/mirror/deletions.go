package mirror

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// Deletions keeps true the status of a deleted job that someone's finalizer holds. Such a job has no standing.
type Deletions struct {
	Clock  clock.PassiveClock
	Ledger interface {
		Of(*controller.Reader, tenant.SourceKey) []*workload.Assignment
	}
	Tenants *tenant.Cache
	Writer  tenant.Writer
}

// Reconcile subscribes to nothing: the job controller says again that the job is gone whenever an Assignment of it changes.
func (c Deletions) Reconcile(ctx context.Context, key tenant.JobKey) error {
	resource := key.Kind.Resource()
	job := c.Tenants.Get(nil, resource, key.Key)
	if job == nil || job.GetDeletionTimestamp() == nil {
		return nil
	}
	s := &snapshot{key: key, now: c.Clock.Now(), job: job}
	status := s.statusOfDeleted(c.Ledger.Of(nil, key.Source()))
	if status == nil {
		return nil
	}
	err := c.Writer.ReplaceStatus(ctx, resource, key.Key, job.GetUID(), status)
	if apierrors.IsInvalid(err) {
		// Another job has taken the name.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// statusOfDeleted returns nil if the job's status is to stay.
func (s *snapshot) statusOfDeleted(assignments []*workload.Assignment) map[string]any {
	if s.showsEnd() {
		return nil
	}
	status := tree.Ensure(s.job.DeepCopy().Object, "status")
	i := slices.IndexFunc(assignments, func(a *workload.Assignment) bool { return a.Spec.Source.UID == s.job.GetUID() && protocol.Holds(a) })
	if i >= 0 {
		wait := standing.Deleted(assignments[i])
		s.setCondition(status, conditionSuspended, metav1.ConditionTrue, wait.Reason, wait.Message)
	} else {
		removeConditions(status, conditionSuspended, conditionStarting, conditionInSync)
		s.fail(status, "Deleted", fmt.Sprintf("The job was deleted before it ended, and has no pods. It stays until its finalizers %v are removed.", s.job.GetFinalizers()))
	}
	if tenant.SameStatus(status, s.shownStatus()) {
		return nil
	}
	return status
}

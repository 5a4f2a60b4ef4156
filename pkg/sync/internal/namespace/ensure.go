package namespace

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// Ensure creates an Assignment's namespace, or checks that the one there serves the same source. It reports
// whether it created it.
func (c *Controller) Ensure(ctx context.Context, a *workload.Assignment, name string) (created bool, err error) {
	defer c.locks.Share(name)()
	c.setIdleSince(name, time.Time{})
	level := string(a.Spec.PodSecurity)

	namespace := c.Cluster.CachedNamespace(ctx, name)
	if namespace == nil {
		err := c.Live.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			workload.OwnerLabel:     string(c.Owner),
			workload.WorkspaceLabel: a.Spec.Source.Workspace,
			workload.NamespaceLabel: a.Spec.Source.Namespace,
			psa.EnforceLevelLabel:   level,
		}}})
		if !apierrors.IsAlreadyExists(err) {
			return err == nil, err
		}
		namespace = &corev1.Namespace{}
		if err := c.Live.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil {
			return false, err
		}
	}
	if obstacle := check(namespace, a.Spec.Source); obstacle != nil {
		return false, obstacle
	}
	if namespace.Labels[psa.EnforceLevelLabel] == level {
		return false, nil
	}
	relabelled := namespace.DeepCopy()
	relabelled.Labels[psa.EnforceLevelLabel] = level
	return false, c.Live.Patch(ctx, relabelled, client.MergeFromWithOptions(namespace, client.MergeFromWithOptimisticLock{}))
}

// check accepts a namespace of any syncer's: a cluster that joins again finds its namespaces, and the claims in them.
func check(namespace *corev1.Namespace, source workload.Source) *cluster.Obstacle {
	switch {
	case namespace.Labels[workload.OwnerLabel] == "":
		return cluster.Refusef("namespace %s exists on the cluster and was not created by a syncer; use a namespace with another name", namespace.Name)
	case !Serves(namespace, source.Workspace, source.Namespace):
		return cluster.Refusef("namespace %s on the cluster serves another workspace; use a namespace with another name", namespace.Name)
	case namespace.DeletionTimestamp != nil:
		return cluster.Waitf("namespace %s is still being deleted from the cluster", namespace.Name)
	default:
		return nil
	}
}

// Serves reports whether a namespace of the cluster, which may be nil, stands for one of a workspace.
func Serves(namespace *corev1.Namespace, workspace, name string) bool {
	return namespace != nil && namespace.Labels[workload.WorkspaceLabel] == workspace && namespace.Labels[workload.NamespaceLabel] == name
}

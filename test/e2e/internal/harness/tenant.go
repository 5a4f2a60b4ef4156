package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/sandbox"
)

// Tenant is a bound workspace. Its Session is a user who is admin of that workspace and nothing more.
type Tenant struct {
	Session
	Workspace *sandbox.Workspace
	Compute   *Compute
	// ClusterQueue is where the LocalQueue default points, if there is one.
	ClusterQueue string
}

func (c *Compute) tenant(t testing.TB, workspace *sandbox.Workspace, owner sandbox.Access, clusterQueue string) *Tenant {
	deleteJobsAfter(t, workspace.Admin.Client)
	return &Tenant{Session: As(owner), Workspace: workspace, Compute: c, ClusterQueue: clusterQueue}
}

// deleteJobsAfter frees the shared nodes, and costs kcp far less than deleting the workspace.
func deleteJobsAfter(t testing.TB, c client.Client) {
	cleanup(t, func(ctx context.Context) error {
		return errors.Join(deleteAll(ctx, c, jobset.GroupVersion.WithKind("JobSet")), deleteAll(ctx, c, batchv1.SchemeGroupVersion.WithKind("Job")))
	})
}

func deleteAll(ctx context.Context, c client.Client, kind schema.GroupVersionKind) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	// A test may have deleted the binding or the whole workspace.
	if c.List(ctx, list) != nil {
		return nil //nolint:nilerr // Then the jobs are gone too.
	}
	var deleting errgroup.Group
	deleting.SetLimit(8)
	for _, object := range list.Items {
		object.SetGroupVersionKind(kind)
		deleting.Go(func() error { return client.IgnoreNotFound(c.Delete(ctx, &object)) })
	}
	return deleting.Wait()
}

// NewNamespace returns the same tenant in a fresh namespace, which has a LocalQueue default too.
func (n *Tenant) NewNamespace(t testing.TB) *Tenant {
	t.Helper()
	other := *n
	other.Session = n.Session.NewNamespace(t)
	if n.ClusterQueue != "" {
		other.Create(t, LocalQueue(protocol.DefaultLocalQueue, n.ClusterQueue))
	}
	return &other
}

// LocalQueue builds a LocalQueue.
func LocalQueue(name, clusterQueue string) *kueue.LocalQueue {
	return &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(clusterQueue)},
	}
}

// On returns the admin of a target's cluster, in the namespace that the tenant's is mapped to.
func (n *Tenant) On(target string) Session {
	return As(n.Compute.Syncers[target].Cluster.Admin).In(protocol.ClusterNamespace(n.Workspace.Cluster, n.Namespace))
}

// WaitForTarget waits until a job is placed, and returns the name of its target.
func (n *Tenant) WaitForTarget(t testing.TB, job client.Object) string {
	t.Helper()
	n.WaitFor(t, job, "be placed", func() bool { return job.GetAnnotations()[workload.TargetAnnotation] != "" })
	return job.GetAnnotations()[workload.TargetAnnotation]
}

// Pod is a pod and the cluster that it is on.
type Pod struct {
	corev1.Pod
	Cluster *sandbox.Cluster
}

// Pods returns a job's pods on all joined clusters, finished and terminating ones included.
func (n *Tenant) Pods(t testing.TB, job client.Object) []Pod {
	t.Helper()
	var pods []Pod
	seen := map[*sandbox.Cluster]bool{}
	for target, syncer := range n.Compute.Syncers {
		if seen[syncer.Cluster] {
			continue
		}
		seen[syncer.Cluster] = true
		var list corev1.PodList
		n.On(target).List(t, &list)
		for _, pod := range list.Items {
			if belongsTo(&pod, job) {
				pods = append(pods, Pod{Pod: pod, Cluster: syncer.Cluster})
			}
		}
	}
	return pods
}

func belongsTo(pod *corev1.Pod, job client.Object) bool {
	if name, isCustom := pod.Labels[jobNameLabel]; isCustom {
		return name == job.GetName()
	}
	if _, typed := job.(*jobset.JobSet); typed || job.GetObjectKind().GroupVersionKind().Kind == "JobSet" {
		return pod.Labels[jobset.JobSetNameKey] == job.GetName()
	}
	// An orphaned pod has only the label, and one with a manual selector only the owner.
	owner := metav1.GetControllerOf(pod)
	return pod.Labels["job-name"] == job.GetName() || owner != nil && owner.Name == job.GetName()
}

// RunningPods returns those of a job's pods that run and are not being deleted.
func (n *Tenant) RunningPods(t testing.TB, job client.Object) []Pod {
	t.Helper()
	return slices.DeleteFunc(n.Pods(t, job), func(pod Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
}

// WaitForRunningPods waits until exactly this many of a job's pods run, and returns them.
func (n *Tenant) WaitForRunningPods(t testing.TB, job client.Object, count int) (pods []Pod) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to have %d running pods", job.GetName(), count), func() error {
		if pods = n.RunningPods(t, job); len(pods) != count {
			return fmt.Errorf("it has %d", len(pods))
		}
		return nil
	}, n.explain(t, job))
	return pods
}

// WaitForNoPods waits until no cluster has a pod of the job, in any state.
func (n *Tenant) WaitForNoPods(t testing.TB, job client.Object) {
	t.Helper()
	Eventually(t, job.GetName()+" to have no pods", func() error {
		if pods := n.Pods(t, job); len(pods) > 0 {
			return fmt.Errorf("it has %d", len(pods))
		}
		return nil
	}, n.explain(t, job))
}

// Finish makes the job's present pods exit now, with their exit code, and lets terminating ones go.
// Pods that are created later run as their template says.
func (n *Tenant) Finish(t testing.TB, job client.Object) {
	t.Helper()
	for _, pod := range n.Pods(t, job) {
		pod.Finish(t)
	}
}

// Finish makes the pod exit now or, if it is terminating, go away.
func (p Pod) Finish(t testing.TB) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"0s",%q:"0s"}}}`, sandbox.RunForAnnotation, sandbox.TerminateForAnnotation)
	Must(t, client.IgnoreNotFound(p.Cluster.Admin.Client.Patch(t.Context(), &p.Pod, client.RawPatch(types.MergePatchType, patch))))
}

// Workloads returns the Workloads that a job owns.
func (n *Tenant) Workloads(t testing.TB, job client.Object) []kueue.Workload {
	t.Helper()
	var list kueue.WorkloadList
	n.List(t, &list)
	return slices.DeleteFunc(list.Items, func(w kueue.Workload) bool { return !metav1.IsControlledBy(&w, job) })
}

// Workload waits until a job has exactly one Workload, and returns it.
func (n *Tenant) Workload(t testing.TB, job client.Object) *kueue.Workload {
	t.Helper()
	var workloads []kueue.Workload
	Eventually(t, job.GetName()+" to have one Workload", func() error {
		if workloads = n.Workloads(t, job); len(workloads) != 1 {
			return fmt.Errorf("it has %d", len(workloads))
		}
		return nil
	}, n.explain(t, job))
	return &workloads[0]
}

// WaitUntilPending waits until a job's Workload says that it has no quota for a reason that contains
// the text, and returns the whole message.
func (n *Tenant) WaitUntilPending(t testing.TB, job client.Object, text string) (message string) {
	t.Helper()
	w := n.Workload(t, job)
	n.WaitFor(t, w, fmt.Sprintf("be pending with %q", text), func() bool {
		condition := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved)
		if condition == nil || condition.Status != metav1.ConditionFalse {
			return false
		}
		message = condition.Message
		return strings.Contains(message, text)
	})
	return message
}

// Assignments returns a job's Assignments, oldest attempt first.
func (n *Tenant) Assignments(t testing.TB, job client.Object) []workload.Assignment {
	t.Helper()
	var list workload.AssignmentList
	n.Compute.In(metav1.NamespaceAll).List(t, &list)
	assignments := slices.DeleteFunc(list.Items, func(a workload.Assignment) bool { return a.Spec.Source.UID != job.GetUID() })
	slices.SortFunc(assignments, func(a, b workload.Assignment) int { return int(a.Spec.Attempt - b.Spec.Attempt) })
	return assignments
}

// explain gathers what each hop says about a job, for a wait that failed.
func (n *Tenant) explain(t testing.TB, job client.Object) func() string {
	return func() string {
		text := n.describe(t, job)
		for _, w := range n.Workloads(t, job) {
			text += fmt.Sprintf("\nWorkload %s has status:\n%s", w.Name, toYAML(w.Status))
		}
		for _, a := range n.Assignments(t, job) {
			text += fmt.Sprintf("\nAssignment %s on %s should be %s, and has status:\n%s", a.Name, a.Spec.Target, a.Spec.State, toYAML(a.Status))
		}
		for _, pod := range n.Pods(t, job) {
			text += fmt.Sprintf("\nPod %s on %s is %s, deleted: %t", pod.Name, pod.Cluster.Name, pod.Status.Phase, pod.DeletionTimestamp != nil)
		}
		return text
	}
}

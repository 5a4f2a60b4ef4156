package sync

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
)

const (
	// minReportInterval bounds the writes of a busy cluster. The hub accounts for its own jobs in between.
	minReportInterval = time.Second
	// versionInterval is how often the cluster's version is read again.
	versionInterval = time.Minute
	reportTimeout   = 30 * time.Second
)

// capacityReporter keeps the SyncTarget's capacity, claims and version current.
type capacityReporter struct {
	compute  *compute
	cluster  *cluster
	versions discovery.ServerVersionInterface
	stale    chan struct{}

	version string
}

func (r *capacityReporter) markStale() {
	select {
	case r.stale <- struct{}{}:
	default:
	}
}

func (r *capacityReporter) run(ctx context.Context) {
	r.markStale()
	recheck := time.Tick(versionInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-recheck:
			r.version = ""
		case <-r.stale:
		}
		if err := ignoreCancelled(ctx, r.report(ctx)); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot report capacity")
			r.markStale()
		}
		select {
		case <-ctx.Done():
		case <-time.After(minReportInterval):
		}
	}
}

func (r *capacityReporter) report(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	if r.version == "" {
		info, err := r.versions.ServerVersion()
		if err != nil {
			return err
		}
		r.version = info.GitVersion
	}
	summary, err := r.summarize(ctx)
	if err != nil {
		return err
	}
	target, err := r.compute.syncTarget(ctx)
	if err != nil {
		return err
	}
	claims, err := r.cluster.claims(ctx)
	if err != nil {
		return err
	}
	wanted := workload.SyncTargetStatus{KubernetesVersion: r.version, Capacity: &summary, Claims: claims}
	shown := workload.SyncTargetStatus{KubernetesVersion: target.Status.KubernetesVersion, Capacity: target.Status.Capacity, Claims: target.Status.Claims}
	if equality.Semantic.DeepEqual(wanted, shown) {
		return nil
	}

	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	if err != nil {
		return err
	}
	report := &unstructured.Unstructured{Object: map[string]any{"status": status}}
	report.SetGroupVersionKind(workload.GroupVersion.WithKind("SyncTarget"))
	report.SetName(target.Name)
	return r.compute.live.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(report), client.FieldOwner("syncer-capacity"), client.ForceOwnership)
}

func (r *capacityReporter) summarize(ctx context.Context) (workload.Capacity, error) {
	var nodeList corev1.NodeList
	if err := r.cluster.cache.List(ctx, &nodeList); err != nil {
		return workload.Capacity{}, err
	}
	var podList corev1.PodList
	if err := r.cluster.cache.List(ctx, &podList); err != nil {
		return workload.Capacity{}, err
	}

	nodes := make([]*corev1.Node, len(nodeList.Items))
	for i := range nodeList.Items {
		nodes[i] = &nodeList.Items[i]
	}
	var pods []capacity.Pod
	for i := range podList.Items {
		pod := &podList.Items[i]
		if finished(pod) {
			continue
		}
		counted := capacity.Pod{Node: pod.Spec.NodeName, Requests: reserved(pod)}
		if name := pod.Labels[workload.AssignmentLabel]; name != "" && r.compute.cachedAssignment(name) != nil {
			counted.Assignment, counted.PodSet = name, pod.Labels[workload.PodSetLabel]
		}
		pods = append(pods, counted)
	}
	return capacity.Summarize(nodes, pods), nil
}

// trimNode keeps what capacity needs, and nothing that a node's heartbeat changes.
func trimNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return trimmed, nil
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	simulatedNodes = 1000
	// podsPerNode are of random sizes, so that no two nodes have the same room left.
	podsPerNode = 10
)

// simulatedSyncer asks of kcp what the syncer of a cluster does whose pods never stop changing. It runs no job.
type simulatedSyncer struct {
	kcp    sandbox.Access
	target *workload.SyncTarget
	nodes  []*corev1.Node
	random *rand.Rand
	// share is what the hub has last written into the SyncTarget.
	share atomic.Int32
	// reports and bytes count what it has sent, and failures the requests that kcp did not take. A syncer goes on after those.
	reports, bytes, failures atomic.Int64
}

// newNodes returns those of every simulated cluster.
func newNodes() []*corev1.Node {
	var nodes []*corev1.Node
	for i := range simulatedNodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("ip-10-0-%d-%d.compute.internal", i/250, i%250)}}
		node.Labels = map[string]string{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3)}
		node.Status.Allocatable = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
			corev1.ResourceEphemeralStorage: resource.MustParse("500Gi"), corev1.ResourcePods: resource.MustParse("110"),
		}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		nodes = append(nodes, node)
	}
	return nodes
}

// join creates what `workload sync` and the importer would, with a real cluster's imports as the pattern.
func (s *simulatedSyncer) join(ctx context.Context, imports []apiresource.APIResourceImport) error {
	if err := create(ctx, s.kcp, s.target); err != nil {
		return err
	}
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.lease().Namespace}}, s.lease()}
	for _, pattern := range imports {
		imported := &apiresource.APIResourceImport{Spec: *pattern.Spec.DeepCopy()}
		imported.Name = apiresource.ImportName(pattern.Spec.GroupVersionResource(), s.target.Name)
		imported.Labels = map[string]string{apiresource.LocationLabel: s.target.Name}
		imported.Spec.Location = s.target.Name
		objects = append(objects, imported)
	}
	return create(ctx, s.kcp, objects...)
}

func (s *simulatedSyncer) lease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.TargetNamespace(s.target.Name, s.target.UID), Name: protocol.HeartbeatLease}}
}

// run lasts as long as the context. Status is a real cluster's, of which only the capacity is replaced.
func (s *simulatedSyncer) run(ctx context.Context, status workload.SyncTargetStatus) error {
	targets, err := controller.NewListWatch(s.kcp.Config, s.kcp.Client.Scheme(), &workload.SyncTarget{}, &workload.SyncTargetList{}, meta.RESTScopeRoot)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { s.watchTarget(ctx, targets) })
	running.Go(func() { wait.UntilWithContext(ctx, s.beat, protocol.HeartbeatInterval) })
	running.Go(func() { s.keepReporting(ctx, status) })
	running.Wait()
	return nil
}

func (s *simulatedSyncer) watchTarget(ctx context.Context, targets *toolscache.ListWatch) {
	own := fields.OneTermEqualSelector("metadata.name", s.target.Name).String()
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType: &workload.SyncTarget{},
		ListerWatcher: &toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = own
				return targets.ListWithContext(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = own
				return targets.WatchWithContext(ctx, options)
			},
		},
		Handler: controller.ChangeHandler(func(_, current *workload.SyncTarget) {
			if current != nil {
				s.share.Store(current.Status.ReportBytesPerSecond)
			}
		}),
	})
	informer.RunWithContext(ctx)
}

func (s *simulatedSyncer) beat(ctx context.Context) {
	renewed := s.lease()
	renewed.Spec.RenewTime = new(metav1.NowMicro())
	if err := s.kcp.Client.Patch(ctx, renewed, client.MergeFrom(s.lease())); err != nil {
		s.failures.Add(1)
	}
}

func (s *simulatedSyncer) keepReporting(ctx context.Context, status workload.SyncTargetStatus) {
	// A fleet's syncers do not all start in the same second.
	pause := time.Duration(s.random.Int64N(int64(time.Minute)))
	for sleep(ctx, pause) == nil {
		report, size, _ := capacity.Cluster{Nodes: s.nodes, Pods: s.newPods()}.Report(capacity.MaxBytes)
		status.Capacity = &report
		if err := s.apply(ctx, status); err != nil {
			s.failures.Add(1)
		}
		s.reports.Add(1)
		s.bytes.Add(int64(size))
		pause = capacity.Pause(size, s.share.Load())
	}
}

// newPods gives half of the pods to jobs, five to each, so that the report lists their places.
func (s *simulatedSyncer) newPods() []capacity.Pod {
	pods := make([]capacity.Pod, simulatedNodes*podsPerNode)
	for i := range pods {
		pods[i].Node = s.nodes[s.random.IntN(simulatedNodes)].Name
		pods[i].Requests = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(100*s.random.Int64N(80), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(s.random.Int64N(32<<10)<<20, resource.BinarySI),
		}
		if i%2 == 0 {
			pods[i].Assignment = fmt.Sprintf("training-%d-1-5f7c9d8b6a", i/10)
			pods[i].PodSet = "main"
		}
	}
	return pods
}

func (s *simulatedSyncer) apply(ctx context.Context, status workload.SyncTargetStatus) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return err
	}
	report := &unstructured.Unstructured{Object: map[string]any{"status": content}}
	report.SetGroupVersionKind(workload.GroupVersion.WithKind("SyncTarget"))
	report.SetName(s.target.Name)
	return s.kcp.Client.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(report), client.FieldOwner("syncer-capacity"), client.ForceOwnership)
}

package capacity_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	qt "github.com/jobferry/jobferry/internal/queuetest"
)

func busyCluster(nodes int) capacity.Cluster {
	var c capacity.Cluster
	random := rand.New(rand.NewPCG(1, 0))
	for i := range nodes {
		name := fmt.Sprintf("ip-10-0-%d-%d.eu-central-1.compute.internal", i/250, i%250)
		c.Nodes = append(c.Nodes, node(name, "cpu=64 memory=256Gi pods=110", fmt.Sprint("zone=", i%3)))
		requests := qt.Resources(fmt.Sprintf("cpu=%dm memory=%dMi", random.IntN(64_000), random.IntN(256<<10)))
		c.Pods = append(c.Pods, capacity.Pod{Node: name, Requests: requests, Assignment: fmt.Sprint("job-", i/10), PodSet: "main"})
	}
	return c
}

func freeMilliCPU(report v1alpha1.Capacity) (total int64) {
	for _, group := range report.NodeGroups {
		for _, nodes := range group.Nodes {
			total += int64(nodes.Count) * nodes.Free.Cpu().MilliValue()
		}
	}
	return total
}

func TestAReportLosesDetailToStayWithinItsLimit(t *testing.T) {
	c := busyCluster(2000)
	exact, _, _ := c.Report(capacity.MaxBytes)
	for limit, want := range map[int]string{capacity.MaxBytes: "", 200 << 10: "rounded down to a sixteenth", 100 << 10: "host names", 10 << 10: "so are some pods or nodes"} {
		report, size, loss := c.Report(limit)
		if size > limit || (loss == "") != (want == "") || !strings.Contains(loss, want) {
			t.Errorf("within %d bytes: it takes %d, and says %q", limit, size, loss)
		}
		if free := freeMilliCPU(report); free == 0 || free > freeMilliCPU(exact) {
			t.Errorf("within %d bytes: %dm CPU look free, and %dm are", limit, free, freeMilliCPU(exact))
		}
	}
}

func TestOnlyOthersPodsAreEvictable(t *testing.T) {
	pod := func(priority int32, evictable bool) capacity.Pod {
		return capacity.Pod{Node: "a", Requests: qt.Resources("cpu=1"), Priority: priority, Evictable: evictable}
	}
	report, _, _ := capacity.Cluster{
		Nodes:      []*corev1.Node{node("a", "cpu=8", "")},
		Pods:       []capacity.Pod{pod(-10, true), pod(-1, true), pod(-10, false), pod(0, true), pod(100, true)},
		Priorities: []int32{0, 100},
	}.Report(capacity.MaxBytes)
	want := []v1alpha1.EvictableRoom{{Priority: 0, Room: qt.Resources("cpu=2")}, {Priority: 100, Room: qt.Resources("cpu=1")}}
	if diff := cmp.Diff(want, report.NodeGroups[0].Nodes[0].Evictable); diff != "" {
		t.Error(diff)
	}
}

func TestDevicesAreCountedByClass(t *testing.T) {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{
		ExtendedResourceName: new("nvidia.com/gpu"),
		Selectors:            []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: "device.driver == 'gpus'"}}},
	}}
	slice := func(driver string, generation int64, devices ...string) *resourcev1.ResourceSlice {
		s := &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{Driver: driver, NodeName: new("a"), Pool: resourcev1.ResourcePool{Name: "a", Generation: generation}}}
		s.ResourceVersion = fmt.Sprint(driver, generation)
		for _, name := range devices {
			s.Spec.Devices = append(s.Spec.Devices, resourcev1.Device{Name: name})
		}
		return s
	}
	claim := &resourcev1.ResourceClaim{Status: resourcev1.ResourceClaimStatus{Allocation: &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
		Results: []resourcev1.DeviceRequestAllocationResult{{Driver: "gpus", Pool: "a", Device: "x"}, {Driver: "gpus", Pool: "a", Device: "y", AdminAccess: new(true)}},
	}}}}
	devices := new(capacity.DeviceCounter).Count(
		[]*resourcev1.DeviceClass{class},
		[]*resourcev1.ResourceSlice{slice("gpus", 2, "x", "y", "z"), slice("gpus", 1, "replaced"), slice("nics", 1, "other")},
		[]*resourcev1.ResourceClaim{claim})

	report, _, _ := capacity.Cluster{Nodes: []*corev1.Node{node("a", "cpu=1", "")}, Devices: devices}.Report(capacity.MaxBytes)
	group := report.NodeGroups[0]
	got := []corev1.ResourceList{group.Allocatable, group.Nodes[0].Free}
	want := []corev1.ResourceList{qt.Resources("cpu=1 gpu=3 deviceclass.resource.kubernetes.io/gpu=3"), qt.Resources("cpu=1 gpu=2 deviceclass.resource.kubernetes.io/gpu=2")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

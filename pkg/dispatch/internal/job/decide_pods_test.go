package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
)

const devices = resourcev1.ResourceDeviceClassPrefix + "gpu"

func withPod(spec string) edit { return written(`spec: {template: {spec: {` + spec + `}}}`) }

func requesting(requests string) edit {
	return withPod(`containers: [{name: main, image: busybox, resources: {limits: {` + requests + `}}}]`)
}

// reporting gives east and west their classes.
func reporting(east, west workload.Classes) edit {
	return func(s *snapshot) { s.placement.offers[0].Classes, s.placement.offers[1].Classes = &east, &west }
}

func overhead(requests string) workload.Classes {
	return workload.Classes{Runtime: []workload.RuntimeClass{{Name: "vm", Overhead: qt.Resources(requests)}}}
}

func template(request *resourcev1.ExactDeviceRequest) edit {
	return func(s *snapshot) {
		s.claimTemplates = map[string]*resourcev1.ResourceClaimTemplate{"gpus": {}}
		s.claimTemplates["gpus"].Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: request}}
	}
}

func claiming(count int64) edit {
	return func(s *snapshot) {
		withPod(`resourceClaims: [{name: gpus, resourceClaimTemplateName: gpus}]`)(s)
		template(&resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Count: count})(s)
		reporting(workload.Classes{Device: []string{"gpu"}}, workload.Classes{})(s)
	}
}

func listed(requests corev1.ResourceList) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		items = append(items, fmt.Sprintf("%s=%s", name, new(requests[name])))
	}
	return strings.Join(items, " ")
}

func TestWhatAPodNeedsAndCosts(t *testing.T) {
	vm := withPod(`runtimeClassName: vm`)
	charging := func(s *snapshot) {
		s.options.Charging = Charging{ExcludedPrefixes: []string{"ephemeral-"}, DeviceClasses: map[string]string{"gpu": "nvidia.com/gpu"}}
	}
	for name, c := range map[string]struct {
		given []edit
		// charged is empty if that is the same as the room.
		room, charged string
	}{
		"its template's requests":         {nil, "cpu=1", ""},
		"the largest overhead":            {[]edit{vm, reporting(overhead("cpu=1"), overhead("cpu=2"))}, "cpu=3", ""},
		"of the clusters that it may use": {[]edit{vm, reporting(overhead("cpu=1"), overhead("cpu=2")), func(s *snapshot) { s.queues.route.ClusterQueue.TargetSelector = "region=east" }}, "cpu=2", ""},
		"an overhead that it states":      {[]edit{withPod(`runtimeClassName: vm, overhead: {cpu: 1}`), reporting(overhead("cpu=1"), overhead("cpu=1"))}, "cpu=2", ""},
		"an excluded resource":            {[]edit{charging, requesting(`cpu: 1, ephemeral-storage: 1Gi`)}, "cpu=1 ephemeral-storage=1Gi", "cpu=1"},
		"devices":                         {[]edit{claiming(2)}, "cpu=1 " + devices + "=2", ""},
		"under the provider's name":       {[]edit{charging, claiming(2)}, "cpu=1 " + devices + "=2", "cpu=1 nvidia.com/gpu=2"},
		"beside an old syncer": {
			[]edit{claiming(2), func(s *snapshot) { s.placement.offers[0].Classes, s.placement.offers[1].Classes = nil, nil }}, "cpu=1", "",
		},
	} {
		pods := decide(newSnapshot(c.given...)).wishes.Wait.PodSets[0]
		if room, charged := listed(pods.Requests), listed(pods.Charged); room != c.room || charged != c.charged {
			t.Errorf("%s: it needs %q, and costs %q", name, room, charged)
		}
	}
}

func TestARunIsChargedItsOwnClustersOverhead(t *testing.T) {
	s := newSnapshot(withPod(`runtimeClassName: vm`), reporting(overhead("cpu=1"), overhead("cpu=2")), active)
	held := decide(s).wishes.Hold[0]
	if room, charged := listed(held.Job.PodSets[0].Requests), listed(held.Reservation.Admission.PodSets[0].Requests); room != "cpu=2" || charged != "cpu=2" {
		t.Errorf("it holds %q, and is charged %q", room, charged)
	}
}

func TestARunIsChargedWhatItsPodsReallyRequest(t *testing.T) {
	s := newSnapshot(active)
	s.current.Spec.Admission.PodSets[0].Flavors = map[corev1.ResourceName]string{"cpu": "spot"}
	s.current.Status.PodRequests = map[string]corev1.ResourceList{"main": qt.Resources("cpu=500m memory=1Gi gpu=1 other=1")}
	s.current.clusterQueue = &settings.Queue{Groups: []settings.Group{
		{Resources: []corev1.ResourceName{"memory", "cpu"}, FirstFlavor: "default"}, {Resources: []corev1.ResourceName{"nvidia.com/gpu"}, FirstFlavor: "a100"},
	}}
	s.current.Assignment = decide(s).writes[0]

	p := decide(s)
	const want = "cpu=1 memory=1Gi nvidia.com/gpu=1 other=1"
	room, admitted := p.wishes.Hold[0].Job.PodSets[0], p.wishes.Hold[0].Reservation.Admission.PodSets[0]
	if listed(room.Requests) != want || listed(admitted.Requests) != want || fmt.Sprint(admitted.Flavors) != "map[cpu:spot memory:spot nvidia.com/gpu:a100]" {
		t.Errorf("it holds %s, and is charged %s to %v", listed(room.Requests), listed(admitted.Requests), admitted.Flavors)
	}
	if got := summarize(p); got != "hold east" {
		t.Errorf("it goes on to: %s", got)
	}
}

func TestAnAddedRequestFindsItsFlavor(t *testing.T) {
	queue := &settings.Queue{Groups: []settings.Group{{Resources: []corev1.ResourceName{"memory"}, FirstFlavor: "default"}}}
	for name, c := range map[string]struct {
		queue        *settings.Queue
		podSet, want string
	}{
		"the admission had no flavor":     {queue, "main", "map[memory:default]"},
		"its queue has been deleted":      {nil, "main", "map[]"},
		"the admission lacks the pod set": {queue, "other", "map[]"},
	} {
		s := newSnapshot(active)
		s.current.Spec.Admission.PodSets[0].Name = c.podSet
		s.current.Status.PodRequests = map[string]corev1.ResourceList{"main": qt.Resources("memory=1Gi")}
		charged := s.current.DeepCopy()
		s.chargeObserved(charged, c.queue)
		if got := fmt.Sprint(charged.Spec.Admission.PodSets[0].Flavors); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAGPUsTolerationIsAddedOnlyToANewRun(t *testing.T) {
	const toleration = `{"effect":"NoSchedule","key":"nvidia.com/gpu","operator":"Exists"}`
	s := newSnapshot(requesting(`nvidia.com/gpu: 1, hugepages-2Mi: 2Mi, cpu: 1`), active)
	if manifest := string(s.current.Spec.Manifest.Raw); !strings.Contains(manifest, `"tolerations":[`+toleration+`]`) {
		t.Errorf("got %s", manifest)
	}
	// As an earlier release left it.
	s.current.Spec.PodSets = nil
	s.current.Spec.Manifest.Raw = []byte(strings.Replace(string(s.current.Spec.Manifest.Raw), `,"tolerations":[`+toleration+`]`, "", 1))
	if got := summarize(decide(s)); got != "hold east" {
		t.Errorf("a run from before the upgrade gets: %s", got)
	}
}

func TestClassesAndDevices(t *testing.T) {
	shared := withPod(`resourceClaims: [{name: gpus, resourceClaimName: ours}]`)
	play(t, []scenario{
		{name: "a missing RuntimeClass", given: []edit{withPod(`runtimeClassName: vm`), reporting(overhead("cpu=1"), workload.Classes{})}, want: `queue in "all", not west`, says: "has no RuntimeClass vm"},
		{name: "a missing PriorityClass", given: []edit{withPod(`priorityClassName: top`), reporting(workload.Classes{}, workload.Classes{})}, want: `queue in "all", not east, not west`},
		{name: "a syncer that reports no classes", given: []edit{withPod(`runtimeClassName: vm`)}, want: `queue in "all"`},
		{name: "a missing DeviceClass", given: []edit{claiming(1)}, want: `queue in "all", not west`, says: "has no DeviceClass gpu"},
		{name: "a syncer that counts no devices", given: []edit{claiming(1), func(s *snapshot) { s.placement.offers[1].Classes = nil }}, want: `queue in "all", not west`, says: "upgrade its syncer"},
		{name: "one of several classes", given: []edit{claiming(1), template(nil)}, want: "wait for DevicesNotCountable", says: "firstAvailable"},
		{name: "all devices", given: []edit{claiming(1), template(&resourcev1.ExactDeviceRequest{AllocationMode: "All"})}, want: "wait for DevicesNotCountable", says: "ExactCount"},
		{name: "others' devices", given: []edit{claiming(1), template(&resourcev1.ExactDeviceRequest{AdminAccess: new(true)})}, want: "wait for DevicesNotCountable"},
		{name: "a shared claim", given: []edit{shared}, want: "wait for DevicesNotCountable", says: "resourceClaimTemplateName"},
		{name: "an unqueued job runs with one", given: []edit{unqueued, active, func(s *snapshot) {
			s.request.templates[0].Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: new("ours")}}
		}}, want: "hold east"},
		{name: "its template stays", given: []edit{claiming(2), active}, want: "hold east"},
		{name: "it is deleted", given: []edit{claiming(2), active, func(s *snapshot) { s.claimTemplates = nil }}, want: "hold east"},
		{name: "it is replaced by a larger one", given: []edit{claiming(2), active, template(&resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Count: 3})}, want: "hold east, write Suspended JobChanged"},
		{name: "its devices were never counted", given: []edit{claiming(2), active, func(s *snapshot) { s.current.Spec.PodSets = nil }}, want: "hold east"},
		{
			name:  "a volume that is not allowed",
			given: []edit{withPod(`volumes: [{name: v, nfs: {server: s, path: /}}]`), func(s *snapshot) { s.placement.offers[0].Volumes = &workload.VolumePolicy{} }},
			want:  `queue in "all", not east`, says: "does not allow its storage",
		},
	})
}

func TestPodsTimeouts(t *testing.T) {
	hubs := func(ready, recovery time.Duration) edit {
		return func(s *snapshot) { s.options.PodsReadyTimeout, s.options.PodsRecoveryTimeout = ready, recovery }
	}
	queues := func(ready, recovery string) edit {
		return func(s *snapshot) {
			s.current.clusterQueue = &settings.Queue{PodsReadyTimeout: ready, PodsRecoveryTimeout: recovery}
		}
	}
	wasReady := func(s *snapshot) { s.current.Status.PodsReadyRun = 1 }
	// The cluster's clock is years behind.
	reportsUnready := func(s *snapshot) { s.current.Status.PodsUnreadySince = &metav1.Time{Time: now.AddDate(-5, 0, 0)} }
	unreadyFor := func(lasted time.Duration) edit {
		return func(s *snapshot) {
			wasReady(s)
			reportsUnready(s)
			s.memory.watch = s.memory.watch.after(s.current, now.Add(-lasted))
		}
	}
	const late = "hold east, write Suspended PodsReadyTimeout"
	play(t, []scenario{
		{name: "its pods are late", given: []edit{active, hubs(time.Minute, 0)}, want: late, says: "WaitForStart"},
		{
			name:  "the stop says why",
			given: []edit{active, hubs(time.Minute, 0), func(s *snapshot) { s.current.Status.PendingPod = &workload.PendingPod{Message: "No such image."} }},
			want:  late, says: "within 1m0s. No such image.",
		},
		{name: "they have time", given: []edit{active, hubs(time.Hour, 0)}, want: "hold east, wake in 59m0s"},
		{name: "they were ready", given: []edit{active, hubs(time.Minute, time.Minute), wasReady}, want: "hold east"},
		{name: "the job is not queued", given: []edit{unqueued, active, hubs(time.Minute, 0)}, want: "hold east"},
		{name: "they may be ready on a silent cluster", given: []edit{active, hubs(time.Minute, 0), silentFor(time.Hour)}, want: "hold east, notice ClusterUnreachable"},
		{name: "its cluster has only just answered", given: []edit{active, hubs(time.Minute, 0), func(s *snapshot) { s.memory.watch = watch{} }}, want: "hold east, wake in 1m0s"},
		{name: "an upgrade gives it a fresh clock", given: []edit{active, hubs(time.Minute, 0), func(s *snapshot) { s.queues.upgradedAt = now.Add(-time.Second) }}, want: "hold east, wake in 59s"},
		{name: "the upgrade is not recorded yet", given: []edit{active, hubs(time.Minute, 0), func(s *snapshot) { s.queues.upgradedAt = time.Time{} }}, want: "hold east"},
		{name: "its queue has less patience", given: []edit{active, hubs(time.Hour, 0), queues("1m", "")}, want: late},
		{name: "or more", given: []edit{active, hubs(time.Minute, time.Minute), queues("0", ""), unreadyFor(time.Hour)}, want: "hold east"},
		{name: "or a malformed setting", given: []edit{active, hubs(time.Minute, 0), queues("soon", "")}, want: late},
		{name: "they have just stopped being ready", given: []edit{active, hubs(0, time.Minute), wasReady, reportsUnready}, want: "hold east, wake in 1m0s"},
		{name: "they do not recover", given: []edit{active, hubs(0, time.Hour), queues("", "1m"), unreadyFor(time.Minute)}, want: late, says: "WaitForRecovery"},
	})
}

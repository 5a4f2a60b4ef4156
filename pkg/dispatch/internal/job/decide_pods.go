package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	quota "k8s.io/apiserver/pkg/quota/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/queue"
)

// A cluster changes a pod after its template is stored. This file works out the pod that it will make: first from
// what the syncers report of their classes, and then from what they see of the run's real pods.

// Charging is the provider's rules for what a request costs in quota.
type Charging struct {
	// ExcludedPrefixes begin the names of the resources that cost nothing.
	ExcludedPrefixes []string
	// DeviceClasses gives the resource under which the devices of a class are charged.
	DeviceClasses map[string]string
}

func (c Charging) charge(requests corev1.ResourceList) corev1.ResourceList {
	charged := corev1.ResourceList{}
	for name, quantity := range requests {
		if class, isDevice := deviceClassOf(name); isDevice && c.DeviceClasses[class] != "" {
			name = corev1.ResourceName(c.DeviceClasses[class])
		}
		isExcluded := slices.ContainsFunc(c.ExcludedPrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
		if !isExcluded {
			charged = quota.Add(charged, corev1.ResourceList{name: quantity})
		}
	}
	return charged
}

func deviceClassOf(name corev1.ResourceName) (class string, isDevice bool) {
	return strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
}

// podsOn returns the job's pods at the largest that any of the targets would make them.
func (s *snapshot) podsOn(targets ...*fleet.Offer) []queue.PodSet {
	podSets := slices.Clone(s.request.podSets)
	for i := range podSets {
		podSet, pod := &podSets[i], &s.request.templates[i].Spec
		podSet.Tolerations = slices.Concat(podSet.Tolerations, impliedTolerations(podSet))
		// The job has waited until its devices could be counted.
		devices, _ := s.devicesOf(pod)
		if !slices.ContainsFunc(targets, func(target *fleet.Offer) bool { return target.Classes != nil }) {
			// No report has devices to place them by.
			devices = nil
		}
		if added := quota.Add(devices, overheadOf(pod, targets)); len(added) > 0 {
			podSet.Requests = quota.Add(podSet.Requests, added)
		}
		if charged := s.options.Charging.charge(podSet.Requests); !quota.Equals(charged, podSet.Requests) {
			podSet.Charged = charged
		}
	}
	return podSets
}

func overheadOf(pod *corev1.PodSpec, targets []*fleet.Offer) (overhead corev1.ResourceList) {
	// A template's own overhead is in its requests already, and a cluster refuses one that differs from the class's.
	if pod.RuntimeClassName == nil || len(pod.Overhead) > 0 {
		return nil
	}
	for _, target := range targets {
		if class := target.Classes.RuntimeClass(*pod.RuntimeClassName); class != nil {
			overhead = quota.Max(overhead, class.Overhead)
		}
	}
	return overhead
}

// impliedTolerations lets pods onto the nodes that are tainted with the name of a device that they request. Some
// clusters add these themselves, and the hub adds them for all, so that it need not know which.
func impliedTolerations(podSet *queue.PodSet) []corev1.Toleration {
	var implied []corev1.Toleration
	for _, name := range slices.Sorted(maps.Keys(podSet.Requests)) {
		isExtended := strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
		toleration := corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		if quantity := podSet.Requests[name]; isExtended && !quantity.IsZero() && !slices.Contains(podSet.Tolerations, toleration) {
			implied = append(implied, toleration)
		}
	}
	return implied
}

// checkClasses takes a syncer that reports no classes to have them all, as the hub did before any could.
func (s *snapshot) checkClasses(target *fleet.Offer, _ fleet.Schema) string {
	for i, podSet := range s.request.podSets {
		devices, _ := s.devicesOf(&s.request.templates[i].Spec)
		if objection := lacksClass(target.Classes, &podSet, devices); objection != "" {
			return objection
		}
	}
	return ""
}

func lacksClass(classes *workload.Classes, podSet *queue.PodSet, devices corev1.ResourceList) string {
	switch {
	case classes == nil:
		return ""
	case podSet.RuntimeClass != "" && classes.RuntimeClass(podSet.RuntimeClass) == nil:
		return "has no RuntimeClass " + podSet.RuntimeClass
	case podSet.PriorityClass != "" && classes.PriorityClass(podSet.PriorityClass) == nil:
		return "has no PriorityClass " + podSet.PriorityClass
	}
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		if class, _ := deviceClassOf(name); !slices.Contains(classes.Device, class) {
			return fmt.Sprintf("has no DeviceClass %s", class)
		}
	}
	return ""
}

// place records in a new run what its pods have beyond their templates, and charges it no other target's overhead.
func (s *snapshot) place(spec *workload.AssignmentSpec, target *fleet.Offer, steering *queue.Steering) {
	spec.PodSets = nil
	for i, podSet := range s.podsOn(target) {
		written := &s.request.podSets[i]
		placed := workload.PlacedPodSet{Name: podSet.Name, Tolerations: impliedTolerations(written), Steering: s.steeringFor(spec.Attempt, podSet.Name, steering)}
		if !quota.Equals(podSet.Requests, written.Requests) {
			placed.Requests = podSet.Requests
		}
		if placed.Requests != nil || placed.Tolerations != nil || placed.Steering != nil {
			spec.PodSets = append(spec.PodSets, placed)
		}
		if admitted := admissionOf(spec, podSet.Name); admitted != nil {
			admitted.Requests = s.options.Charging.charge(podSet.Requests)
		}
	}
}

// chargeObserved raises what a run holds to what its pods were seen to request. That may exceed the quota, and evicts nothing.
func (s *snapshot) chargeObserved(a *workload.Assignment, clusterQueue *settings.Queue) {
	accepted, _ := acceptedPods(a, s.request)
	for _, podSet := range asPlaced(accepted, &a.Spec) {
		larger := quota.Max(podSet.Requests, a.Status.PodRequests[podSet.Name])
		if equality.Semantic.DeepEqual(larger, podSet.Requests) {
			continue
		}
		if placedOf(&a.Spec, podSet.Name) == nil {
			a.Spec.PodSets = append(a.Spec.PodSets, workload.PlacedPodSet{Name: podSet.Name})
		}
		placedOf(&a.Spec, podSet.Name).Requests = larger
		if admitted := admissionOf(&a.Spec, podSet.Name); admitted != nil {
			admitted.Requests = quota.Max(admitted.Requests, s.options.Charging.charge(larger))
			addFlavors(admitted, clusterQueue)
		}
	}
}

// addFlavors charges a resource that the admission lacked to the pods' flavor in its group, or else to the group's first.
func addFlavors(admitted *workload.PodSetAdmission, clusterQueue *settings.Queue) {
	if clusterQueue == nil {
		return
	}
	for _, group := range clusterQueue.Groups {
		flavor := group.FirstFlavor
		for _, name := range group.Resources {
			flavor = cmp.Or(admitted.Flavors[name], flavor)
		}
		for _, name := range group.Resources {
			if _, requested := admitted.Requests[name]; !requested || admitted.Flavors[name] != "" {
				continue
			}
			if admitted.Flavors == nil {
				admitted.Flavors = map[corev1.ResourceName]string{}
			}
			admitted.Flavors[name] = flavor
		}
	}
}

// asPlaced returns a copy of a job's pod sets, with what a run has added to them.
func asPlaced(podSets []queue.PodSet, spec *workload.AssignmentSpec) []queue.PodSet {
	podSets = slices.Clone(podSets)
	for i := range podSets {
		podSet := &podSets[i]
		if placed := placedOf(spec, podSet.Name); placed != nil {
			podSet.Tolerations = slices.Concat(podSet.Tolerations, placed.Tolerations)
			podSet.Requests = quota.Max(podSet.Requests, placed.Requests)
			podSet.Steering = placed.Steering
		}
	}
	return podSets
}

// placedOf returns nil if the pods are as their template says.
func placedOf(spec *workload.AssignmentSpec, podSet string) *workload.PlacedPodSet {
	if i := slices.IndexFunc(spec.PodSets, func(placed workload.PlacedPodSet) bool { return placed.Name == podSet }); i >= 0 {
		return &spec.PodSets[i]
	}
	return nil
}

// admissionOf returns nil for an unqueued job.
func admissionOf(spec *workload.AssignmentSpec, podSet string) *workload.PodSetAdmission {
	if spec.Admission == nil {
		return nil
	}
	if i := slices.IndexFunc(spec.Admission.PodSets, func(admitted workload.PodSetAdmission) bool { return admitted.Name == podSet }); i >= 0 {
		return &spec.Admission.PodSets[i]
	}
	return nil
}

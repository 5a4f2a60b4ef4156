package job

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/queue"
)

const reasonUncountable = "DevicesNotCountable"

// devicesOf returns what one pod gets through its ResourceClaimTemplates, under the names that a capacity report gives
// devices. After an error it has those that can be counted.
func (s *snapshot) devicesOf(pod *corev1.PodSpec) (devices corev1.ResourceList, err error) {
	for _, claim := range pod.ResourceClaims {
		template := s.claimTemplates[ptr.Deref(claim.ResourceClaimTemplateName, "")]
		if template == nil {
			continue
		}
		for _, request := range template.Spec.Spec.Devices.Requests {
			if problem := whyUncountable(request.Exactly); problem != "" {
				err = fmt.Errorf("request %s of ResourceClaimTemplate %s %s", request.Name, template.Name, problem)
				continue
			}
			name := corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + request.Exactly.DeviceClassName)
			count := resource.NewQuantity(max(request.Exactly.Count, 1), resource.DecimalSI)
			devices = quota.Add(devices, corev1.ResourceList{name: *count})
		}
	}
	return devices, err
}

func whyUncountable(request *resourcev1.ExactDeviceRequest) string {
	switch {
	case request == nil:
		return "leaves the class open; use exactly in place of firstAvailable"
	case request.AllocationMode != "" && request.AllocationMode != resourcev1.DeviceAllocationModeExactCount:
		return "leaves the number open; use allocationMode ExactCount"
	case ptr.Deref(request.AdminAccess, false):
		return "asks for devices that others hold; remove adminAccess"
	default:
		return ""
	}
}

// deviceObstacle keeps a job whose devices cannot be counted from holding anything.
func (s *snapshot) deviceObstacle() *queue.Wait {
	for _, template := range s.request.templates {
		if _, err := s.devicesOf(&template.Spec); err != nil {
			return assign.Waitf(reasonUncountable, "The job's devices cannot be counted: %v, and create the template anew.", err)
		}
		// An unqueued job may share a claim that is synced beside it, which pins the namespace.
		mayShare := s.localQueue() == "" && (s.current.holds() || s.placement.pin.By != "")
		for _, claim := range template.Spec.ResourceClaims {
			if claim.ResourceClaimName != nil && !mayShare {
				return assign.Waitf(reasonUncountable, "The devices of ResourceClaim %s cannot be counted for one job. Create the job anew with a resourceClaimTemplateName.", *claim.ResourceClaimName)
			}
		}
	}
	return nil
}

// checkDevices rules out a syncer that can neither count devices nor open a template's envelope, unless the
// templates may have gone there as objects that pin the namespace.
func (s *snapshot) checkDevices(target *fleet.Offer, _ fleet.Schema) string {
	if len(s.claimTemplates) > 0 && target.Classes == nil && s.placement.pin.By == "" {
		return "does not report its devices (the provider can upgrade its syncer)"
	}
	return ""
}

// hasMoreDevices reports whether a template was replaced by one that gives a new pod more than the run holds.
func (r run) hasMoreDevices() bool {
	s := r.snapshot
	return slices.ContainsFunc(r.Spec.PodSets, func(placed workload.PlacedPodSet) bool {
		i := slices.IndexFunc(s.request.podSets, func(podSet queue.PodSet) bool { return podSet.Name == placed.Name })
		// A run from before devices were counted holds none, and is left alone.
		if i < 0 || !slices.ContainsFunc(quota.ResourceNames(placed.Requests), isDevice) {
			return false
		}
		devices, err := s.devicesOf(&s.request.templates[i].Spec)
		return err != nil || len(quota.IsNegative(quota.Subtract(placed.Requests, devices))) > 0
	})
}

func isDevice(name corev1.ResourceName) bool {
	_, found := deviceClassOf(name)
	return found
}

package capacity

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"
)

// Devices is what one node has of each DeviceClass, and how much of that no claim holds.
type Devices struct{ Total, Free corev1.ResourceList }

// DeviceCounter counts devices. It remembers which class matches which, because evaluating selectors is slow.
// Its zero value is ready to use.
type DeviceCounter struct {
	selectors *cel.Cache
	matches   map[pairing][]bool
}

// pairing is one version of a DeviceClass, and one of a ResourceSlice.
type pairing struct {
	class, slice               types.UID
	classVersion, sliceVersion string
}

type poolID struct{ driver, pool string }

type deviceID struct {
	poolID
	device string
}

// Count returns the devices by the name of their node. A device that is not on one node is left out. A class
// appears as Kubernetes names it in a container's requests, and also as the extended resource that it serves.
func (c *DeviceCounter) Count(classes []*resourcev1.DeviceClass, slices []*resourcev1.ResourceSlice, claims []*resourcev1.ResourceClaim) map[string]Devices {
	held, byNode, matches := heldDevices(claims), map[string]Devices{}, map[pairing][]bool{}
	for _, slice := range current(slices) {
		for _, class := range classes {
			pair := pairing{class.UID, slice.UID, class.ResourceVersion, slice.ResourceVersion}
			if matches[pair] = c.matches[pair]; matches[pair] == nil {
				matches[pair] = c.match(class, slice)
			}
			for i, device := range slice.Spec.Devices {
				node := ptr.Deref(slice.Spec.NodeName, ptr.Deref(device.NodeName, ""))
				if !matches[pair][i] || node == "" {
					continue
				}
				if byNode[node].Total == nil {
					byNode[node] = Devices{corev1.ResourceList{}, corev1.ResourceList{}}
				}
				addDevice(byNode[node].Total, class)
				if !held.Has(deviceID{poolOf(slice), device.Name}) {
					addDevice(byNode[node].Free, class)
				}
			}
		}
	}
	c.matches = matches
	return byNode
}

func addDevice(counts corev1.ResourceList, class *resourcev1.DeviceClass) {
	for _, name := range []string{resourcev1.ResourceDeviceClassPrefix + class.Name, ptr.Deref(class.Spec.ExtendedResourceName, "")} {
		if known := counts[corev1.ResourceName(name)]; name != "" {
			counts[corev1.ResourceName(name)] = *resource.NewQuantity(known.Value()+1, resource.DecimalSI)
		}
	}
}

func poolOf(slice *resourcev1.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

// current leaves out the slices that a driver is replacing.
func current(slices []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	latest := map[poolID]int64{}
	for _, slice := range slices {
		latest[poolOf(slice)] = max(latest[poolOf(slice)], slice.Spec.Pool.Generation)
	}
	var kept []*resourcev1.ResourceSlice
	for _, slice := range slices {
		if slice.Spec.Pool.Generation == latest[poolOf(slice)] {
			kept = append(kept, slice)
		}
	}
	return kept
}

func heldDevices(claims []*resourcev1.ResourceClaim) sets.Set[deviceID] {
	held := sets.New[deviceID]()
	for _, claim := range claims {
		for _, result := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			// A monitor's access leaves the device free.
			if !ptr.Deref(result.AdminAccess, false) {
				held.Insert(deviceID{poolID{result.Driver, result.Pool}, result.Device})
			}
		}
	}
	return held
}

// match says of each of a slice's devices whether it is of a class. A selector that fails matches nothing.
func (c *DeviceCounter) match(class *resourcev1.DeviceClass, slice *resourcev1.ResourceSlice) []bool {
	if c.selectors == nil {
		const maxSelectors = 256
		c.selectors = cel.NewCache(maxSelectors, cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true})
	}
	matches := make([]bool, len(slice.Spec.Devices))
	for i, device := range slice.Spec.Devices {
		input := cel.Device{Driver: slice.Spec.Driver, AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity}
		matches[i] = true
		for _, selector := range class.Spec.Selectors {
			matches[i] = matches[i] && c.selects(selector, input)
		}
	}
	return matches
}

func (c *DeviceCounter) selects(selector resourcev1.DeviceSelector, device cel.Device) bool {
	compiled := c.selectors.GetOrCompile(ptr.Deref(selector.CEL, resourcev1.CELDeviceSelector{}).Expression)
	if compiled.Error != nil {
		return false
	}
	// The library limits what an expression may cost.
	selected, _, err := compiled.DeviceMatches(context.Background(), device)
	return selected && err == nil
}

package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// Classes are a cluster's objects that change a pod which names them, or give it devices.
type Classes struct {
	// +optional
	// +listType=atomic
	Runtime []RuntimeClass `json:"runtime,omitempty"`
	// +optional
	// +listType=atomic
	Priority []PriorityClass `json:"priority,omitempty"`
	// Device names the DeviceClasses. Each node's devices are in the capacity, as the resource
	// deviceclass.resource.kubernetes.io/NAME.
	// +optional
	// +listType=atomic
	Device []string `json:"device,omitempty"`
}

// RuntimeClass is what a cluster adds to the pods that name it.
type RuntimeClass struct {
	Name string `json:"name"`
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// +optional
	Overhead corev1.ResourceList `json:"overhead,omitempty"`
}

// PriorityClass is how a cluster's scheduler ranks the pods that name it.
type PriorityClass struct {
	Name  string `json:"name"`
	Value int32  `json:"value"`
	// GlobalDefault is true if it also ranks the pods that name no class.
	// +optional
	GlobalDefault bool `json:"globalDefault,omitempty"`
	// NeverPreempts is true if its pods evict no others.
	// +optional
	NeverPreempts bool `json:"neverPreempts,omitempty"`
}

// RuntimeClass returns nil if there is none of that name, or c is nil.
func (c *Classes) RuntimeClass(name string) *RuntimeClass {
	if c == nil {
		return nil
	}
	for i := range c.Runtime {
		if c.Runtime[i].Name == name {
			return &c.Runtime[i]
		}
	}
	return nil
}

// PriorityClass returns the class of a pod that names this one, or with "" names none. It is nil if
// there is no such class, or c is nil.
func (c *Classes) PriorityClass(name string) *PriorityClass {
	if c == nil {
		return nil
	}
	for i, class := range c.Priority {
		if class.Name == name || name == "" && class.GlobalDefault {
			return &c.Priority[i]
		}
	}
	return nil
}

package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Explanation is what the hub knows about a job now, and does not write onto it. It answers a
// StatusRequest and is never stored. Of other jobs it tells only how many are ahead.
type Explanation struct {
	// ClusterQueue is empty if the job is not queued, or its LocalQueue leads to none.
	ClusterQueue string `json:"clusterQueue,omitempty"`
	// Priority is the job's priority in that queue.
	Priority int32 `json:"priority,omitempty"`
	// Position counts from 1, the next in line. It is 0 for a job that is not in line.
	Position int32 `json:"position,omitempty"`
	// ExpectedStart is set for a job that waits for quota or room.
	ExpectedStart *ExpectedStart `json:"expectedStart,omitempty"`
	// Reason and Message say why the job is not running.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Quota is what a waiting job would be charged, in each flavor that could serve it.
	Quota []QuotaNeed `json:"quota,omitempty"`
	// Targets says how each cluster stands to a waiting job.
	Targets []TargetVerdict `json:"targets,omitempty"`
	// Warnings are the latest of a placed job and its pods.
	Warnings []string `json:"warnings,omitempty"`
}

// ExpectedStart says when a waiting job is expected to be admitted.
type ExpectedStart struct {
	// Time and Certainty are absent if nobody can tell.
	Time      *metav1.Time `json:"time,omitempty"`
	Certainty Certainty    `json:"certainty,omitempty"`
	// Message says what the time rests on, or why there is none.
	Message string `json:"message"`
	// Reservation is set if quota and nodes are kept for the job.
	Reservation *ReservedNodes `json:"reservation,omitempty"`
}

// ReservedNodes says where a job's reservation is.
type ReservedNodes struct {
	Target string `json:"target"`
	Nodes  int32  `json:"nodes"`
}

// Certainty says how far an expected start can be relied on.
type Certainty string

const (
	// CertaintyBound is a time that no job which ranks lower can put off.
	CertaintyBound Certainty = "Bound"
	// CertaintyGuess is a time that may turn out too early or too late.
	CertaintyGuess Certainty = "Guess"
)

// QuotaNeed is what one pod set needs of one resource, if it takes one flavor.
type QuotaNeed struct {
	PodSet   string              `json:"podSet"`
	Flavor   string              `json:"flavor"`
	Resource corev1.ResourceName `json:"resource"`
	// Requested is the sum over the set's pods.
	Requested resource.Quantity `json:"requested"`
	// Lacking is the part of that which the queue neither has nor can borrow now.
	Lacking resource.Quantity `json:"lacking"`
}

// TargetVerdict says whether a cluster could take a job now.
type TargetVerdict struct {
	Name    string `json:"name"`
	HasRoom bool   `json:"hasRoom"`
	// Reason is worded to follow the name: "is cordoned".
	Reason string `json:"reason"`
}

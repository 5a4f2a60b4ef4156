package queue

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// digest stands for a value. Tenants choose the values, so it must resist collisions.
type digest [sha256.Size]byte

// hasher computes digests. Every string and list is preceded by its length, so that different values
// never have the same encoding.
type hasher struct {
	buffer []byte
	keys   []string
}

// shape covers all that decides where a job's pods can run.
func (h *hasher) shape(job *Job) digest {
	h.pods(job)
	for _, set := range job.PodSets {
		h.resources(set.charged())
	}
	h.number(int64(len(job.Candidates)))
	for _, candidate := range job.Candidates {
		h.text(candidate.Target, candidate.Objection)
	}
	return h.sum()
}

func (h *hasher) labels(labels map[string]string) digest {
	hashMap(h, labels, h.label)
	return h.sum()
}

// room covers all that decides which room an admitted job holds.
func (h *hasher) room(job *Job, admission *v1alpha1.Admission) digest {
	h.pods(job)
	if admission != nil {
		for _, set := range admission.PodSets {
			h.text(set.Name)
			hashMap(h, set.NodeSelector, h.label)
			h.tolerations(set.Tolerations)
		}
	}
	return h.sum()
}

func (h *hasher) pods(job *Job) {
	h.text(job.Spread.OnePodPer, job.Spread.ColocateOn)
	h.number(int64(len(job.PodSets)))
	for _, set := range job.PodSets {
		h.text(set.Name, set.Spread.OnePodPer, set.Spread.ColocateOn, set.RuntimeClass, set.PriorityClass)
		h.text(strconv.FormatBool(set.Exclusion.Applies), set.Exclusion.TopologyKey)
		h.number(int64(set.Exclusion.PodsPerDomain))
		h.number(int64(set.Count))
		h.resources(set.Requests)
		hashMap(h, set.NodeSelector, h.label)
		h.tolerations(set.Tolerations)
		h.affinity(set.NodeAffinity)
		h.text(set.Topology.Level, set.Topology.Group, strconv.FormatBool(set.Topology.IsRequired), strconv.FormatBool(set.Topology.IsUnconstrained))
		h.steering(set.Steering)
	}
}

func (h *hasher) steering(steering *v1alpha1.Steering) {
	if steering == nil {
		h.number(-1)
		return
	}
	hashMap(h, steering.Domain, h.label)
	prefer := ptr.Deref(steering.Prefer, corev1.NodeSelectorRequirement{})
	h.text(prefer.Key)
	for _, list := range [][]string{prefer.Values, steering.Avoid} {
		h.number(int64(len(list)))
		h.text(list...)
	}
}

func (h *hasher) resources(list corev1.ResourceList) {
	hashMap(h, list, func(name corev1.ResourceName, _ corev1.ResourceList) { h.number(amount.Of(name, list[name])) })
}

func (h *hasher) tolerations(tolerations []corev1.Toleration) {
	h.number(int64(len(tolerations)))
	for _, t := range tolerations {
		h.text(t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
}

func (h *hasher) affinity(selector *corev1.NodeSelector) {
	if selector == nil {
		h.number(-1)
		return
	}
	encoded, _ := selector.Marshal() // Encoding into a buffer of its own cannot fail.
	h.text(string(encoded))
}

func hashMap[M ~map[K]V, K ~string, V any](h *hasher, m M, value func(K, M)) {
	h.keys = h.keys[:0]
	for key := range m {
		h.keys = append(h.keys, string(key))
	}
	slices.Sort(h.keys)
	h.number(int64(len(m)))
	for _, key := range h.keys {
		h.text(key)
		value(K(key), m)
	}
}

func (h *hasher) label(key string, labels map[string]string) {
	h.text(labels[key])
}

func (h *hasher) text(texts ...string) {
	for _, text := range texts {
		h.number(int64(len(text)))
		h.buffer = append(h.buffer, text...)
	}
}

func (h *hasher) number(n int64) {
	h.buffer = binary.AppendVarint(h.buffer, n)
}

func (h *hasher) sum() digest {
	sum := sha256.Sum256(h.buffer)
	h.buffer = h.buffer[:0]
	return sum
}

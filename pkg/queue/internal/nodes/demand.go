package nodes

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Demand is all the pods of one job.
type Demand struct {
	Sets []Set
	// Spread applies across the sets.
	Spread Spread
}

// Set is a number of identical pods.
type Set struct {
	Name      string
	Count     int32
	Requests  []Request
	Filter    *Filter
	Spread    Spread
	Exclusion Exclusion
	// PriorityClass is empty for the cluster's default.
	PriorityClass string
	Topology      Topology
	// Steering may be nil.
	Steering *v1alpha1.Steering
}

// Spread holds the keys of node labels, or empty strings.
type Spread struct {
	OnePodPer  string
	ColocateOn string
}

// Request is what one pod needs of one resource.
type Request struct {
	Resource corev1.ResourceName
	Amount   int64
}

// Requests returns what a pod takes from its node, including its place under the limit on pods.
func Requests(list corev1.ResourceList) []Request {
	requests := make([]Request, 0, len(list)+1)
	for name, quantity := range list {
		if n := amount.Of(name, quantity); n > 0 && name != corev1.ResourcePods {
			requests = append(requests, Request{name, min(n, maxPerNode+1)})
		}
	}
	slices.SortFunc(requests, func(a, b Request) int { return cmp.Compare(a.Resource, b.Resource) })
	return append(requests, Request{corev1.ResourcePods, 1})
}

// Filter says which nodes a pod may run on.
type Filter struct {
	// Selectors must all match.
	Selectors   []map[string]string
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// RuntimeClass can add to the selectors and the tolerations, on each cluster in its own way.
	RuntimeClass string

	cachedKey string
}

// key is the same for equal filters, so that they share what a Pool has worked out.
func (f *Filter) key() string {
	if f.cachedKey == "" {
		encoded, _ := json.Marshal(f) // Strings, and maps and lists of them, always encode.
		f.cachedKey = string(encoded)
	}
	return f.cachedKey
}

// labelKeys returns the node labels that the filter reads. A node's name counts as its host name.
func (f *Filter) labelKeys() []string {
	var keys []string
	for _, selector := range f.Selectors {
		keys = slices.AppendSeq(keys, maps.Keys(selector))
	}
	if f.Affinity != nil {
		for _, term := range f.Affinity.NodeSelectorTerms {
			for _, expression := range term.MatchExpressions {
				keys = append(keys, expression.Key)
			}
			if len(term.MatchFields) > 0 {
				keys = append(keys, corev1.LabelHostname)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// labelMatcher returns a test of a node's labels. An affinity term that is malformed matches nothing.
func (f *Filter) labelMatcher() func(labels map[string]string) bool {
	var affinity *nodeaffinity.LazyErrorNodeSelector
	if f.Affinity != nil {
		affinity = nodeaffinity.NewLazyErrorNodeSelector(f.Affinity)
	}
	node := &corev1.Node{}
	return func(labels map[string]string) bool {
		for _, selector := range f.Selectors {
			for key, want := range selector {
				if got, ok := labels[key]; !ok || got != want {
					return false
				}
			}
		}
		if affinity == nil {
			return true
		}
		// The library skips matchFields for a node with no name.
		node.Name, node.Labels = cmp.Or(labels[corev1.LabelHostname], "?"), labels
		matches, _ := affinity.Match(node)
		return matches
	}
}

// MatchesLabels reports whether the selectors and the affinity accept a node with these labels.
func (f *Filter) MatchesLabels(labels map[string]string) bool {
	return f.labelMatcher()(labels)
}

// Untolerated returns a taint that keeps the pod away, if there is one.
func (f *Filter) Untolerated(taints []corev1.Taint) (corev1.Taint, bool) {
	repels := func(t *corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectNoSchedule || t.Effect == corev1.TaintEffectNoExecute
	}
	return corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, f.Tolerations, repels, true)
}

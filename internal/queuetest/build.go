// Package queuetest builds queue configurations and jobs for tests, from short descriptions.
package queuetest

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Labels parses "a=1 b=2".
func Labels(pairs string) map[string]string {
	var labels map[string]string
	for pair := range strings.FieldsSeq(pairs) {
		if labels == nil {
			labels = map[string]string{}
		}
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return labels
}

// Resources parses "cpu=2 gpu=1". Here and below, gpu is short for nvidia.com/gpu.
func Resources(pairs string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range Labels(pairs) {
		list[resourceName(name)] = resource.MustParse(value)
	}
	return list
}

func resourceName(name string) corev1.ResourceName {
	if name == "gpu" {
		return "nvidia.com/gpu"
	}
	return corev1.ResourceName(name)
}

// Option sets part of a ClusterQueue's spec.
type Option func(*kueue.ClusterQueueSpec)

// Queue returns a ClusterQueue that admits every namespace, with no default filled in.
func Queue(name string, options ...Option) kueue.ClusterQueue {
	q := kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	q.Spec.NamespaceSelector = &metav1.LabelSelector{}
	for _, option := range options {
		option(&q.Spec)
	}
	return q
}

// Cohort returns a Cohort. It takes the options In, Quota and Weight.
func Cohort(name string, options ...Option) kueue.Cohort {
	spec := Queue(name, options...).Spec
	return kueue.Cohort{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.CohortSpec{ParentName: spec.CohortName, ResourceGroups: spec.ResourceGroups, FairSharing: spec.FairSharing},
	}
}

// Flavor returns a ResourceFlavor with the given node labels.
func Flavor(name, labels string) kueue.ResourceFlavor {
	return kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ResourceFlavorSpec{NodeLabels: Labels(labels)}}
}

// FlavorIn is Flavor for one with a topology.
func FlavorIn(topology, name, labels string) kueue.ResourceFlavor {
	flavor := Flavor(name, labels)
	flavor.Spec.TopologyName = new(kueue.TopologyReference(topology))
	return flavor
}

// Topology returns one with the given node labels, the widest first.
func Topology(name string, levels ...string) kueue.Topology {
	topology := kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, level := range levels {
		topology.Spec.Levels = append(topology.Spec.Levels, kueue.TopologyLevel{NodeLabel: level})
	}
	return topology
}

// Annotated returns a queue with one more annotation.
func Annotated(q kueue.ClusterQueue, key, value string) kueue.ClusterQueue {
	q = *q.DeepCopy()
	metav1.SetMetaDataAnnotation(&q.ObjectMeta, key, value)
	return q
}

// Reserving returns a queue whose first job gets a reservation at once.
func Reserving(q kueue.ClusterQueue) kueue.ClusterQueue {
	return Annotated(q, v1alpha1.ReserveAfterAnnotation, "0s")
}

// In sets the cohort.
func In(cohort string) Option {
	return func(s *kueue.ClusterQueueSpec) { s.CohortName = kueue.CohortReference(cohort) }
}

// Quota adds a flavor to the group that covers the same resources, or to a new group. Its quotas are
// written "cpu=8,borrow=2,lend=4 memory=1Gi".
func Quota(flavor, quotas string) Option {
	return func(s *kueue.ClusterQueueSpec) {
		entry := kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor)}
		var covered []corev1.ResourceName
		for text := range strings.FieldsSeq(quotas) {
			nominal, limits, _ := strings.Cut(text, ",")
			name, value, _ := strings.Cut(nominal, "=")
			quota := kueue.ResourceQuota{Name: resourceName(name), NominalQuota: resource.MustParse(value)}
			for kind, limit := range Resources(strings.ReplaceAll(limits, ",", " ")) {
				if kind == "borrow" {
					quota.BorrowingLimit = &limit
				} else {
					quota.LendingLimit = &limit
				}
			}
			entry.Resources, covered = append(entry.Resources, quota), append(covered, quota.Name)
		}
		i := slices.IndexFunc(s.ResourceGroups, func(g kueue.ResourceGroup) bool { return slices.Equal(g.CoveredResources, covered) })
		if i < 0 {
			i, s.ResourceGroups = len(s.ResourceGroups), append(s.ResourceGroups, kueue.ResourceGroup{CoveredResources: covered})
		}
		s.ResourceGroups[i].Flavors = append(s.ResourceGroups[i].Flavors, entry)
	}
}

// Strict makes the queue StrictFIFO.
func Strict(s *kueue.ClusterQueueSpec) { s.QueueingStrategy = kueue.StrictFIFO }

// Held stops the queue.
func Held(s *kueue.ClusterQueueSpec) { s.StopPolicy = new(kueue.Hold) }

// Namespaces sets the namespaceSelector to the given labels. With none, it removes the selector.
func Namespaces(labels string) Option {
	return func(s *kueue.ClusterQueueSpec) {
		if s.NamespaceSelector = nil; labels != "" {
			s.NamespaceSelector = &metav1.LabelSelector{MatchLabels: Labels(labels)}
		}
	}
}

// Weight sets the weight for fair sharing.
func Weight(weight string) Option {
	return func(s *kueue.ClusterQueueSpec) {
		s.FairSharing = &kueue.FairSharing{Weight: new(resource.MustParse(weight))}
	}
}

func preemption(s *kueue.ClusterQueueSpec) *kueue.ClusterQueuePreemption {
	if s.Preemption == nil {
		s.Preemption = &kueue.ClusterQueuePreemption{}
	}
	return s.Preemption
}

// Within sets withinClusterQueue.
func Within(policy kueue.PreemptionPolicy) Option {
	return func(s *kueue.ClusterQueueSpec) { preemption(s).WithinClusterQueue = policy }
}

// Reclaim sets reclaimWithinCohort.
func Reclaim(policy kueue.PreemptionPolicy) Option {
	return func(s *kueue.ClusterQueueSpec) { preemption(s).ReclaimWithinCohort = policy }
}

// PreemptToBorrow sets borrowWithinCohort, with a threshold that may be nil.
func PreemptToBorrow(threshold *int32) Option {
	return func(s *kueue.ClusterQueueSpec) {
		preemption(s).BorrowWithinCohort = &kueue.BorrowWithinCohort{Policy: kueue.BorrowWithinCohortPolicyLowerPriority, MaxPriorityThreshold: threshold}
	}
}

// Fungibility sets flavorFungibility. The preference may be empty.
func Fungibility(whenCanBorrow, whenCanPreempt kueue.FlavorFungibilityPolicy, preference kueue.FlavorFungibilityPreference) Option {
	return func(s *kueue.ClusterQueueSpec) {
		s.FlavorFungibility = &kueue.FlavorFungibility{WhenCanBorrow: whenCanBorrow, WhenCanPreempt: whenCanPreempt}
		if preference != "" {
			s.FlavorFungibility.Preference = &preference
		}
	}
}

// Config sorts ClusterQueues, Cohorts, ResourceFlavors and Topologies into a configuration. It adds a flavor with no
// labels for each that the queues use and that is not given, except for one named "missing".
func Config(objects ...any) queue.Config {
	var config queue.Config
	for _, object := range objects {
		switch object := object.(type) {
		case kueue.ClusterQueue:
			config.ClusterQueues = append(config.ClusterQueues, object)
		case kueue.Cohort:
			config.Cohorts = append(config.Cohorts, object)
		case kueue.ResourceFlavor:
			config.Flavors = append(config.Flavors, object)
		case kueue.Topology:
			config.Topologies = append(config.Topologies, object)
		default:
			panic(fmt.Sprintf("a %T is no part of a configuration", object))
		}
	}
	for _, q := range config.ClusterQueues {
		for _, group := range q.Spec.ResourceGroups {
			for _, f := range group.Flavors {
				name := string(f.Name)
				if name != "missing" && !slices.ContainsFunc(config.Flavors, func(given kueue.ResourceFlavor) bool { return given.Name == name }) {
					config.Flavors = append(config.Flavors, Flavor(name, ""))
				}
			}
		}
	}
	return config
}

// Pods returns a pod set. Job names it.
func Pods(count int32, requests string) queue.PodSet {
	return queue.PodSet{Count: count, Requests: Resources(requests)}
}

// Job returns a job with no candidates. Its pod sets are named set0, set1 and so on.
func Job(id, clusterQueue string, priority int32, podSets ...queue.PodSet) queue.Job {
	for i := range podSets {
		podSets[i].Name = fmt.Sprintf("set%d", i)
	}
	return queue.Job{ID: id, ClusterQueue: clusterQueue, Priority: priority, PodSets: podSets}
}

// Nodes returns a group of empty nodes.
func Nodes(count int32, allocatable, labels string) v1alpha1.NodeGroup {
	hostnames := make([]string, count)
	for i := range hostnames {
		hostnames[i] = fmt.Sprintf("node-%s-%d", strings.NewReplacer("=", "-", " ", "-").Replace(labels), i)
	}
	return v1alpha1.NodeGroup{
		Labels:        Labels(labels),
		PerNodeLabels: map[string]string{corev1.LabelHostname: strings.Join(hostnames, ",")},
		Allocatable:   Resources(allocatable),
		Nodes:         []v1alpha1.FreeNodes{{Count: count, Free: Resources(allocatable)}},
	}
}

// Target returns a target that takes jobs.
func Target(name string, groups ...v1alpha1.NodeGroup) queue.Target {
	return queue.Target{Name: name, Capacity: &v1alpha1.Capacity{NodeGroups: groups}}
}

// Flavors lists an admission's flavors: those of one pod set joined by "+", and the pod sets by ",".
func Flavors(admission *v1alpha1.Admission) string {
	var sets []string
	for _, set := range admission.PodSets {
		var names []string
		for _, name := range set.Flavors {
			names = append(names, name)
		}
		slices.Sort(names)
		sets = append(sets, strings.Join(slices.Compact(names), "+"))
	}
	return strings.Join(sets, ",")
}

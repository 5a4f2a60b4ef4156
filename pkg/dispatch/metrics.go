package dispatch

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
)

var (
	byQueue          = []string{"cluster_queue"}
	byQuota          = []string{"cluster_queue", "flavor", "resource"}
	byTargetResource = []string{"target", "resource"}

	pendingJobs     = prometheus.NewDesc("jobferry_pending_jobs", "Jobs that wait in a ClusterQueue.", byQueue, nil)
	admittedJobs    = prometheus.NewDesc("jobferry_admitted_jobs", "Jobs that hold quota in a ClusterQueue.", byQueue, nil)
	nominalQuota    = prometheus.NewDesc("jobferry_quota_nominal", "A ClusterQueue's nominal quota, in cores, bytes or devices.", byQuota, nil)
	usedQuota       = prometheus.NewDesc("jobferry_quota_used", "The quota that a ClusterQueue's jobs hold, borrowed or not.", byQuota, nil)
	borrowedQuota   = prometheus.NewDesc("jobferry_quota_borrowed", "The part of that which is beyond the nominal quota.", byQuota, nil)
	pendingRequests = prometheus.NewDesc("jobferry_pending_requests", "What the jobs that wait in a ClusterQueue request, of each resource that it has quota for.",
		[]string{"cluster_queue", "resource"}, nil)
	targetReady    = prometheus.NewDesc("jobferry_target_ready", "1 while a SyncTarget's heartbeat arrives, and 0 otherwise.", []string{"target"}, nil)
	targetCapacity = prometheus.NewDesc("jobferry_target_capacity", "What a cluster's ready, schedulable nodes offer when empty.", byTargetResource, nil)
	targetFree     = prometheus.NewDesc("jobferry_target_free", "What those nodes have left, whoever's pods use the rest.", byTargetResource, nil)
)

// gauges reads the leader's state when it is scraped, so no series outlives its queue or target.
type gauges struct{ hub *hub }

// Describe implements prometheus.Collector.
func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{
		pendingJobs, admittedJobs, nominalQuota, usedQuota, borrowedQuota, pendingRequests, targetReady, targetCapacity, targetFree,
	} {
		descriptions <- description
	}
}

type samples chan<- prometheus.Metric

func (s samples) add(description *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
}

func (s samples) addQuantity(description *prometheus.Desc, quantity resource.Quantity, labels ...string) {
	s.add(description, quantity.AsApproximateFloat64(), labels...)
}

// Collect implements prometheus.Collector.
func (g gauges) Collect(metrics chan<- prometheus.Metric) {
	out, demand := samples(metrics), g.demand()
	for name, state := range g.hub.scheduler.Queues() {
		out.add(pendingJobs, float64(state.Pending), name)
		out.add(admittedJobs, float64(state.Admitted), name)
		out.addQuotas(name, state, demand[name])
	}
	for _, t := range g.hub.fleet.All(nil) {
		var ready float64
		if t.Ready {
			ready = 1
		}
		out.add(targetReady, ready, t.Name)
		totals := capacity.Sum(g.hub.fleet.Capacity(t.Name))
		for name, allocatable := range totals.Allocatable {
			out.addQuantity(targetCapacity, allocatable, t.Name, string(name))
			out.addQuantity(targetFree, totals.Free[name], t.Name, string(name))
		}
	}
}

// demand returns, by ClusterQueue, what the jobs request that wait for the engine.
func (g gauges) demand() map[string]corev1.ResourceList {
	demand := map[string]corev1.ResourceList{}
	for _, s := range g.hub.standings.Unfinished() {
		if s.Queueing != nil && s.AsksEngine() {
			demand[s.Queueing.ClusterQueue] = quota.Add(demand[s.Queueing.ClusterQueue], s.Requests)
		}
	}
	return demand
}

// addQuotas names only the resources that the provider has named, so that tenants do not decide how many series there are.
// An invalid queue may name one twice, which would fail the whole scrape.
func (s samples) addQuotas(queue string, state scheduler.QueueState, demand corev1.ResourceList) {
	type flavorResource struct{ flavor, resource string }
	nominal, covered := map[flavorResource]resource.Quantity{}, map[corev1.ResourceName]bool{}
	for _, group := range state.Object.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				nominal[flavorResource{string(flavor.Name), string(quota.Name)}] = quota.NominalQuota
				covered[quota.Name] = true
			}
		}
	}
	for key, quantity := range nominal {
		s.addQuantity(nominalQuota, quantity, queue, key.flavor, key.resource)
	}
	for name := range covered {
		s.addQuantity(pendingRequests, demand[name], queue, string(name))
	}
	used := map[flavorResource]kueue.ResourceUsage{}
	for _, flavor := range state.Usage {
		for _, usage := range flavor.Resources {
			used[flavorResource{string(flavor.Name), string(usage.Name)}] = usage
		}
	}
	for key, usage := range used {
		s.addQuantity(usedQuota, usage.Total, queue, key.flavor, key.resource)
		s.addQuantity(borrowedQuota, usage.Borrowed, queue, key.flavor, key.resource)
	}
}

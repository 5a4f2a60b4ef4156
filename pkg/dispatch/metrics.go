package dispatch

import "github.com/prometheus/client_golang/prometheus"

var (
	pendingJobs  = prometheus.NewDesc("jobferry_pending_jobs", "Jobs that wait in a ClusterQueue.", []string{"cluster_queue"}, nil)
	admittedJobs = prometheus.NewDesc("jobferry_admitted_jobs", "Jobs that hold quota in a ClusterQueue.", []string{"cluster_queue"}, nil)
	targetReady  = prometheus.NewDesc("jobferry_target_ready", "1 while a SyncTarget's heartbeat arrives, and 0 otherwise.", []string{"target"}, nil)
)

// gauges reads the leader's state when it is scraped, so no series outlives its queue or target.
type gauges struct{ hub *hub }

// Describe implements prometheus.Collector.
func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{pendingJobs, admittedJobs, targetReady} {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector.
func (g gauges) Collect(samples chan<- prometheus.Metric) {
	for name, state := range g.hub.scheduler.Queues() {
		samples <- prometheus.MustNewConstMetric(pendingJobs, prometheus.GaugeValue, float64(state.Pending), name)
		samples <- prometheus.MustNewConstMetric(admittedJobs, prometheus.GaugeValue, float64(state.Admitted), name)
	}
	for _, t := range g.hub.fleet.All(nil) {
		var ready float64
		if t.Ready {
			ready = 1
		}
		samples <- prometheus.MustNewConstMetric(targetReady, prometheus.GaugeValue, ready, t.Name)
	}
}

package dispatch

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue"
)

// No label names a workspace or a job: tenants would then decide how many series there are.
const (
	queueLabel  = "cluster_queue"
	targetLabel = "target"
)

var (
	admissionWait = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_admission_wait_seconds",
		Help:    "How long a job waited for a run, from its creation or its last stop. The queue is empty for an unqueued job.",
		Buckets: prometheus.ExponentialBuckets(1, 3, 12),
	}, []string{queueLabel})
	dispatchTime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_dispatch_seconds",
		Help:    "How long it took from a job's admission until its cluster reported the start.",
		Buckets: prometheus.ExponentialBuckets(0.025, 2, 13),
	}, []string{targetLabel})
	preemptions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "jobferry_preemptions_total",
		Help: "Runs that were stopped to make way for another job, by the queue of the one stopped.",
	}, []string{queueLabel, "reason"})

	pendingJobs  = prometheus.NewDesc("jobferry_pending_jobs", "Jobs that wait in a ClusterQueue.", []string{queueLabel}, nil)
	admittedJobs = prometheus.NewDesc("jobferry_admitted_jobs", "Jobs that hold quota in a ClusterQueue.", []string{queueLabel}, nil)
	targetReady  = prometheus.NewDesc("jobferry_target_ready", "1 while a SyncTarget's heartbeat arrives, and 0 otherwise.", []string{targetLabel}, nil)
)

// gauges reads the leader's state when it is scraped, so no series outlives its queue or target.
type gauges struct{ *dispatcher }

// Describe implements prometheus.Collector.
func (gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{pendingJobs, admittedJobs, targetReady} {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector.
func (g gauges) Collect(samples chan<- prometheus.Metric) {
	for name := range g.settings.Load().clusterQueues {
		var state queue.QueueStatus
		g.scheduler.inspect(func(engine *queue.Engine) { state, _ = engine.QueueStatus(name) })
		samples <- prometheus.MustNewConstMetric(pendingJobs, prometheus.GaugeValue, float64(state.Pending), name)
		samples <- prometheus.MustNewConstMetric(admittedJobs, prometheus.GaugeValue, float64(state.Admitted), name)
	}
	for _, t := range g.fleet.all() {
		var ready float64
		if t.ready {
			ready = 1
		}
		samples <- prometheus.MustNewConstMetric(targetReady, prometheus.GaugeValue, ready, t.Name)
	}
}

func queueOf(a *workload.Assignment) string {
	if a.Spec.Admission == nil {
		return ""
	}
	return a.Spec.Admission.ClusterQueue
}

// observeAdmission follows the write of a new run.
func (p *pass) observeAdmission() {
	since := p.job.GetCreationTimestamp()
	if stop := p.current.Spec.Stop; stop != nil {
		since = stop.Time
	}
	admissionWait.WithLabelValues(queueOf(p.current)).Observe(max(0, p.now.Sub(since.Time).Seconds()))
}

// observeStart follows the first report that the current run has started.
func (p *pass) observeStart() {
	dispatchTime.WithLabelValues(p.current.Spec.Target).Observe(p.now.Sub(p.record.admittedAt).Seconds())
}

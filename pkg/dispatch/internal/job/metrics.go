package job

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// No label names a workspace or a job: tenants would then decide how many series there are.
var (
	admissionWait = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_admission_wait_seconds",
		Help:    "How long a job waited for a run, from its creation or its last stop. The queue is empty for an unqueued job.",
		Buckets: prometheus.ExponentialBuckets(1, 3, 12),
	}, []string{"cluster_queue"})
	dispatchTime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_dispatch_seconds",
		Help:    "How long it took from a job's admission until its cluster reported the start.",
		Buckets: prometheus.ExponentialBuckets(0.025, 2, 13),
	}, []string{"target"})
	preemptions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "jobferry_preemptions_total",
		Help: "Runs that were stopped to make way for another job, by the queue of the one stopped.",
	}, []string{"cluster_queue", "reason"})
)

func queueOf(a *workload.Assignment) string {
	return ptr.Deref(a.Spec.Admission, workload.Admission{}).ClusterQueue
}

// observeAdmission follows the write of a new run.
func observeAdmission(s *snapshot, a *workload.Assignment) {
	since := s.request.metadata.CreationTimestamp
	if stop := a.Spec.Stop; stop != nil {
		since = stop.Time
	}
	admissionWait.WithLabelValues(queueOf(a)).Observe(max(0, s.now.Sub(since.Time).Seconds()))
}

package kinds

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kueue's labels on a job. Kueue declares them outside its API packages.
const (
	// QueueNameLabel names the job's LocalQueue. Older manifests have it as an annotation.
	QueueNameLabel = "kueue.x-k8s.io/queue-name"
	// PriorityClassLabel names the job's WorkloadPriorityClass.
	PriorityClassLabel = "kueue.x-k8s.io/priority-class"
	// MaxExecTimeLabel limits the seconds for which the job may be admitted.
	MaxExecTimeLabel = "kueue.x-k8s.io/max-exec-time-seconds"
)

// QueueName returns the LocalQueue that the job names, if any.
func QueueName(job metav1.Object) string {
	return cmp.Or(job.GetLabels()[QueueNameLabel], job.GetAnnotations()[QueueNameLabel])
}

package dispatch

import (
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 10 * time.Minute
)

// isSetback reports whether running the job again at once would probably end the same way.
func isSetback(stop *workload.Stop) bool {
	return stop != nil && (stop.Reason == reasonRefused || stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout)
}

// backoff doubles with each setback.
func backoff(setbacks int32) time.Duration {
	return min(firstBackoff<<min(max(setbacks-1, 0), 10), maxBackoff)
}

// retryAt returns when the backoff after an Assignment's last stop ends.
func retryAt(a *workload.Assignment) time.Time {
	return a.Spec.Stop.Time.Add(backoff(a.Spec.History.Setbacks))
}

package dispatch

import (
	"context"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/tree"
)

// expire enforces ttlSecondsAfterFinished, which nothing in kcp does. It goes by the status that
// the tenant sees, so a job is never deleted before it has shown its result.
func (m *mirror) expire(ctx context.Context) error {
	seconds, set := tree.Object(m.job.Object, "spec")["ttlSecondsAfterFinished"].(int64)
	progress, _ := m.key.kind.Progress(m.job)
	if !set || progress.Outcome == "" || !m.finished() {
		return nil
	}
	ttl := time.Duration(min(seconds, math.MaxInt32)) * time.Second
	if left := time.Until(endedAt(m.job).Add(ttl)); left > 0 {
		m.mirrors.AddAfter(m.key, left)
		return nil
	}
	// The resourceVersion spares a job whose TTL was just raised.
	return m.tenants.Delete(ctx, m.key.kind.Resource(), m.key.Key, metav1.Preconditions{UID: &m.uid, ResourceVersion: new(m.job.GetResourceVersion())})
}

// endedAt returns the time of a finished job's last transition.
func endedAt(job *unstructured.Unstructured) time.Time {
	latest := job.GetCreationTimestamp().Time
	for _, condition := range tree.Objects(tree.Object(job.Object, "status"), "conditions") {
		shown, _ := condition["lastTransitionTime"].(string)
		if at, err := time.Parse(time.RFC3339, shown); err == nil && at.After(latest) {
			latest = at
		}
	}
	return latest
}

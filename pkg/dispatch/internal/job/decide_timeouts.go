package job

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
)

// reportGrace is the time that a syncer gets, after a silence or a change of leader, to say that the pods are ready.
const reportGrace = time.Minute

// watch is what this leader has seen of a run's pods, on its own clock.
type watch struct {
	// since is when the cluster began to answer.
	since time.Time
	// unreadySince is when the cluster first gave this report of pods that were ready and no longer are.
	unreadySince time.Time
	report       *metav1.Time
}

func (w watch) after(a *attempt, now time.Time) watch {
	// A silent cluster may well have its pods ready.
	if !a.target.Ready {
		return watch{}
	}
	if w.since.IsZero() {
		w.since = now
	}
	if report := a.Status.PodsUnreadySince; !report.Equal(w.report) {
		w.report = report
		w.unreadySince = now
	}
	return w
}

func podsLate(r run) *workload.Stop {
	if !r.snapshot.hasCome(r.podsDeadline()) {
		return nil
	}
	ready, recovery := r.timeouts()
	stop := stopf(kueue.WorkloadEvictedByPodsReadyTimeout, "The job's pods were not all ready on %s within %s.", r.Spec.Target, ready)
	stop.Cause = kueue.WorkloadWaitForStart
	if r.wasReady() {
		stop.Message = fmt.Sprintf("The job's pods were not all ready again on %s within %s.", r.Spec.Target, recovery)
		stop.Cause = kueue.WorkloadWaitForRecovery
	}
	if pending := r.Status.PendingPod; pending != nil {
		stop.Message += " " + pending.Message
	}
	return stop
}

func (r run) wasReady() bool { return r.Status.PodsReadyRun >= r.Spec.Run }

// podsDeadline is zero if the run has none.
func (r run) podsDeadline() time.Time {
	ready, recovery := r.timeouts()
	switch {
	case r.Spec.Admission == nil || r.watch.since.IsZero() || r.snapshot.queues.upgradedAt.IsZero():
		return time.Time{}
	case !r.wasReady() && ready > 0:
		return slices.MaxFunc([]time.Time{
			r.Spec.RunSince.Add(ready),
			r.snapshot.queues.upgradedAt.Add(ready),
			r.watch.since.Add(min(ready, reportGrace)),
		}, time.Time.Compare)
	case r.wasReady() && recovery > 0 && r.watch.report != nil:
		return r.watch.unreadySince.Add(recovery)
	default:
		return time.Time{}
	}
}

// timeouts are the ClusterQueue's, or else the hub's. Each is zero if it is off.
func (r run) timeouts() (ready, recovery time.Duration) {
	ready, recovery = r.snapshot.options.PodsReadyTimeout, r.snapshot.options.PodsRecoveryTimeout
	if r.clusterQueue == nil {
		return ready, recovery
	}
	if own, isSet := settings.Duration(r.clusterQueue.PodsReadyTimeout); isSet {
		ready, recovery = own, own
	}
	if own, isSet := settings.Duration(r.clusterQueue.PodsRecoveryTimeout); isSet {
		recovery = own
	}
	return ready, recovery
}

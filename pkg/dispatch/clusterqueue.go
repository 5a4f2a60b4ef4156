package dispatch

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/grants"
	"github.com/jobferry/jobferry/pkg/queue"
)

// queueStatusDelay gathers the changes of a busy queue into one write.
const queueStatusDelay = time.Second

// Conditions of queues, besides Kueue's Active.
const (
	// conditionSupported is present, and false, on a queue that sets a field which jobferry does not implement.
	conditionSupported = "Supported"
	// conditionOpen is false on a ClusterQueue that no job can use, however much quota it has.
	conditionOpen = "Open"
)

// reconcileClusterQueue writes a ClusterQueue's status.
func (d *dispatcher) reconcileClusterQueue(ctx context.Context, name string) error {
	var clusterQueue kueue.ClusterQueue
	if err := d.cache.Get(ctx, client.ObjectKey{Name: name}, &clusterQueue); err != nil {
		return client.IgnoreNotFound(err)
	}
	var state queue.QueueStatus
	var known bool
	d.scheduler.inspect(func(engine *queue.Engine) { state, known = engine.QueueStatus(name) })
	configured := d.settings.Load().clusterQueues[name]
	if !known || configured == nil {
		return nil
	}

	conditions := &conditionSet{shown: clusterQueue.Status.Conditions, generation: configured.Generation}
	conditions.set(kueue.ClusterQueueActive, state.Active, state.Reason, state.Message)
	reason, message := closedBecause(configured, state)
	conditions.set(conditionOpen, reason == conditionOpen, reason, message)
	conditions.setUnsupported(state.Unsupported)

	status := kueue.ClusterQueueStatus{
		Conditions:         conditions.wanted,
		FlavorsReservation: state.Usage,
		FlavorsUsage:       state.Usage,
		PendingWorkloads:   state.Pending,
		ReservingWorkloads: state.Admitted,
		AdmittedWorkloads:  state.Admitted,
	}
	if d.options.FairSharing {
		status.FairSharing = &kueue.FairSharingStatus{WeightedShare: state.WeightedShare}
	}
	if equality.Semantic.DeepEqual(status, clusterQueue.Status) {
		return nil
	}
	clusterQueue.Status = status
	return client.IgnoreNotFound(d.client.Status().Update(ctx, &clusterQueue))
}

func (s *conditionSet) setUnsupported(fields []string) {
	if len(fields) > 0 {
		s.set(conditionSupported, false, "UnsupportedFields", unsupportedMessage(fields))
	}
}

func closedBecause(clusterQueue *kueue.ClusterQueue, state queue.QueueStatus) (reason, message string) {
	if state.AdmitsNobody {
		return "NoNamespaceSelector", "Without spec.namespaceSelector the queue admits nobody. Set it to {} to admit every namespace."
	}
	if len(grants.List(clusterQueue)) == 0 {
		return reasonNotGranted, fmt.Sprintf("No workspace may use the queue yet. Run: kubectl kcp workload grant %s WORKSPACE", clusterQueue.Name)
	}
	if _, err := labels.Parse(clusterQueue.Annotations[workload.TargetSelectorAnnotation]); err != nil {
		invalid := invalidSelector("the queue", err)
		return invalid.Reason, invalid.Message
	}
	if patience, set := clusterQueue.Annotations[workload.FailoverAfterAnnotation]; set {
		if _, err := time.ParseDuration(patience); err != nil {
			return conditionOpen, fmt.Sprintf("Granted workspaces can use the queue, but its jobs do not fail over: %s must be a duration such as 10m.", workload.FailoverAfterAnnotation)
		}
	}
	return conditionOpen, "Granted workspaces can use the queue."
}

package dispatch

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// reconcileLocalQueue writes a LocalQueue's status, which counts its own jobs and no other tenant's.
func (d *dispatcher) reconcileLocalQueue(ctx context.Context, key kcp.Key) error {
	var localQueue kueue.LocalQueue
	if !d.tenants.GetInto(localQueueResource, key, &localQueue) {
		return nil
	}
	status := d.countJobs(key)

	conditions := &conditionSet{shown: localQueue.Status.Conditions, generation: localQueue.Generation}
	if obstacle := d.inactiveBecause(key, &localQueue); obstacle != nil {
		conditions.set(kueue.LocalQueueActive, false, obstacle.Reason, obstacle.Message)
	} else {
		conditions.set(kueue.LocalQueueActive, true, "Ready", "Can submit new workloads to localQueue")
	}
	conditions.setUnsupported(queue.CheckLocalQueue(&localQueue).Unsupported)
	status.Conditions = conditions.wanted

	if equality.Semantic.DeepEqual(status, localQueue.Status) {
		return nil
	}
	return client.IgnoreNotFound(d.replaceStatus(ctx, localQueueResource, key, localQueue.UID, status))
}

func (d *dispatcher) inactiveBecause(key kcp.Key, localQueue *kueue.LocalQueue) *queue.Wait {
	clusterQueue, obstacle := d.settings.Load().follow(key.Workspace, localQueue)
	if obstacle != nil {
		return obstacle
	}
	var state queue.QueueStatus
	d.scheduler.inspect(func(engine *queue.Engine) { state, _ = engine.QueueStatus(clusterQueue.Name) })
	if !state.Active {
		return waitf("ClusterQueueIsInactive", "ClusterQueue %s is not active: %s", clusterQueue.Name, state.Message)
	}
	return nil
}

func (d *dispatcher) countJobs(key kcp.Key) kueue.LocalQueueStatus {
	var status kueue.LocalQueueStatus
	usage := map[string]corev1.ResourceList{}
	for _, job := range d.records.readers(reference{localQueueResource, key}) {
		_, standing := d.records.find(job)
		if standing == nil || standing.queueing == nil || standing.queueing.localQueue != key.Name {
			continue
		}
		switch a := standing.assignment; {
		case a != nil && attempt.Holds(a) && a.Spec.Admission != nil:
			status.AdmittedWorkloads++
			for _, podSet := range heldAdmission(a).PodSets {
				for resource, quantity := range usageOf(podSet) {
					flavor := podSet.Flavors[resource]
					if usage[flavor] == nil {
						usage[flavor] = corev1.ResourceList{}
					}
					quantity.Add(usage[flavor][resource])
					usage[flavor][resource] = quantity
				}
			}
		case (a == nil || !attempt.Ended(a)) && !standing.queueing.inactive:
			status.PendingWorkloads++
		}
	}

	for _, flavor := range slices.Sorted(maps.Keys(usage)) {
		used := kueue.LocalQueueFlavorUsage{Name: kueue.ResourceFlavorReference(flavor)}
		for _, resource := range slices.Sorted(maps.Keys(usage[flavor])) {
			used.Resources = append(used.Resources, kueue.LocalQueueResourceUsage{Name: resource, Total: usage[flavor][resource]})
		}
		status.FlavorsUsage = append(status.FlavorsUsage, used)
	}
	status.ReservingWorkloads, status.FlavorsReservation = status.AdmittedWorkloads, status.FlavorsUsage
	return status
}

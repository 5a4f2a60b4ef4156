package dispatch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Subscriptions and records would be most of what a finished job costs, so the job controller and the mirror drop
// theirs once its standing IsAtRest. They do so after that standing is published. A change therefore finds either the
// subscription, or the finished standing by which these functions know the job.

// wakeResting takes a change of a tenant's object, which may be a job or its Workload.
func (h *hub) wakeResting(change kcp.Change) {
	if change.Resource == tenant.Workloads {
		for _, version := range []*metav1.ObjectMeta{change.Old, change.New} {
			if job, owned := h.tenants.OwnerOf(change.Key, version); owned && h.standings.HasFinished(job) {
				h.mirror.Queue.Add(job)
			}
		}
		return
	}
	job := tenant.JobKey{Resource: change.Resource.GroupResource(), Key: change.Key}
	if !h.standings.HasFinished(job) {
		return
	}
	h.mirror.Queue.Add(job)
	if tenant.Edited(change.Old, change.New) {
		h.jobs.Queue.Add(job)
	}
}

// wakeRestingOf takes the version of an Assignment that has just been replaced or deleted, which may be nil.
func (h *hub) wakeRestingOf(replaced *workload.Assignment) {
	if replaced != nil && protocol.StateOf(replaced) == protocol.Finished && h.kinds.IsJob(replaced) {
		h.jobs.Queue.Add(tenant.JobKey(tenant.SourceOf(replaced)))
	}
}

// wakeRestingOn takes two versions of a SyncTarget, either of which may be nil. Its jobs go when it does.
func (h *hub) wakeRestingOn(old, current *workload.SyncTarget) {
	if old == nil {
		return
	}
	if current != nil && current.UID == old.UID && current.DeletionTimestamp.Equal(old.DeletionTimestamp) {
		return
	}
	for _, source := range h.ledger.SourcesOn(protocol.TargetNamespace(old.Name, old.UID)) {
		if job := tenant.JobKey(source); h.standings.HasFinished(job) {
			h.jobs.Queue.Add(job)
		}
	}
}

package dispatch

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Inspector lets the rest of the hub read what the controllers know. Only the leader's knows any job.
type Inspector struct {
	hub *hub
}

// Positions returns the place in its queue, from 1, of each of a namespace's jobs that is in line.
func (i *Inspector) Positions(workspace, namespace string) map[types.UID]int32 {
	ids, uids := i.jobsIn(workspace, namespace)
	positions := map[types.UID]int32{}
	for n, place := range i.hub.scheduler.Positions(ids) {
		if place > 0 {
			positions[uids[n]] = place
		}
	}
	return positions
}

// Prospects returns the position and the expected start of each of a namespace's jobs that waits for quota or room.
func (i *Inspector) Prospects(workspace, namespace string) map[types.UID]workload.Explanation {
	ids, uids := i.jobsIn(workspace, namespace)
	positions := i.Positions(workspace, namespace)
	prospects := map[types.UID]workload.Explanation{}
	for n, start := range i.hub.scheduler.ExpectedStarts(ids) {
		if start != nil {
			prospects[uids[n]] = workload.Explanation{Position: positions[uids[n]], ExpectedStart: start}
		}
	}
	return prospects
}

// jobsIn returns each unfinished job's name in the engine, and its UID.
func (i *Inspector) jobsIn(workspace, namespace string) (ids []string, uids []types.UID) {
	if !i.hub.leads() {
		return nil, nil
	}
	for _, key := range i.hub.cachedJobs(kcp.Key{Workspace: workspace, Namespace: namespace}) {
		if i.hub.standings.HasFinished(key) {
			continue
		}
		if s := i.hub.standings.Of(key); s != nil {
			ids = append(ids, key.ID(s.UID))
			uids = append(uids, s.UID)
		}
	}
	return ids, uids
}

// Deleted returns the jobs that are gone from a namespace, and may still have pods.
func (i *Inspector) Deleted(workspace, namespace string) []relay.DeletedJob {
	var deleted []relay.DeletedJob
	for _, a := range i.hub.ledger.HoldingIn(kcp.Key{Workspace: workspace, Name: namespace}) {
		source := a.Spec.Source
		if !i.hub.kinds.IsJob(a) {
			continue
		}
		if job := i.cached(tenant.JobKey(tenant.SourceOf(a))); job != nil && job.UID == source.UID {
			continue
		}
		wait := standing.Deleted(a)
		deleted = append(deleted, relay.DeletedJob{
			Kind: source.Kind, Namespace: namespace, Name: source.Name, UID: source.UID, Assigned: a.CreationTimestamp,
			Queue: ptr.Deref(a.Spec.Admission, workload.Admission{}).LocalQueue, Target: a.Spec.Target, Reason: wait.Reason, Message: wait.Message,
		})
	}
	return deleted
}

// KnowsAssignments is false until this hub leads, and has read them.
func (i *Inspector) KnowsAssignments() bool { return i.hub.leads() }

// Clusters returns every target.
func (i *Inspector) Clusters() (clusters []relay.Cluster) {
	for _, t := range i.hub.fleet.All(nil) {
		clusters = append(clusters, relay.Cluster{Name: t.Name, Namespace: t.Namespace, IsReachable: t.Ready})
	}
	return clusters
}

// ClustersOf returns the targets that may have pods of a namespace's jobs, finished ones included.
func (i *Inspector) ClustersOf(workspace, namespace string) (clusters []relay.Cluster) {
	mayHavePods := func(a *workload.Assignment) bool {
		return i.hub.kinds.IsJob(a) && (protocol.Holds(a) || !protocol.Retired(a))
	}
	for _, a := range i.hub.ledger.AnyOnEachTarget(kcp.Key{Workspace: workspace, Name: namespace}, mayHavePods) {
		if t := i.hub.fleet.Of(nil, a); t != nil {
			clusters = append(clusters, relay.Cluster{Name: t.Name, Namespace: t.Namespace, Assignment: a.Name, IsReachable: t.Ready})
		}
	}
	return clusters
}

func (i *Inspector) cached(job tenant.JobKey) *metav1.ObjectMeta {
	return i.hub.tenants.Metadata(nil, tenant.Edits, i.hub.catalog.Get(nil, job.Resource).Kind.Resource(), job.Key)
}

// JobView is the job controller's last word on one job.
type JobView struct {
	hub      *hub
	key      tenant.JobKey
	standing *standing.Standing
}

// Job returns nil for a job that does not exist, or that the hub has not looked at yet. It then looks at that one soon,
// however many others a new leader has to catch up on.
func (i *Inspector) Job(kind kinds.Kind, name kcp.Key) *JobView {
	return i.JobOfKind(schema.GroupKind{Group: kind.Resource().Group, Kind: kind.Name()}, name)
}

// JobOfKind is Job for a kind that may be declared.
func (i *Inspector) JobOfKind(kind schema.GroupKind, name kcp.Key) *JobView {
	resource, holdsJobs := i.hub.catalog.ResourceOf(kind)
	if !holdsJobs || !i.hub.leads() {
		return nil
	}
	key := tenant.JobKey{Resource: resource, Key: name}
	s, job := i.hub.standings.Of(key), i.cached(key)
	if s == nil && job != nil {
		i.hub.jobs.Queue.Add(key)
	}
	if s == nil || job == nil || job.UID != s.UID {
		return nil
	}
	return &JobView{i.hub, key, s}
}

// Placement returns the Assignment whose cluster may have pods of the job, or nil, and whether that
// cluster answers. The caller must not change it.
func (v *JobView) Placement() (assignment *workload.Assignment, reachable bool) {
	a := v.standing.Assignment
	if a == nil || protocol.Retired(a) && !protocol.Holds(a) {
		return nil, false
	}
	t := v.hub.fleet.Of(nil, a)
	if t == nil {
		return nil, false
	}
	return a, t.Ready
}

// Explain says where the job stands.
func (v *JobView) Explain() workload.Explanation {
	s, id := v.standing, v.key.ID(v.standing.UID)
	explanation := v.hub.scheduler.Explain(id)
	if q := s.Queueing; q != nil && q.ClusterQueue != "" {
		explanation.ClusterQueue = q.ClusterQueue
		explanation.Priority = q.Priority
	}
	if wait := s.Wait(v.hub.scheduler.Why(nil, v.key, id)); wait != nil {
		explanation.Reason = wait.Reason
		explanation.Message = wait.Message
	}
	if a := s.Assignment; protocol.Running(a) {
		for _, event := range a.Status.Events {
			if event.Type == corev1.EventTypeWarning {
				explanation.Warnings = append(explanation.Warnings, event.Reason+": "+event.Message)
			}
		}
	}
	return explanation
}

// PauseSwitch says how the job's owner stops it.
func (v *JobView) PauseSwitch() relay.PauseSwitch {
	return relay.PauseSwitch{IsQueued: v.standing.Queueing != nil, Field: v.standing.Kind.SuspendField()}
}

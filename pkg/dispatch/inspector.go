package dispatch

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Inspector lets the rest of the hub read what the controllers know. Only the leader's knows any job.
type Inspector struct {
	dispatcher *dispatcher
}

// Positions returns the place in its queue, from 1, of each of a namespace's jobs that is in line.
func (i *Inspector) Positions(workspace, namespace string) map[types.UID]int32 {
	d := i.dispatcher
	var ids []string
	var uids []types.UID
	for _, kind := range kinds.All() {
		for _, name := range d.tenants.Keys(kind.Resource(), kcp.Key{Workspace: workspace, Namespace: namespace}) {
			key := jobKey{kind, name}
			if _, standing := d.records.find(key); standing != nil {
				ids, uids = append(ids, key.id(standing.uid)), append(uids, standing.uid)
			}
		}
	}
	var places []int32
	d.scheduler.inspect(func(engine *queue.Engine) { places = engine.Positions(ids) })

	positions := map[types.UID]int32{}
	for n, place := range places {
		if place > 0 {
			positions[uids[n]] = place
		}
	}
	return positions
}

// JobView is the job controller's last word on one job.
type JobView struct {
	// A mirror that writes nothing, so that the view agrees with what the job shows.
	mirror mirror
}

// Job returns nil for a job that does not exist, or that the hub has not looked at yet.
func (i *Inspector) Job(kind kinds.Kind, name kcp.Key) *JobView {
	d, key := i.dispatcher, jobKey{kind, name}
	_, standing := d.records.find(key)
	job, cached := d.tenants.Get(kind.Resource(), name)
	if standing == nil || !cached || job.GetUID() != standing.uid {
		return nil
	}
	return &JobView{mirror{dispatcher: d, standing: standing, key: key, job: job}}
}

// Placement returns the Assignment whose cluster may have pods of the job, or nil, and whether that
// cluster answers. The caller must not change it.
func (v *JobView) Placement() (assignment *workload.Assignment, reachable bool) {
	a := v.mirror.assignment
	if a == nil || attempt.Retired(a) && !attempt.Holds(a) {
		return nil, false
	}
	t := v.mirror.fleet.of(a)
	if t == nil {
		return nil, false
	}
	return a, t.ready
}

// Explain says where the job stands.
func (v *JobView) Explain() workload.Explanation {
	m := v.mirror
	var explanation workload.Explanation
	m.scheduler.inspect(func(engine *queue.Engine) { explanation = engine.Explain(m.key.id(m.uid)) })
	if q := m.queueing; q != nil && q.clusterQueue != nil {
		explanation.ClusterQueue, explanation.Priority = q.clusterQueue.Name, q.priority
	}
	if m.findWait() && m.wait != nil {
		explanation.Reason, explanation.Message = m.wait.Reason, m.wait.Message
	}
	if a := m.assignment; attempt.Running(a) {
		for _, event := range a.Status.Events {
			if event.Type == corev1.EventTypeWarning {
				explanation.Warnings = append(explanation.Warnings, event.Reason+": "+event.Message)
			}
		}
	}
	return explanation
}

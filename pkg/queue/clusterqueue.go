package queue

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// clusterQueue is the jobs that name one ClusterQueue, whether or not it exists. Unqueued jobs are
// in the one with the empty name, which has no quota and asks for none.
type clusterQueue struct {
	name string
	settings

	classes map[classKey]*class
	// lineup is the classes that have a job in line, by their first job.
	lineup ordered[*class]
	// firstAwake is an index of lineup before which every class sleeps.
	firstAwake int
	// fillers is the lineup with the shortest first, and firstFiller its firstAwake. Only a queue with reserve-after has one.
	fillers     ordered[filler]
	firstFiller int
	// bid is nil unless a job of the queue wants a booking. bidIsDue is true while the queue is in the list of those to ask.
	bid      *bid
	bidIsDue bool

	claims  []*claim
	pending int32
	// holdings is the admitted jobs, in the order in which they would be preempted.
	holdings ordered[*holding]
	// stopping counts those of them that are.
	stopping int
	// hasReclaimed is true from when it takes back its nominal quota until one of its jobs ends by itself.
	hasReclaimed bool

	// front is the jobs that were last told their place in the queue.
	front []*job
	// listed is true while the queue is in its tree's list of those with work to do.
	listed bool
}

// settings is the part of a queue that Configure replaces.
type settings struct {
	// spec is nil if there is no such ClusterQueue.
	spec *kueue.ClusterQueueSpec
	policy
	timing
	namespaces labels.Selector
	flavors    map[string]*flavor
	findings   Findings
	// inactive is zero if the queue admits jobs.
	inactive Wait

	tree    *tree
	account *account
}

func (e *Engine) queueNamed(name string) *clusterQueue {
	q := e.queues[name]
	if q == nil {
		q = &clusterQueue{name: name, classes: map[classKey]*class{}}
		q.unconfigure()
		e.queues[name] = q
	}
	return q
}

func (q *clusterQueue) unconfigure() {
	q.settings = settings{policy: policyOf(&kueue.ClusterQueueSpec{}), namespaces: labels.Everything(), account: &account{queue: q}}
	q.tree = &tree{root: q.account, queues: []*clusterQueue{q}}
	if !q.unqueued() {
		q.inactive = Wait{reasonNotFound, fmt.Sprintf("ClusterQueue %s does not exist; ask the provider for it, or use another queue.", q.name)}
	}
}

func (q *clusterQueue) unqueued() bool { return q.name == "" }
func (q *clusterQueue) active() bool   { return q.inactive.Reason == "" }

// QueueStatus returns the state of a ClusterQueue of the current configuration.
func (e *Engine) QueueStatus(name string) (QueueStatus, bool) {
	q := e.queues[name]
	if q == nil || q.spec == nil {
		return QueueStatus{}, false
	}
	status := QueueStatus{
		Active:       q.active(),
		Reason:       q.inactive.Reason,
		Message:      q.inactive.Message,
		Unsupported:  slices.Clone(q.findings.Unsupported),
		AdmitsNobody: q.spec.NamespaceSelector == nil,
		Pending:      q.pending,
		Admitted:     int32(len(q.holdings)),
	}
	if status.Active {
		status.Reason, status.Message = kueue.ClusterQueueActiveReasonReady, "Can admit new workloads"
	}

	// What is set aside for a preemptor is not in use yet.
	for _, c := range q.claims {
		q.account.refund(c.charges)
		defer q.account.spend(c.charges)
	}
	if e.options.FairSharing {
		status.WeightedShare = q.tree.shareOf(q.account).rounded()
	}
	eachQuota(q.spec.ResourceGroups, func(key flavorResource, _ kueue.ResourceQuota) {
		if n := len(status.Usage); n == 0 || string(status.Usage[n-1].Name) != key.flavor {
			status.Usage = append(status.Usage, kueue.FlavorUsage{Name: kueue.ResourceFlavorReference(key.flavor)})
		}
		c := q.account.cells[q.tree.slots[key]]
		var borrowed int64
		if q.account.parent != nil {
			borrowed = max(c.used-c.quota, 0)
		}
		flavor := &status.Usage[len(status.Usage)-1]
		flavor.Resources = append(flavor.Resources, kueue.ResourceUsage{
			Name:     key.resource,
			Total:    amount.Quantity(key.resource, c.used),
			Borrowed: amount.Quantity(key.resource, borrowed),
		})
	})
	return status, true
}

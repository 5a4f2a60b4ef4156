package dispatch

import (
	"cmp"
	"maps"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Quota returns what a namespace's jobs may use. Of a queue that is not granted, it says only that.
func (i *Inspector) Quota(workspace, namespace string) relay.Quota {
	offer := i.hub.settings.OfferTo(workspace)
	queues := i.grantedQueues(offer.ClusterQueues)
	for _, key := range i.hub.tenants.Keys(tenant.LocalQueues, kcp.Key{Workspace: workspace, Namespace: namespace}) {
		var local kueue.LocalQueue
		if !i.hub.tenants.GetInto(nil, tenant.Edits, tenant.LocalQueues, key, &local) {
			continue
		}
		route := i.hub.settings.Route(nil, workspace, &local)
		q := queues[route.Destination]
		q.LocalQueues = append(q.LocalQueues, local.Name)
		if obstacle := route.Obstacle(); obstacle != nil {
			q.Problem = cmp.Or(q.Problem, obstacle.Message)
		}
		queues[route.Destination] = q
	}

	// A script finds lists, and no nulls.
	quota := relay.Quota{Queues: []relay.QueueQuota{}, Flavors: []relay.Flavor{}, PriorityClasses: []relay.PriorityClass{}}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		q := queues[name]
		slices.Sort(q.LocalQueues)
		q.ClusterQueue, q.LocalQueues, q.Resources = name, append([]string{}, q.LocalQueues...), append([]relay.ResourceQuota{}, q.Resources...)
		quota.Queues = append(quota.Queues, q)
	}
	for _, flavor := range offer.Flavors {
		quota.Flavors = append(quota.Flavors, relay.Flavor{Name: flavor.Name, NodeLabels: flavor.Spec.NodeLabels})
	}
	for _, class := range offer.PriorityClasses {
		quota.PriorityClasses = append(quota.PriorityClasses, relay.PriorityClass{Name: class.Name, Value: class.Value, Description: class.Description})
	}
	slices.SortFunc(quota.Flavors, func(a, b relay.Flavor) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(quota.PriorityClasses, func(a, b relay.PriorityClass) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name))
	})
	return quota
}

func (i *Inspector) grantedQueues(names []string) map[string]relay.QueueQuota {
	queues := map[string]relay.QueueQuota{}
	for name, headroom := range i.hub.scheduler.Headroom(names) {
		state, _ := i.hub.scheduler.Queue(nil, name)
		q := relay.QueueQuota{Admitted: state.Admitted, Pending: state.Pending}
		if !state.Active {
			q.Problem = state.Message
		}
		for _, h := range headroom {
			q.Resources = append(q.Resources, relay.ResourceQuota{
				Flavor: h.Flavor, Resource: h.Resource, Nominal: h.Nominal, Used: h.Used, Borrowed: h.Borrowed, Free: h.Free, Borrowable: h.Borrowable,
			})
		}
		queues[name] = q
	}
	return queues
}

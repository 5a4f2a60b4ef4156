package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// pins ties each namespace that holds objects other than jobs to one target, so that its Services,
// volumes and jobs find each other. The objects' Assignments are the lasting record of a pin.
type pins struct {
	mu sync.Mutex
	// targets holds a target's name, by tenant namespace.
	targets map[kcp.Key]string
}

// get returns "" for a namespace that is not pinned.
func (p *pins) get(namespace kcp.Key) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.targets[namespace]
}

// restore lets an Assignment that has reached its cluster win over one that a deposed leader wrote late.
func (p *pins) restore(namespace kcp.Key, a *workload.Assignment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.targets[namespace] == "" || a.Status.UID != "" {
		p.targets[namespace] = a.Spec.Target
	}
}

// pinOf returns the target that a namespace is pinned to, and pins it if that is due. Both results
// are nil for a namespace that holds only jobs.
func (d *dispatcher) pinOf(ctx context.Context, namespace kcp.Key) (*target, *queue.Wait) {
	d.pins.mu.Lock()
	defer d.pins.mu.Unlock()
	if t := d.fleet.get(d.pins.targets[namespace]); t != nil && t.DeletionTimestamp == nil {
		return t, nil
	}
	delete(d.pins.targets, namespace)

	resources := sets.New[schema.GroupVersionResource]()
	for _, key := range d.objectsWithin(kcp.Key{Workspace: namespace.Workspace, Namespace: namespace.Name}) {
		resources.Insert((*d.others.Load())[key.resource].resource)
	}
	if resources.Len() == 0 {
		return nil, nil
	}
	t, obstacle := d.choosePin(ctx, namespace, resources)
	if t != nil {
		d.pins.targets[namespace] = t.Name
		d.namespaces.Add(namespace)
		d.wakeNamespace(namespace)
	}
	return t, obstacle
}

// choosePin prefers the target that has the most of the namespace's jobs and claims, and then the
// one with the fewest pins.
func (d *dispatcher) choosePin(ctx context.Context, namespace kcp.Key, resources sets.Set[schema.GroupVersionResource]) (*target, *queue.Wait) {
	const reason = "NamespaceNotPinned"
	metadata := d.tenants.Metadata(namespaceResource, namespace)
	if metadata == nil {
		return nil, namespaceNotVisible(namespace.Name)
	}
	selector, err := labels.Parse(metadata.Annotations[workload.TargetSelectorAnnotation])
	if err != nil {
		return nil, invalidSelector("namespace "+namespace.Name, err)
	}

	var suitable []*target
	var objections []string
	for _, t := range d.fleet.all() {
		objection := t.unavailable(time.Now())
		if !selector.Matches(labels.Set(t.Labels)) {
			objection = "does not match the namespace's target-selector"
		}
		for _, resource := range slices.SortedFunc(maps.Keys(resources), func(a, b schema.GroupVersionResource) int { return cmp.Compare(a.String(), b.String()) }) {
			if _, err := d.schemas.fitterFor(ctx, t, resource); err != nil && objection == "" {
				objection = err.Error()
			}
		}
		if objection == "" {
			suitable = append(suitable, t)
		} else {
			objections = append(objections, fmt.Sprintf("%s %s", t.Name, objection))
		}
	}
	if len(suitable) == 0 {
		return nil, waitf(reason, "Namespace %s holds objects other than jobs, and must be pinned to one cluster. None fits: %s.",
			namespace.Name, text.Shorten(cmp.Or(strings.Join(objections, "; "), "no cluster has joined")))
	}

	ties, pinned := map[string]int{}, map[string]int{}
	for _, name := range d.pins.targets {
		pinned[name]++
	}
	for _, t := range suitable {
		for _, a := range d.ledger.on(t.Name) {
			if sourceOf(a).NamespaceKey() == namespace && attempt.Holds(a) {
				ties[t.Name]++
			}
		}
		for _, claim := range t.Status.Claims {
			if claim.Workspace == namespace.Workspace && claim.Namespace == namespace.Name {
				ties[t.Name]++
			}
		}
	}
	return slices.MinFunc(suitable, func(a, b *target) int {
		return cmp.Or(cmp.Compare(ties[b.Name], ties[a.Name]), cmp.Compare(pinned[a.Name], pinned[b.Name]))
	}), nil
}

// reconcileNamespace lifts a pin that nothing needs any more, and shows the pin on the namespace.
func (d *dispatcher) reconcileNamespace(ctx context.Context, namespace kcp.Key) error {
	d.pins.mu.Lock()
	pinned := d.pins.targets[namespace]
	if pinned != "" && len(d.objectsWithin(kcp.Key{Workspace: namespace.Workspace, Namespace: namespace.Name})) == 0 &&
		!slices.ContainsFunc(d.ledger.on(pinned), func(a *workload.Assignment) bool {
			key, isJob := jobKeyOf(a)
			return !isJob && key.NamespaceKey() == namespace
		}) {
		pinned = ""
		delete(d.pins.targets, namespace)
		d.wakeNamespace(namespace)
	}
	d.pins.mu.Unlock()

	metadata := d.tenants.Metadata(namespaceResource, namespace)
	if metadata == nil || metadata.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(d.annotate(ctx, namespaceResource, metadata, map[string]string{workload.TargetAnnotation: pinned}, nil))
}

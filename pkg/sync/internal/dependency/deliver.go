package dependency

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// deliveries holds what each unfinished delivery has yet to do, so that the next try does only that.
type deliveries struct {
	mu           sync.Mutex
	byAssignment map[string]delivery
}

type delivery struct {
	generation int64
	remaining  sets.Set[Key]
}

// Deliver puts on the cluster all that an Assignment names, a few at a time. It returns an obstacle if
// something that is not optional has no envelope yet.
func (c *Controller) Deliver(ctx context.Context, a *workload.Assignment, namespace string) error {
	err := controller.Each(c.deliveries.begin(a, namespace), func(dependency workload.Dependency) error {
		key := Key{namespace, dependency.Kind, dependency.Name}
		defer c.locks.Share(key)()
		found, err := c.sync(ctx, a.Spec.Source, key)
		if err != nil {
			return err
		}
		if !found && !dependency.Optional {
			return cluster.Waitf("%s %s has not arrived from the workspace", dependency.Kind, dependency.Name)
		}
		c.deliveries.done(a.Name, key)
		return nil
	})
	if err == nil {
		c.Forget(a.Name)
	}
	return err
}

// EnvelopeChanged takes the key of a copy that the envelope may have. The delay lets a starting job, which
// delivers its own dependencies, go first.
func (c *Controller) EnvelopeChanged(key Key) {
	const delay = 200 * time.Millisecond
	c.Queue.AddAfter(key, delay)
	for _, name := range c.deliveries.waitingFor(key) {
		c.Wake(name)
	}
}

// Forget makes an Assignment's next delivery begin anew.
func (c *Controller) Forget(assignment string) {
	c.deliveries.mu.Lock()
	defer c.deliveries.mu.Unlock()
	delete(c.deliveries.byAssignment, assignment)
}

// begin returns the dependencies that remain.
func (ds *deliveries) begin(a *workload.Assignment, namespace string) []workload.Dependency {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	earlier, found := ds.byAssignment[a.Name]
	goesOn := found && earlier.generation == a.Generation
	next := delivery{generation: a.Generation, remaining: sets.New[Key]()}
	var remaining []workload.Dependency
	for _, dependency := range a.Spec.Dependencies {
		key := Key{namespace, dependency.Kind, dependency.Name}
		if !goesOn || earlier.remaining.Has(key) {
			next.remaining.Insert(key)
			remaining = append(remaining, dependency)
		}
	}
	if ds.byAssignment == nil {
		ds.byAssignment = map[string]delivery{}
	}
	ds.byAssignment[a.Name] = next
	return remaining
}

func (ds *deliveries) done(assignment string, key Key) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.byAssignment[assignment].remaining.Delete(key)
}

func (ds *deliveries) waitingFor(key Key) []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	var names []string
	for name, delivery := range ds.byAssignment {
		if delivery.remaining.Has(key) {
			names = append(names, name)
		}
	}
	return names
}

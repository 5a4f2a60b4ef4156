// Package shards records on each Assignment which shard of kcp its workspace is on, and reports each shard in a
// ShardEndpoint. Only the recorded shard can prove that the workspace was deleted.
package shards

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	controllerName = "shards"
	// The controller polls. A cache of ShardEndpoints would never fill, and so stop the whole hub, while the hub
	// has the rights of an earlier release.
	interval    = 3 * time.Second
	passTimeout = 30 * time.Second
)

var shardReady = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "jobferry_shard_ready",
	Help: "1 while the hub can use a shard of kcp, and 0 otherwise. A retired shard has no series.",
}, []string{"shard"})

// Tenants is the hub's view of the shards.
type Tenants interface {
	Shards() []kcp.Shard
	Listed(...schema.GroupVersionResource) bool
	SetShardRecords(kcp.ShardRecords)
}

// Controller lists what the controller reads and writes.
type Controller struct {
	Tenants Tenants
	Ledger  interface {
		Residences() []ledger.Residence
		Residents(ledger.Residence) []*workload.Assignment
	}
	// Cache reads the endpoint slices, and Live the ShardEndpoints.
	Cache, Live client.Reader
	// Writer writes ShardEndpoints, and the annotation on Assignments.
	Writer client.Client

	// retired is as last read, so that a failed read does not bring a shard back.
	retired sets.Set[string]
}

// Run works until the context ends.
func (c *Controller) Run(ctx context.Context) {
	log := ctrl.LoggerFrom(ctx).WithValues("controller", controllerName)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pass, cancel := context.WithTimeout(ctrl.LoggerInto(ctx, log), passTimeout)
		defer cancel()
		if err := c.reconcile(pass); err != nil && ctx.Err() == nil {
			controller.ReportFailure(pass, controllerName, err)
		}
	}, interval)
}

func (c *Controller) reconcile(ctx context.Context) error {
	stored, listErr := c.listEndpoints(ctx)
	listed, err := kcp.Endpoints(ctx, c.Cache)
	if err != nil {
		return err
	}
	p := decide(snapshot{
		residences: c.Ledger.Residences(),
		listed:     listed,
		// Read before the shards, so that it never vouches for workspaces that they lack.
		allListed: c.Tenants.Listed(),
		followed:  c.Tenants.Shards(),
		retired:   c.retired,
	})

	c.Tenants.SetShardRecords(kcp.ShardRecords{Recorded: p.recorded, Retired: c.retired})
	if listErr != nil {
		return errors.Join(listErr, c.recordMoves(ctx, p.moves))
	}
	return errors.Join(c.writeEndpoints(ctx, stored, p.reports), c.recordMoves(ctx, p.moves))
}

// listEndpoints also notes which shards are retired.
func (c *Controller) listEndpoints(ctx context.Context) ([]workload.ShardEndpoint, error) {
	var list workload.ShardEndpointList
	if err := c.Live.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing ShardEndpoints; after an upgrade, `kubectl kcp workload init` gives the hub that right: %w", err)
	}
	c.retired = sets.New[string]()
	for _, endpoint := range list.Items {
		if endpoint.Spec.Retired && endpoint.Name == protocol.ShardEndpointName(endpoint.Spec.URL) {
			c.retired.Insert(endpoint.Spec.URL)
		}
	}
	return list.Items, nil
}

// recordMoves changes no spec, so a syncer sees no new generation and leaves the job alone.
func (c *Controller) recordMoves(ctx context.Context, moves map[ledger.Residence]string) error {
	for residence, url := range moves {
		for _, a := range c.Ledger.Residents(residence) {
			moved := a.DeepCopy()
			metav1.SetMetaDataAnnotation(&moved.ObjectMeta, workload.ShardAnnotation, url)
			if err := c.Writer.Patch(ctx, moved, client.MergeFrom(a)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("recording the shard of Assignment %s: %w", a.Name, err)
			}
		}
	}
	return nil
}

func (c *Controller) writeEndpoints(ctx context.Context, stored []workload.ShardEndpoint, reports map[string]report) error {
	var errs []error
	current := map[string]*workload.ShardEndpoint{}
	for _, endpoint := range stored {
		_, wanted := reports[endpoint.Spec.URL]
		if wanted && endpoint.Name == protocol.ShardEndpointName(endpoint.Spec.URL) {
			current[endpoint.Spec.URL] = &endpoint
			continue
		}
		shardReady.DeleteLabelValues(endpoint.Name)
		errs = append(errs, client.IgnoreNotFound(c.Writer.Delete(ctx, &endpoint, client.Preconditions{ResourceVersion: &endpoint.ResourceVersion})))
	}
	for url, report := range reports {
		errs = append(errs, c.writeEndpoint(ctx, current[url], url, report))
	}
	return errors.Join(errs...)
}

// writeEndpoint creates the ShardEndpoint if it is nil.
func (c *Controller) writeEndpoint(ctx context.Context, endpoint *workload.ShardEndpoint, url string, r report) error {
	if r.ready == nil {
		return nil
	}
	name := protocol.ShardEndpointName(url)
	measure(name, r.ready)
	if endpoint == nil {
		endpoint = &workload.ShardEndpoint{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: workload.ShardEndpointSpec{URL: url}}
		if err := c.Writer.Create(ctx, endpoint); err != nil {
			return fmt.Errorf("creating ShardEndpoint %s: %w", name, err)
		}
	}
	before := endpoint.DeepCopy()
	endpoint.Status.Workspaces = r.workspaces
	endpoint.Status.Unwatched = r.unwatched
	if meta.SetStatusCondition(&endpoint.Status.Conditions, *r.ready) {
		ctrl.LoggerFrom(ctx).Info("A shard's state has changed", "shard", name, "reason", r.ready.Reason, "message", r.ready.Message)
	}
	if equality.Semantic.DeepEqual(before.Status, endpoint.Status) {
		return nil
	}
	if err := c.Writer.Status().Patch(ctx, endpoint, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the status of ShardEndpoint %s: %w", name, err)
	}
	return nil
}

func measure(name string, ready *metav1.Condition) {
	switch {
	case ready.Reason == reasonRetired:
		shardReady.DeleteLabelValues(name)
	case ready.Status == metav1.ConditionTrue:
		shardReady.WithLabelValues(name).Set(1)
	default:
		shardReady.WithLabelValues(name).Set(0)
	}
}

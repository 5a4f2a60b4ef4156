// Package shards records on each Assignment which shard of kcp its workspace is on, and reports each shard in a
// ShardEndpoint. Only the recorded shard can prove that the workspace was deleted.
package shards

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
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
	// Assignments returns them all. They must not be changed.
	Assignments func() []*workload.Assignment
	// Cache reads the endpoint slices, and Live the ShardEndpoints.
	Cache, Live client.Reader
	// Writer writes ShardEndpoints, and the annotation on Assignments.
	Writer client.Client

	// retired is as last read, so that a failed read does not bring a shard back.
	retired sets.Set[string]
}

// Run works until the context ends.
func (c *Controller) Run(ctx context.Context) {
	log := ctrl.LoggerFrom(ctx).WithValues("controller", "shards")
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pass, cancel := context.WithTimeout(ctrl.LoggerInto(ctx, log), passTimeout)
		defer cancel()
		if err := c.reconcile(pass); err != nil && ctx.Err() == nil {
			log.Error(err, "Retrying after an error")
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
		assignments: c.Assignments(),
		listed:      listed,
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
func (c *Controller) recordMoves(ctx context.Context, moves map[*workload.Assignment]string) error {
	for a, url := range moves {
		moved := a.DeepCopy()
		metav1.SetMetaDataAnnotation(&moved.ObjectMeta, workload.ShardAnnotation, url)
		if err := c.Writer.Patch(ctx, moved, client.MergeFrom(a)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("recording the shard of Assignment %s: %w", a.Name, err)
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

// The reasons of a ShardEndpoint's condition, besides those of shardroute.
const (
	reasonAnswers     = "Answers"
	reasonRetired     = "Retired"
	reasonNotRecorded = "NotRecorded"
)

// unknown is the URL of the shard of an Assignment that records none.
const unknown = ""

// snapshot is all that a pass decides from.
type snapshot struct {
	assignments []*workload.Assignment
	// listed are the URLs in the endpoint slices.
	listed sets.Set[string]
	// followed has the shard that counts first, if a workspace shows on two.
	followed []kcp.Shard
	// allListed is true once every followed shard has listed its bindings.
	allListed bool
	retired   sets.Set[string]
}

// plan is what should be stored.
type plan struct {
	// moves are the Assignments whose workspace is on another shard than they record, with that shard's URL.
	moves    map[*workload.Assignment]string
	recorded sets.Set[string]
	// reports holds the shards that should have a ShardEndpoint, by URL.
	reports map[string]report
}

type report struct {
	workspaces int32
	// ready is nil while it is not known. The stored condition then stays.
	ready *metav1.Condition
}

func decide(s snapshot) plan {
	// homes holds the URL of each workspace's shard, and residents the reverse.
	homes, residents := map[string]string{}, map[string]sets.Set[string]{}
	for _, shard := range slices.Backward(s.followed) {
		residents[shard.URL] = sets.New(shard.Workspaces...)
		for _, workspace := range shard.Workspaces {
			homes[workspace] = shard.URL
		}
	}

	p := plan{moves: map[*workload.Assignment]string{}, recorded: sets.New[string](), reports: map[string]report{}}
	for _, a := range s.assignments {
		workspace, url := a.Spec.Source.Workspace, a.Annotations[workload.ShardAnnotation]
		if home, seen := homes[workspace]; seen && home != url {
			p.moves[a] = home
			continue
		}
		p.recorded.Insert(url)
		if residents[url] == nil {
			residents[url] = sets.New[string]()
		}
		residents[url].Insert(workspace)
	}
	// A shard that died stays in the slices, and without its ShardEndpoint the hub would follow it again.
	for url := range s.retired.Intersection(s.listed) {
		p.reports[url] = report{ready: s.readiness(url, nil)}
	}
	if !s.allListed && !s.retired.Has(unknown) {
		// Their workspaces may yet show up.
		delete(residents, unknown)
	}
	for url, workspaces := range residents {
		p.reports[url] = report{workspaces: int32(workspaces.Len()), ready: s.readiness(url, workspaces)}
	}
	return p
}

// readiness ends a message with the remedy, on a line of its own, where doctor finds it.
func (s snapshot) readiness(url string, workspaces sets.Set[string]) *metav1.Condition {
	notReady := func(reason, format string, args ...any) *metav1.Condition {
		return &metav1.Condition{Type: workload.ShardEndpointReady, Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	name := protocol.ShardEndpointName(url)
	i := slices.IndexFunc(s.followed, func(shard kcp.Shard) bool { return shard.URL == url })
	switch {
	case s.retired.Has(url):
		return notReady(reasonRetired, "The shard was retired, so its workspaces count as deleted.\nTo use it again, run `kubectl delete shardendpoint %s`.", name)
	case url == unknown:
		return notReady(reasonNotRecorded, "No shard shows these workspaces, and their Assignments record none, so their jobs stay on the clusters: %s.\n"+
			"If they were deleted, run `kubectl kcp workload retire-shard %s`.", protocol.Shorten(strings.Join(slices.Sorted(maps.Keys(workspaces)), ", ")), name)
	case i < 0 || !s.followed[i].Probed:
		return nil
	case s.followed[i].Err == nil:
		return &metav1.Condition{Type: workload.ShardEndpointReady, Status: metav1.ConditionTrue, Reason: reasonAnswers, Message: "The shard answers the hub."}
	}
	diagnosis := shardroute.Diagnose(url, s.followed[i].Err)
	if diagnosis.Reason == shardroute.Unreachable {
		diagnosis.Remedy += fmt.Sprintf(" If the shard is gone for good, run `kubectl kcp workload retire-shard %s`.", name)
	}
	return notReady(diagnosis.Reason, "The hub cannot use %s: %s. Running jobs of its workspaces go on, and new ones wait.\n%s",
		shardroute.Address(url), protocol.Shorten(diagnosis.Cause), diagnosis.Remedy)
}

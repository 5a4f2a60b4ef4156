package kcp

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/jobferry/jobferry/internal/controller"
)

// Tenants caches, reads and writes the objects of every workspace that binds the export.
type Tenants struct {
	compute cache.Cache
	// config and httpClient reach the shards.
	config     *rest.Config
	httpClient *http.Client
	// stale asks run to bring shards and watches in line with the slices, the records and the bindings.
	stale chan struct{}

	mu sync.RWMutex
	// shards is replaced, never changed. If two show the same workspace, the earlier one counts.
	shards             []*shard
	records            ShardRecords
	watches            map[schema.GroupResource]Watch
	subscribers        []func(Change)
	listingSubscribers []func()
}

// Watch asks for a resource to be cached, on each shard where a workspace has it.
type Watch struct {
	Resource schema.GroupVersionResource
	// Claimed marks a resource that the export claims and does not publish.
	Claimed bool
	// MetadataOnly keeps the objects' content, which may be large or secret, out of the cache.
	MetadataOnly bool

	selector string
	// workaround marks a watch that a shard with a recent kcp does not need.
	workaround bool
}

// Change reports that the cache has changed. Old is nil for a new object, and New for one that is
// gone. Both belong to the cache.
type Change struct {
	Resource schema.GroupVersionResource
	Key      Key
	Old, New *metav1.ObjectMeta
}

// NewTenants returns Tenants that run with the compute workspace's manager, leading or not.
func NewTenants(mgr ctrl.Manager) (*Tenants, error) {
	return NewTenantsVia(mgr, mgr.GetConfig())
}

// NewTenantsVia is NewTenants with a config of their own for the shards. Its Host is not used.
func NewTenantsVia(mgr ctrl.Manager, shards *rest.Config) (*Tenants, error) {
	httpClient, err := rest.HTTPClientFor(shards)
	if err != nil {
		return nil, err
	}
	tenants := &Tenants{
		compute:    mgr.GetCache(),
		config:     shards,
		httpClient: httpClient,
		stale:      make(chan struct{}, 1),
		watches:    map[schema.GroupResource]Watch{},
	}
	return tenants, mgr.Add(runnable{tenants})
}

type runnable struct{ tenants *Tenants }

func (r runnable) NeedLeaderElection() bool        { return false }
func (r runnable) Start(ctx context.Context) error { return r.tenants.run(ctx) }

// Watch starts to cache a resource, in place of any other version of it.
func (t *Tenants) Watch(watch Watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name := watch.Resource.GroupResource(); t.watches[name] != watch {
		t.watches[name] = watch
		t.markStale()
	}
}

// Subscribe calls notify, which must not block, for every later change.
func (t *Tenants) Subscribe(notify func(Change)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscribers = append(t.subscribers, notify)
}

func (t *Tenants) publish(change Change) {
	t.mu.RLock()
	subscribers := t.subscribers
	t.mu.RUnlock()
	for _, notify := range subscribers {
		notify(change)
	}
}

// SubscribeToListings calls notify, which must not block, whenever a list has filled a cache. Synced can turn true only
// then, or when a workspace's binding arrives. An empty list causes no Change.
func (t *Tenants) SubscribeToListings(notify func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listingSubscribers = append(t.listingSubscribers, notify)
}

func (t *Tenants) publishListing() {
	t.mu.RLock()
	subscribers := t.listingSubscribers
	t.mu.RUnlock()
	for _, notify := range subscribers {
		notify()
	}
}

func (t *Tenants) markStale() {
	select {
	case t.stale <- struct{}{}:
	default:
	}
}

func (t *Tenants) run(ctx context.Context) error {
	sliceChanged := func(_, _ *apisv1alpha1.APIExportEndpointSlice) { t.markStale() }
	if err := controller.OnChange(ctx, t.compute, &apisv1alpha1.APIExportEndpointSlice{}, sliceChanged); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.stale:
			if err := t.followShards(ctx); err != nil {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot follow the APIExportEndpointSlices")
			}
			t.mu.RLock()
			watches := slices.Collect(maps.Values(t.watches))
			t.mu.RUnlock()
			for _, shard := range t.allShards() {
				shard.followBindings(ctx, watches)
			}
		}
	}
}

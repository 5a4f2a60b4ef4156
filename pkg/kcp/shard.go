package kcp

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/controller"
)

var bindingResource = apisv1alpha1.SchemeGroupVersion.WithResource("apibindings")

// shard is the export's virtual workspace on one kcp shard.
type shard struct {
	tenants *Tenants
	url     string
	// guarded is for the requests that workers wait for.
	guarded         *http.Client
	boundWorkspaces controller.SharedRead[sets.Set[string]]

	lastProbe   atomic.Pointer[probe]
	stopProbing context.CancelFunc

	mu    sync.Mutex
	feeds map[schema.GroupVersionResource]*feed
}

func startShard(ctx context.Context, tenants *Tenants, url string) *shard {
	guarded := *tenants.httpClient
	guarded.Transport = &breaker{next: guarded.Transport, patience: shardPatience}
	s := &shard{tenants: tenants, url: url, guarded: &guarded, feeds: map[schema.GroupVersionResource]*feed{}}
	s.boundWorkspaces.Read = s.listBoundWorkspaces
	ctx, s.stopProbing = context.WithCancel(ctx)
	go s.keepProbing(ctx)
	return s
}

// feed returns a resource's feed, which is empty until followBindings starts it.
func (s *shard) feed(resource schema.GroupVersionResource) *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feeds[resource] == nil {
		objects := newStore(resource, func(change Change) {
			if resource == bindingResource {
				s.tenants.markStale()
			}
			s.tenants.publish(change)
		})
		s.feeds[resource] = &feed{store: objects, listed: s.tenants.publishListing}
	}
	return s.feeds[resource]
}

// client reaches one workspace, or all of them with the wildcard.
func (s *shard) client(workspace logicalcluster.Path, through *http.Client) (rest.Interface, error) {
	config := dynamic.ConfigFor(s.tenants.config)
	config.Host = s.url + workspace.RequestPath()
	// These clients are short-lived, so a limiter of their own would limit nothing.
	config.QPS = -1
	return rest.UnversionedRESTClientForConfigAndClient(config, through)
}

// followBindings watches each resource that some workspace has bound. kcp serves a wildcard watch
// with the schema of an arbitrary binding and prunes to it, so a watch starts afresh whenever the
// set of bound schemas changes.
func (s *shard) followBindings(ctx context.Context, watches []Watch) {
	everywhere, err := s.client(logicalcluster.Wildcard, s.tenants.httpClient)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot use a shard's virtual workspace", "url", s.url)
		return
	}
	s.feed(bindingResource).ensureRunning(ctx, everywhere, Watch{Resource: bindingResource}, "")

	s.mu.Lock()
	feeds := maps.Clone(s.feeds)
	s.mu.Unlock()
	for resource, feed := range feeds {
		if resource != bindingResource && !slices.ContainsFunc(watches, func(w Watch) bool { return w.Resource == resource }) {
			feed.stop()
		}
	}

	bound := s.boundSchemas()
	for _, watch := range watches {
		feed, schemas := s.feed(watch.Resource), bound[watch.Resource.GroupResource()]
		served := watch.Claimed || schemas.Len() > 0
		if served && (!watch.workaround || s.needsWorkarounds()) {
			feed.ensureRunning(ctx, everywhere, watch, strings.Join(sets.List(schemas), ","))
		} else {
			feed.stop()
		}
	}
}

// boundSchemas returns the names of the APIResourceSchemas that the shard's workspaces use.
func (s *shard) boundSchemas() map[schema.GroupResource]sets.Set[string] {
	bindings := s.feed(bindingResource)
	bound := map[schema.GroupResource]sets.Set[string]{}
	for _, key := range bindings.keys(Key{}) {
		var binding apisv1alpha1.APIBinding
		if !bindings.get(key).decodeInto(&binding) {
			continue
		}
		for _, resource := range binding.Status.BoundResources {
			name := schema.GroupResource{Group: resource.Group, Resource: resource.Resource}
			if bound[name] == nil {
				bound[name] = sets.New[string]()
			}
			bound[name].Insert(resource.Schema.Name)
		}
	}
	return bound
}

// unwatched returns, in order, the resources whose lists keep failing.
func (s *shard) unwatched() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for resource, feed := range s.feeds {
		if feed.isUnwatched(time.Now()) {
			names = append(names, resource.GroupResource().String())
		}
	}
	slices.Sort(names)
	return names
}

func (s *shard) close() {
	s.stopProbing()
	s.mu.Lock()
	feeds := s.feeds
	s.feeds = map[schema.GroupVersionResource]*feed{}
	s.mu.Unlock()
	for _, feed := range feeds {
		feed.stop()
	}
}

const (
	probeInterval = 10 * time.Second
	// probeRetry is short because a shard needs a few seconds to serve a new export.
	probeRetry = 2 * time.Second
)

// probe is the result of asking a shard for a binding and for its version.
type probe struct {
	err error
	// old is true if the shard has answered, and was then not known to run kcp v0.31 or later.
	old bool
}

// keepProbing runs until the context ends.
func (s *shard) keepProbing(ctx context.Context) {
	for {
		needed, result := s.needsWorkarounds(), s.probe(ctx)
		s.lastProbe.Store(&result)
		if s.needsWorkarounds() != needed {
			s.tenants.markStale()
		}
		pause := probeInterval
		if result.err != nil {
			pause = probeRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *shard) probe(ctx context.Context) probe {
	ctx, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	result := probe{old: s.needsWorkarounds()}
	everywhere, err := s.client(logicalcluster.Wildcard, s.tenants.httpClient)
	if err == nil {
		err = about(everywhere.Get(), bindingResource).Param("limit", "1").Do(ctx).Error()
	}
	if result.err = err; err != nil {
		return result
	}
	recent, err := IsRecent(ctx, everywhere)
	// Only an answer changes what is known. A refusal counts as old, since the workarounds do little harm.
	if err == nil || apierrors.ReasonForError(err) != metav1.StatusReasonUnknown {
		result.old = !recent
	}
	return result
}

func (s *shard) needsWorkarounds() bool {
	result := s.lastProbe.Load()
	return result != nil && result.old
}

// IsRecent reports whether a workspace's shard is not known to be older than kcp v0.31.
func (t *Tenants) IsRecent(workspace string) bool {
	shard := t.shardOf(workspace)
	return shard == nil || !shard.needsWorkarounds()
}

// IsRecent reports whether a server is kcp v0.31 or later. It goes by the Kubernetes that kcp is built on,
// which was 1.35 for that release, because only some builds carry kcp's own version.
func IsRecent(ctx context.Context, server rest.Interface) (bool, error) {
	body, err := server.Get().AbsPath("version").DoRaw(ctx)
	if err != nil {
		return false, err
	}
	var info kubeversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return false, err
	}
	minor, err := strconv.Atoi(strings.TrimSuffix(info.Minor, "+"))
	return minor >= 35, err
}

package kcp

import (
	"context"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

// ShardRecords is what the compute workspace has stored about shards, by the URL of their endpoint.
type ShardRecords struct {
	// Recorded shards host the workspace of some Assignment. They are followed whatever the slices say.
	Recorded sets.Set[string]
	// Retired shards are gone for good. The empty URL stands for the shards that were never recorded.
	Retired sets.Set[string]
}

// Shard is the state of a shard.
type Shard struct {
	// URL is the export's endpoint on the shard.
	URL string
	// Workspaces are those whose bindings are cached.
	Workspaces []string
	// Unwatched are the resources that the shard does not let the hub list.
	Unwatched []string
	// Probed is false until the shard's first probe has ended. Err is why the latest one failed.
	Probed bool
	Err    error
}

// SetShardRecords replaces the records.
func (t *Tenants) SetShardRecords(records ShardRecords) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !records.Recorded.Equal(t.records.Recorded) || !records.Retired.Equal(t.records.Retired) {
		t.records = records
		t.markStale()
	}
}

// Shards returns the shards that are followed.
func (t *Tenants) Shards() []Shard {
	var shards []Shard
	for _, shard := range t.allShards() {
		state := Shard{URL: shard.url, Workspaces: shard.feed(bindingResource).workspaces(), Unwatched: shard.unwatched()}
		if result := shard.lastProbe.Load(); result != nil {
			state.Probed, state.Err = true, result.err
		}
		shards = append(shards, state)
	}
	return shards
}

// ShardOf returns the URL of the shard that has a binding in a workspace, or "" if none is known to.
func (t *Tenants) ShardOf(workspace string) string {
	if shard := t.shardOf(workspace); shard != nil {
		return shard.url
	}
	return ""
}

// Sees reports whether a workspace's binding is cached, and its shard did not fail its latest probe.
func (t *Tenants) Sees(workspace string) bool {
	shard := t.shardOf(workspace)
	if shard == nil {
		return false
	}
	result := shard.lastProbe.Load()
	return result == nil || result.err == nil
}

// Endpoints returns the URLs that the compute workspace's endpoint slices list.
func Endpoints(ctx context.Context, compute client.Reader) (sets.Set[string], error) {
	urls := sets.New[string]()
	for _, name := range []string{protocol.Export, protocol.SliceWithPath} {
		var slice apisv1alpha1.APIExportEndpointSlice
		if err := compute.Get(ctx, client.ObjectKey{Name: name}, &slice); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for _, endpoint := range slice.Status.APIExportEndpoints {
			urls.Insert(endpoint.URL)
		}
	}
	return urls, nil
}

// shardsToFollow returns the URLs of the shards to follow, those in a slice first. Each shard adds itself to a
// slice, so one that is absent may only be slow or down. It is kept while it has a workspace that no listed
// shard has. A shard that has changed its address has none.
func shardsToFollow(listed sets.Set[string], records ShardRecords, followed []Shard) []string {
	accountedFor := sets.New[string]()
	for _, shard := range followed {
		if listed.Has(shard.URL) {
			accountedFor.Insert(shard.Workspaces...)
		}
	}
	unlisted := records.Recorded.Clone()
	for _, shard := range followed {
		if !accountedFor.HasAll(shard.Workspaces...) {
			unlisted.Insert(shard.URL)
		}
	}
	urls := slices.Concat(sets.List(listed), sets.List(unlisted.Difference(listed)))
	return slices.DeleteFunc(urls, func(url string) bool { return records.Retired.Has(url) || !strings.HasPrefix(url, "https://") })
}

// followShards adds and drops shards.
func (t *Tenants) followShards(ctx context.Context) error {
	listed, err := Endpoints(ctx, t.compute)
	if err != nil {
		return err
	}
	t.mu.RLock()
	previous, records := t.shards, t.records
	t.mu.RUnlock()

	var current []*shard
	for _, url := range shardsToFollow(listed, records, t.Shards()) {
		shard := t.shardAt(url)
		if shard == nil {
			shard = startShard(ctx, t, url)
		}
		current = append(current, shard)
	}
	t.mu.Lock()
	t.shards = current
	t.mu.Unlock()

	for _, shard := range previous {
		if !slices.Contains(current, shard) {
			shard.close()
		}
	}
	return nil
}

// allShards returns a list that the caller must not change.
func (t *Tenants) allShards() []*shard {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.shards
}

func (t *Tenants) shardAt(url string) *shard {
	for _, shard := range t.allShards() {
		if shard.url == url {
			return shard
		}
	}
	return nil
}

// shardOf returns the shard that a workspace is on, or nil if no cached binding is in it.
func (t *Tenants) shardOf(workspace string) *shard {
	for _, shard := range t.allShards() {
		if shard.feed(bindingResource).hasWorkspace(workspace) {
			return shard
		}
	}
	return nil
}

func (t *Tenants) isRetired(url string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.records.Retired.Has(url)
}

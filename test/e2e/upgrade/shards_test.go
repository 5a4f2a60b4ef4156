package upgrade

import (
	"fmt"
	"slices"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func emptySlice(name string) *apisv1alpha1.APIExportEndpointSlice {
	return &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// releasedSlice returns the endpoint slice, and checks that the release leaves the upgrade its work to do.
func (in *installation) releasedSlice(t *testing.T) *apisv1alpha1.APIExportEndpointSlice {
	t.Helper()
	slice := emptySlice(protocol.Export)
	in.compute.Get(t, slice)
	if slice.Spec.APIExport.Path != "" || len(slice.Status.APIExportEndpoints) != 1 {
		t.Fatalf("want a slice with no path and one shard, got %+v", slice)
	}
	requireSame(t, "the shards that the release records", []string{"", ""}, in.recordedShards(t))
	return slice
}

// recordedShards returns the annotation of each running job's Assignment.
func (in *installation) recordedShards(t *testing.T) (urls []string) {
	for _, j := range in.running {
		for _, a := range j.lane.Assignments(t, j.object) {
			urls = append(urls, a.Annotations[workload.ShardAnnotation])
		}
	}
	return urls
}

// requireShardsRecorded waits until the release's Assignments name their shard, and its slice has a twin.
func (in *installation) requireShardsRecorded(t *testing.T) {
	t.Helper()
	released := in.slice
	shard := released.Status.APIExportEndpoints[0]
	harness.Eventually(t, "the Assignments to record "+shard.URL, func() error {
		if got := in.recordedShards(t); !slices.Equal(got, []string{shard.URL, shard.URL}) {
			return fmt.Errorf("they record %q", got)
		}
		return nil
	})

	twin := emptySlice(protocol.SliceWithPath)
	in.compute.WaitFor(t, twin, "list the shard", func() bool { return slices.Contains(twin.Status.APIExportEndpoints, shard) })
	if path := twin.Spec.APIExport.Path; path != in.compute.Workspace.Path {
		t.Errorf("the twin has the path %q, want %s", path, in.compute.Workspace.Path)
	}
	// A released hub that is still running would take a rebuilt slice for deleted shards.
	kept := emptySlice(protocol.Export)
	in.compute.Get(t, kept)
	if kept.UID != released.UID || kept.Spec != released.Spec {
		t.Errorf("the release's slice was %+v, and is now %+v", released, kept)
	}
}

// requireShardReady needs the rights that the new init gives the hub.
func (in *installation) requireShardReady(t *testing.T) {
	t.Helper()
	url := in.slice.Status.APIExportEndpoints[0].URL
	endpoint := &workload.ShardEndpoint{ObjectMeta: metav1.ObjectMeta{Name: protocol.ShardEndpointName(url)}}
	in.compute.WaitForCondition(t, endpoint, workload.ShardEndpointReady)
}

package shards

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/kcp"
)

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
	// residences are those of the Assignments.
	residences []ledger.Residence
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
	// moves are the residences whose workspace is on another shard, with that shard's URL.
	moves    map[ledger.Residence]string
	recorded sets.Set[string]
	// reports holds the shards that should have a ShardEndpoint, by URL.
	reports map[string]report
}

type report struct {
	workspaces int32
	unwatched  []string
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

	p := plan{moves: map[ledger.Residence]string{}, recorded: sets.New[string](), reports: map[string]report{}}
	for _, residence := range s.residences {
		workspace, url := residence.Workspace, residence.Shard
		if home, seen := homes[workspace]; seen && home != url {
			p.moves[residence] = home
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
		p.reports[url] = report{workspaces: int32(workspaces.Len()), unwatched: s.unwatched(url), ready: s.readiness(url, workspaces)}
	}
	return p
}

// unwatched is empty for a shard that does not answer at all.
func (s snapshot) unwatched(url string) []string {
	for _, shard := range s.followed {
		if shard.URL == url && shard.Err == nil {
			return shard.Unwatched
		}
	}
	return nil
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

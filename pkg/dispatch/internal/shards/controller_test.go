package shards

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	alpha = "https://alpha:6443/export"
	beta  = "https://beta:6443/export"
)

func residence(workspace, url string) ledger.Residence {
	return ledger.Residence{Workspace: workspace, Shard: url}
}

func answering(url string, workspaces ...string) kcp.Shard {
	return kcp.Shard{URL: url, Workspaces: workspaces, Probed: true}
}

func failing(url string, err error, workspaces ...string) kcp.Shard {
	return kcp.Shard{URL: url, Workspaces: workspaces, Probed: true, Err: err}
}

// outline is a plan in short.
type outline struct {
	// Moves holds the new URL by workspace, and Reports the count of workspaces and the reason by URL.
	Moves, Reports map[string]string
	Recorded       []string
}

func outlineOf(p plan) outline {
	o := outline{Moves: map[string]string{}, Reports: map[string]string{}, Recorded: sets.List(p.recorded)}
	for a, url := range p.moves {
		o.Moves[a.Workspace] = url
	}
	for url, r := range p.reports {
		reason := "undecided"
		if r.ready != nil {
			reason = r.ready.Reason
		}
		o.Reports[url] = fmt.Sprint(r.workspaces, " ", reason)
	}
	return o
}

func TestDecide(t *testing.T) {
	type (
		residences = []ledger.Residence
		texts      = map[string]string
	)
	down := errors.New("connection refused")
	for name, test := range map[string]struct {
		given snapshot
		want  outline
	}{
		"a workspace counts once, however many Assignments it has": {
			snapshot{residences: residences{residence("a", alpha), residence("a", alpha)}, followed: []kcp.Shard{answering(alpha, "a", "idle")}},
			outline{Recorded: []string{alpha}, Reports: texts{alpha: "2 Answers"}},
		},
		"an Assignment of an earlier release gets its shard": {
			snapshot{residences: residences{residence("a", unknown)}, followed: []kcp.Shard{answering(alpha, "a")}, allListed: true},
			outline{Moves: texts{"a": alpha}, Reports: texts{alpha: "1 Answers"}},
		},
		"a workspace that shows at two addresses moves to the first": {
			snapshot{residences: residences{residence("a", alpha)}, followed: []kcp.Shard{answering(beta, "a"), failing(alpha, down, "a")}},
			outline{Moves: texts{"a": beta}, Reports: texts{alpha: "1 Unreachable", beta: "1 Answers"}},
		},
		"a shard that no slice lists stays recorded": {
			snapshot{residences: residences{residence("b", beta)}, listed: sets.New(alpha), followed: []kcp.Shard{answering(alpha)}, allListed: true},
			outline{Recorded: []string{beta}, Reports: texts{alpha: "0 Answers", beta: "1 undecided"}},
		},
		"a shard that has not been probed gets no verdict": {
			snapshot{followed: []kcp.Shard{{URL: alpha}}},
			outline{Reports: texts{alpha: "0 undecided"}},
		},
		"a workspace without a record may be on a shard that has not listed yet": {
			snapshot{residences: residences{residence("a", unknown)}, followed: []kcp.Shard{failing(alpha, down)}},
			outline{Recorded: []string{unknown}, Reports: texts{alpha: "0 Unreachable"}},
		},
		"it is reported once every shard has listed": {
			snapshot{residences: residences{residence("a", unknown)}, followed: []kcp.Shard{answering(alpha)}, allListed: true},
			outline{Recorded: []string{unknown}, Reports: texts{alpha: "0 Answers", unknown: "1 NotRecorded"}},
		},
		"its retirement outlasts a restart of the hub": {
			snapshot{residences: residences{residence("a", unknown)}, retired: sets.New(unknown)},
			outline{Recorded: []string{unknown}, Reports: texts{unknown: "1 Retired"}},
		},
		"a retirement lasts while an Assignment records the shard": {
			snapshot{residences: residences{residence("b", beta)}, retired: sets.New(beta)},
			outline{Recorded: []string{beta}, Reports: texts{beta: "1 Retired"}},
		},
		"a retirement lasts while a slice lists the shard": {
			snapshot{listed: sets.New(beta), retired: sets.New(beta)},
			outline{Reports: texts{beta: "0 Retired"}},
		},
		"a retirement that nothing needs is forgotten": {
			snapshot{retired: sets.New(beta, unknown), allListed: true},
			outline{},
		},
	} {
		if diff := cmp.Diff(test.want, outlineOf(decide(test.given)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAShardThatIsNotReadyHasItsRemedyOnTheLastLine(t *testing.T) {
	name := protocol.ShardEndpointName(beta)
	for _, test := range []struct {
		url             string
		given           snapshot
		problem, remedy string
	}{
		{beta, snapshot{followed: []kcp.Shard{failing(beta, errors.New("no\nroute"))}}, "cannot use https://beta:6443: no\nroute.", "retire-shard " + name},
		{beta, snapshot{followed: []kcp.Shard{failing(beta, apierrors.NewUnauthorized("who?"))}}, "who?", "--service-account-key-file"},
		{beta, snapshot{retired: sets.New(beta)}, "count as deleted", "kubectl delete shardendpoint " + name},
		{unknown, snapshot{}, "stay on the clusters: a, b.", "retire-shard unknown"},
	} {
		ready := test.given.readiness(test.url, sets.New("b", "a"))
		lastLine := strings.LastIndex(ready.Message, "\n")
		problem, remedy := ready.Message[:lastLine], ready.Message[lastLine:]
		if ready.Status != metav1.ConditionFalse || !strings.Contains(problem, test.problem) || !strings.Contains(remedy, test.remedy) {
			t.Errorf("got %+v, want %q and then %q", ready, test.problem, test.remedy)
		}
		// Retiring deletes jobs, so it is no advice for a shard that is there.
		if ready.Reason == shardroute.CredentialRefused && strings.Contains(remedy, "retire") {
			t.Errorf("got the advice %s", remedy)
		}
	}
}

func randomSnapshot(random *rand.Rand) snapshot {
	urls, workspaces := []string{alpha, beta, "https://gamma/export", unknown}, []string{"a", "b", "c", "d"}
	some := func(all []string) []string {
		chosen := slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(3) > 0 })
		random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		return chosen
	}
	s := snapshot{listed: sets.New(some(urls[:3])...), retired: sets.New(some(urls)...), allListed: random.IntN(2) == 0}
	for _, url := range some(urls[:3]) {
		s.followed = append(s.followed, answering(url, some(workspaces)...))
	}
	for range random.IntN(8) {
		s.residences = append(s.residences, residence(workspaces[random.IntN(len(workspaces))], urls[random.IntN(len(urls))]))
	}
	return s
}

func TestARecordChangesOnlyToTheShardThatShowsTheWorkspace(t *testing.T) {
	for seed := range uint64(2000) {
		s := randomSnapshot(rand.New(rand.NewPCG(seed, 0)))
		p := decide(s)
		for i, a := range s.residences {
			url := a.Shard
			home := slices.IndexFunc(s.followed, func(shard kcp.Shard) bool { return slices.Contains(shard.Workspaces, a.Workspace) })
			moved, moves := p.moves[a]
			_, reported := p.reports[url]
			mustBeReported := url != unknown || s.retired.Has(url)
			switch {
			case moves && (home < 0 || s.followed[home].URL != moved):
				t.Fatalf("seed %d: %s moves to %q, which is not the first to show it", seed, a.Workspace, moved)
			case moves:
				s.residences[i].Shard = moved
			case !p.recorded.Has(url):
				t.Fatalf("seed %d: the record of %q is lost", seed, url)
			case mustBeReported && !reported:
				t.Fatalf("seed %d: %q has an Assignment, and no ShardEndpoint to retire it by", seed, url)
			}
		}
		if again := decide(s); len(again.moves) > 0 {
			t.Fatalf("seed %d: the next pass moves %v", seed, outlineOf(again).Moves)
		}
	}
}

func TestOnlyAShardThatAnswersHasUnwatchedResources(t *testing.T) {
	followed := []kcp.Shard{answering(alpha, "a"), failing(beta, errors.New("down"), "b")}
	for i := range followed {
		followed[i].Unwatched = []string{"flows.example.com"}
	}
	if reports := decide(snapshot{followed: followed}).reports; len(reports[alpha].unwatched) != 1 || len(reports[beta].unwatched) > 0 {
		t.Errorf("got %+v", reports)
	}
}

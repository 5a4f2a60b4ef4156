package kcp

import (
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	alpha = "https://alpha"
	beta  = "https://beta"
	gamma = "https://gamma"
)

func TestShardsToFollow(t *testing.T) {
	showing := func(url string, workspaces ...string) Shard { return Shard{URL: url, Workspaces: workspaces} }
	for name, test := range map[string]struct {
		listed   []string
		records  ShardRecords
		followed []Shard
		want     []string
	}{
		"listed shards come first":               {listed: []string{gamma, beta}, records: ShardRecords{Recorded: sets.New(alpha, beta)}, want: []string{beta, gamma, alpha}},
		"a new hub finds no slice":               {records: ShardRecords{Recorded: sets.New(beta)}, want: []string{beta}},
		"the slice is emptied":                   {followed: []Shard{showing(alpha, "a"), showing(beta, "b")}, want: []string{alpha, beta}},
		"the slice is partly rebuilt":            {listed: []string{beta}, followed: []Shard{showing(alpha, "a"), showing(beta, "b")}, want: []string{beta, alpha}},
		"an unlisted shard has no workspace":     {listed: []string{alpha}, followed: []Shard{showing(alpha, "a"), showing(beta)}, want: []string{alpha}},
		"a new address has not listed yet":       {listed: []string{beta}, followed: []Shard{showing(beta), showing(alpha, "a")}, want: []string{beta, alpha}},
		"a new address shows every workspace":    {listed: []string{beta}, followed: []Shard{showing(beta, "a"), showing(alpha, "a")}, want: []string{beta}},
		"an Assignment records no shard":         {listed: []string{alpha}, records: ShardRecords{Recorded: sets.New("")}, want: []string{alpha}},
		"a record would send the token in clear": {records: ShardRecords{Recorded: sets.New("http://alpha")}},
		"a retired shard is listed, recorded and cached": {
			listed: []string{alpha}, records: ShardRecords{Recorded: sets.New(alpha), Retired: sets.New(alpha)}, followed: []Shard{showing(alpha, "a")},
		},
	} {
		if got := shardsToFollow(sets.New(test.listed...), test.records, test.followed); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOnlyRetirementDropsARecordedShardOrAWorkspace(t *testing.T) {
	urls := []string{alpha, beta, gamma, "https://delta"}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(all ...string) []string {
			return slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(2) == 0 })
		}
		listed := sets.New(some(urls...)...)
		records := ShardRecords{Recorded: sets.New(some(urls...)...), Retired: sets.New(some(some(urls...)...)...)}
		var followed []Shard
		for _, url := range some(urls...) {
			// The pass before this one has dropped those that were retired by then.
			if !records.Retired.Has(url) {
				followed = append(followed, Shard{URL: url, Workspaces: some("a", "b", "c")})
			}
		}

		got := shardsToFollow(listed, records, followed)
		kept := sets.New(got...)
		if dropped := records.Recorded.Union(listed).Difference(records.Retired).Difference(kept); dropped.Len() > 0 {
			t.Fatalf("seed %d: dropped %q", seed, sets.List(dropped))
		}
		if kept.Len() != len(got) || kept.Intersection(records.Retired).Len() > 0 {
			t.Fatalf("seed %d: %q has a shard twice, or one of the retired %q", seed, got, sets.List(records.Retired))
		}
		before, after := sets.New[string](), sets.New[string]()
		for _, shard := range followed {
			before.Insert(shard.Workspaces...)
			if kept.Has(shard.URL) {
				after.Insert(shard.Workspaces...)
			}
		}
		if !after.Equal(before) {
			t.Fatalf("seed %d: lost sight of %q", seed, sets.List(before.Difference(after)))
		}
	}
}

package main

import (
	"context"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/test/sandbox"
)

// shardJobs is how many each team runs.
const shardJobs = 150

// shardsResult is one run of teams whose workspaces are on shards other than the compute workspace's, or on that too.
type shardsResult struct {
	Setting string `json:"setting"`
	// Seconds is how long each team's jobs took, by its shard.
	Seconds    tally   `json:"seconds_by_shard"`
	ViewLagP99 float64 `json:"view_lag_p99_ms"`
	// CPU is for each job of all teams.
	CPU tally `json:"life_cpu_ms_per_job_by_process"`
}

// shardedFleet has a team on each of two shards. The compute workspace is on the root shard.
type shardedFleet struct {
	meter
	kcp   *sandbox.ShardedKCP
	teams map[string]*lives
}

func startShardedFleet(ctx context.Context, s *sandbox.Sandbox) (*shardedFleet, error) {
	workers, m, err := startClusters(ctx, s, 4, "east")
	if err != nil {
		return nil, err
	}
	f := &shardedFleet{meter: m, teams: map[string]*lives{}}
	if f.kcp, err = s.StartShardedKCP(ctx, "kcp"); err != nil {
		return nil, err
	}
	d := deployment{kcp: f.kcp.Proxy}
	if d.compute, err = d.kcp.Root.CreateWorkspaceOn(ctx, "compute", sandbox.RootShard); err != nil {
		return nil, err
	}
	// With quota to spare, a team whose shard hangs cannot hold what the other needs.
	if err := d.install(ctx, s, spareQuota, workers...); err != nil {
		return nil, err
	}
	for _, shard := range []string{sandbox.RootShard, sandbox.SecondShard} {
		team := &fleet{workers: workers}
		if team.user, err = d.addTenantOn(ctx, "team-"+shard, shard); err != nil {
			return nil, err
		}
		if err := create(ctx, team.user, newConfigMap()); err != nil {
			return nil, err
		}
		if f.teams[shard], err = team.followLives(ctx, shard); err != nil {
			return nil, err
		}
		if _, err := f.teams[shard].run(ctx, warmUpJobs); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func scaleShards(ctx context.Context, s *sandbox.Sandbox) error {
	f, err := startShardedFleet(ctx, s)
	if err != nil {
		return err
	}
	results := []shardsResult{{Setting: "second shard alone"}, {Setting: "both shards"}, {Setting: "root shard, while the second hangs"}}
	if err := f.measure(ctx, &results[0], sandbox.SecondShard); err != nil {
		return err
	}
	if err := f.measure(ctx, &results[1], sandbox.RootShard, sandbox.SecondShard); err != nil {
		return err
	}
	if err := f.hangSecond(ctx); err != nil {
		return err
	}
	if err := f.measure(ctx, &results[2], sandbox.RootShard); err != nil {
		return err
	}
	return save("shards.json", results)
}

// hangSecond pauses that shard while the hub has much to write there.
func (f *shardedFleet) hangSecond(ctx context.Context) error {
	if err := f.teams[sandbox.SecondShard].submit(ctx, shardJobs); err != nil {
		return err
	}
	return f.kcp.Shards[sandbox.SecondShard].Pause()
}

func (f *shardedFleet) measure(ctx context.Context, r *shardsResult, shards ...string) error {
	before, err := f.cpu()
	if err != nil {
		return err
	}
	took := make([]time.Duration, len(shards))
	var group errgroup.Group
	for i, shard := range shards {
		group.Go(func() (err error) {
			took[i], err = f.teams[shard].run(ctx, shardJobs)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := f.whenIdle(ctx, f.kcp.Shards[sandbox.RootShard].Name(), f.kcp.Shards[sandbox.SecondShard].Name()); err != nil {
		return err
	}
	after, err := f.cpu()
	r.CPU, r.Seconds = after.since(before, shardJobs*len(shards)), tally{}
	for i, shard := range shards {
		start, result := f.teams[shard].lagsOfLast(shardJobs)
		r.Seconds[shard] = took[i].Seconds()
		r.ViewLagP99 = max(r.ViewLagP99, percentile(start, 99), percentile(result, 99))
	}
	log.Printf("%+v", *r)
	return err
}

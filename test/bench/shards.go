package main

import (
	"context"

	"github.com/jobferry/jobferry/test/sandbox"
)

// shardJobs is how many each team runs.
const shardJobs = 150

// shardedFleet has a team on each of two shards, named as its shard is. The compute workspace is on the root shard.
type shardedFleet struct {
	teamFleet
	sharded *sandbox.ShardedKCP
}

func startShardedFleet(ctx context.Context, s *sandbox.Sandbox) (f *shardedFleet, err error) {
	f = &shardedFleet{teamFleet: teamFleet{teams: map[string]*lives{}}}
	if f.workers, f.meter, err = startClusters(ctx, s, 4, "east"); err != nil {
		return nil, err
	}
	if f.sharded, err = s.StartShardedKCP(ctx, "kcp"); err != nil {
		return nil, err
	}
	f.kcp = f.sharded.Proxy
	if f.compute, err = f.kcp.Root.CreateWorkspaceOn(ctx, "compute", sandbox.RootShard); err != nil {
		return nil, err
	}
	// With quota to spare, a team whose shard hangs cannot hold what the other needs.
	if err := f.install(ctx, s, spareQuota, f.workers...); err != nil {
		return nil, err
	}
	for _, shard := range []string{sandbox.RootShard, sandbox.SecondShard} {
		f.kcpProcesses = append(f.kcpProcesses, f.sharded.Shards[shard].Name())
		if err := f.addTeam(ctx, shard, shard); err != nil {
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
	results := []teamsResult{{Setting: "second shard alone"}, {Setting: "both shards"}, {Setting: "root shard, while the second hangs"}}
	if err := f.measure(ctx, &results[0], shardJobs, sandbox.SecondShard); err != nil {
		return err
	}
	if err := f.measure(ctx, &results[1], shardJobs, sandbox.RootShard, sandbox.SecondShard); err != nil {
		return err
	}
	if err := f.hangSecond(ctx); err != nil {
		return err
	}
	if err := f.measure(ctx, &results[2], shardJobs, sandbox.RootShard); err != nil {
		return err
	}
	return save("shards.json", results)
}

// hangSecond pauses that shard while the hub has much to write there.
func (f *shardedFleet) hangSecond(ctx context.Context) error {
	if err := f.teams[sandbox.SecondShard].submit(ctx, shardJobs); err != nil {
		return err
	}
	return f.sharded.Shards[sandbox.SecondShard].Pause()
}

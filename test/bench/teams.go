package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/test/sandbox"
)

// busyTeams share the sustained run's jobs and places.
const busyTeams = 10

// teamsResult is one run of teams that submit at once.
type teamsResult struct {
	Setting string `json:"setting"`
	// Seconds is how long each team's jobs took.
	Seconds    tally   `json:"seconds_by_team"`
	ViewLagP99 float64 `json:"view_lag_p99_ms"`
	// CPU is for each job of all teams.
	CPU tally `json:"life_cpu_ms_per_job_by_process"`
}

// teamFleet is jobferry with several teams, each in a workspace of its own.
type teamFleet struct {
	meter
	deployment
	workers []*sandbox.Cluster
	// kcpProcesses names the shards' processes.
	kcpProcesses []string
	teams        map[string]*lives
}

// startTeamFleet has the sustained run's clusters and quota, and no team yet.
func startTeamFleet(ctx context.Context, s *sandbox.Sandbox) (f *teamFleet, err error) {
	f = &teamFleet{kcpProcesses: []string{"kcp"}, teams: map[string]*lives{}}
	if f.workers, f.meter, err = startClusters(ctx, s, 4, "east", "west"); err != nil {
		return nil, err
	}
	f.deployment, err = deploy(ctx, s, places, f.workers...)
	return f, err
}

// addTeam takes a name that does not begin with another team's.
func (f *teamFleet) addTeam(ctx context.Context, teamName, shard string) (err error) {
	team := &fleet{workers: f.workers}
	if team.user, err = f.addTenantOn(ctx, "team-"+teamName, shard); err != nil {
		return err
	}
	if err := create(ctx, team.user, newConfigMap()); err != nil {
		return err
	}
	if f.teams[teamName], err = team.followLives(ctx, teamName); err != nil {
		return err
	}
	_, err = f.teams[teamName].run(ctx, warmUpJobs)
	return err
}

// measure has each of some teams run a number of jobs.
func (f *teamFleet) measure(ctx context.Context, r *teamsResult, jobs int, teams ...string) error {
	before, err := f.cpu()
	if err != nil {
		return err
	}
	took := make([]time.Duration, len(teams))
	var group errgroup.Group
	for i, team := range teams {
		group.Go(func() (err error) {
			took[i], err = f.teams[team].run(ctx, jobs)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := f.whenIdle(ctx, f.kcpProcesses...); err != nil {
		return err
	}
	after, err := f.cpu()
	r.CPU, r.Seconds = after.since(before, jobs*len(teams)), tally{}
	var starts, results []float64
	for i, team := range teams {
		start, result := f.teams[team].lagsOfLast(jobs)
		starts, results = append(starts, start...), append(results, result...)
		r.Seconds[team] = took[i].Seconds()
	}
	r.ViewLagP99 = max(percentile(starts, 99), percentile(results, 99))
	log.Printf("%+v", *r)
	return err
}

func scaleTeams(ctx context.Context, s *sandbox.Sandbox) error {
	f, err := startTeamFleet(ctx, s)
	if err != nil {
		return err
	}
	for i := range busyTeams {
		if err := f.addTeam(ctx, fmt.Sprintf("t%02d", i), ""); err != nil {
			return err
		}
	}
	result := teamsResult{Setting: fmt.Sprint(busyTeams, " teams on one shard")}
	if err := f.measure(ctx, &result, max(*lifeJobs/busyTeams, 1), slices.Sorted(maps.Keys(f.teams))...); err != nil {
		return err
	}
	return save("teams.json", result)
}

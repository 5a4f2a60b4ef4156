//go:build simulation

package simulation

import (
	"context"
	"flag"
	goruntime "runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch"
	jobferrysync "github.com/jobferry/jobferry/pkg/sync"
)

var (
	firstSeed = flag.Uint64("simulation.seed", 0, "the seed of the first schedule")
	schedules = flag.Uint64("simulation.schedules", 10_000, "how many schedules to run; a single one prints its trace")
)

var programs = Programs{
	NewHub: func(p HubPorts) Hub {
		ports := dispatch.SimulatedPorts{Tenants: p.Tenants, Client: p.Client, Live: p.Client, Clock: p.Clock, Driver: p.Driver}
		return dispatch.NewSimulated(ports, dispatch.Options{ManageJobsWithoutQueueName: true, HeartbeatTimeout: HeartbeatTimeout})
	},
	NewSyncer: func(p SyncerPorts) Syncer {
		return jobferrysync.NewSimulated(jobferrysync.SimulatedPorts{
			Owner: p.Owner, Namespace: p.Namespace, KCP: p.KCP, Terms: p.Terms, Cluster: p.Cluster, Clock: p.Clock, Driver: p.Driver,
			Provide:     func(context.Context, *workload.Assignment, string) error { return nil },
			Undelivered: func(*workload.Assignment, string) string { return "" },
		})
	},
}

func TestPromises(t *testing.T) {
	// A schedule's memory is garbage within milliseconds, and collecting less often saves a third of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	began := time.Now()
	var next, jobs, faults atomic.Uint64
	var workers sync.WaitGroup
	for range goruntime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *schedules && !t.Failed(); i = next.Add(1) - 1 {
				seed := *firstSeed + i
				result := Run(programs, seed, nil)
				jobs.Add(uint64(result.Jobs))
				faults.Add(uint64(result.Faults))
				if result.Violation != nil {
					t.Errorf("%v\nTo see how: make simulate SEED=%d SCHEDULES=1", result.Violation, seed)
				}
			}
		})
	}
	workers.Wait()
	if *schedules == 1 {
		t.Log("\n" + traceOf(*firstSeed))
	}
	t.Logf("%d schedules, with %d jobs and %d faults, in %s", min(next.Load(), *schedules), jobs.Load(), faults.Load(), time.Since(began).Round(time.Second))
}

func traceOf(seed uint64) string {
	var trace strings.Builder
	Run(programs, seed, &trace)
	return trace.String()
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(200) {
		first := traceOf(seed)
		if diff := gocmp.Diff(first, traceOf(seed)); diff != "" || first == "" {
			t.Fatalf("seed %d (-first +second):\n%s", seed, diff)
		}
	}
}

// Command bench measures jobferry beside MultiKueue, and at scale. See docs/performance.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/jobferry/jobferry/test/sandbox"
)

const usage = "usage: bench [flags] compare | jobferry | direct | costs | fleet | finished | teams | shards | hub | syncer | dashboard | trace FILE"

var (
	outputDir    = flag.String("output", ".bench", "Where to write the results and the servers' logs.")
	burstJobs    = flag.Int("burst", 500, "Jobs in the burst. With 0, dispatch is not measured.")
	lifeJobs     = flag.Int("sustained", 1000, "Jobs in the sustained run. With 0, it is left out.")
	rounds       = flag.Int("rounds", 3, "How often the systems take turns.")
	pacedJobs    = flag.Int("paced", 21, "Jobs that are submitted one a second, for the latency.")
	fleetSize    = flag.Int("clusters", 100, "Simulated clusters in the fleet.")
	fleetTime    = flag.Duration("duration", 10*time.Minute, "How long the fleet is measured.")
	waitingJobs  = flag.Int("waiting", 10_000, "The most jobs that wait at the hub. It is also measured with 1,000 and 10,000, if those are fewer.")
	reserveAfter = flag.Duration("reserve-after", 0, "The setting of the queue that replays a trace.")
	noHistory    = flag.Bool("no-history", false, "Turn the hub's history off, to see what it costs.")
	profile      = flag.Bool("profile", false, "Write CPU profiles of kcp, the hub, a syncer and its API server during a second burst, and during the sustained run.")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	switch {
	case flag.NArg() == 2 && flag.Arg(0) == "trace" && *reserveAfter >= 0:
		return replayTrace(ctx, flag.Arg(1))
	case runtime.GOOS != "linux":
		return errors.New("the benchmarks read /proc, so they need Linux")
	case flag.NArg() != 1 || *burstJobs < 0 || *lifeJobs < 0 || *pacedJobs < 1 || *rounds < 1 || *fleetSize < 1 || *waitingJobs < 10:
		return errors.New(usage)
	}
	switch flag.Arg(0) {
	case "compare":
		return compare(ctx, jobferry, multiKueue)
	case "jobferry":
		return compare(ctx, jobferry)
	case "direct":
		return compare(ctx, direct)
	case "costs":
		return inSandbox(ctx, "costs", measureCosts)
	case "fleet":
		return inSandbox(ctx, "fleet", scaleFleet)
	case "finished":
		return inSandbox(ctx, "finished", scaleFinished)
	case "teams":
		return inSandbox(ctx, "teams", scaleTeams)
	case "shards":
		return inSandbox(ctx, "shards", scaleShards)
	case "hub":
		return inSandbox(ctx, "hub", scaleHub)
	case "dashboard":
		return inSandbox(ctx, "dashboard", scaleDashboard)
	case "syncer":
		return inSandbox(ctx, "syncer", scaleSyncer)
	}
	return errors.New(usage)
}

// inSandbox gives a measurement servers of its own, and stops them afterwards.
func inSandbox(ctx context.Context, name string, measure func(context.Context, *sandbox.Sandbox) error) error {
	s, err := sandbox.Open(filepath.Join(*outputDir, name), sandbox.Options{})
	if err != nil {
		return err
	}
	// An interrupted run may have left its data.
	if err := s.Down(); err != nil {
		return err
	}
	// The measurement's watches end before its servers do.
	ctx, cancel := context.WithCancel(ctx)
	err = measure(ctx, s)
	cancel()
	if err := errors.Join(err, s.Down()); err != nil {
		return fmt.Errorf("%s: %w\nThe servers' logs are in %s", name, err, filepath.Join(s.Dir, "logs"))
	}
	return nil
}

func save[T any](name string, results T) error {
	data, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	file := filepath.Join(*outputDir, name)
	fmt.Println("\nThe figures are in", file)
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

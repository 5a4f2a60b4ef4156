package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// result is one system's rounds, and the median of each of their figures.
type result struct {
	figures
	Least  figures `json:"least"`
	Most   figures `json:"most"`
	Rounds []round `json:"rounds"`
}

var measures = []struct {
	name string
	of   func(*figures) *float64
	// moreIsBetter says which way round the ratio is taken, so that above 1 always favours jobferry.
	moreIsBetter bool
}{
	{"burst dispatch, jobs/s", func(f *figures) *float64 { return &f.BurstJobsPerSecond }, true},
	{"submit to dispatch, median ms", func(f *figures) *float64 { return &f.LatencyP50 }, false},
	{"CPU per job of the burst, ms", func(f *figures) *float64 { return &f.CPUPerJob }, false},
	{"  of which idle use", func(f *figures) *float64 { return &f.IdleCPUPerJob }, false},
	{"API writes per job of the burst", func(f *figures) *float64 { return &f.WritesPerJob }, false},
	{"sustained, jobs/s", func(f *figures) *float64 { return &f.SustainedJobsPerSecond }, true},
	{"  until nothing more is written", func(f *figures) *float64 { return &f.SettledJobsPerSecond }, true},
	{"CPU for a job's life, ms", func(f *figures) *float64 { return &f.LifeCPUPerJob }, false},
	{"API writes for a job's life", func(f *figures) *float64 { return &f.LifeWritesPerJob }, false},
	{"the view's lag, p99 ms", func(f *figures) *float64 { return &f.ViewLagP99 }, false},
	{"  for a start", func(f *figures) *float64 { return &f.StartLagP99 }, false},
	{"  for a result", func(f *figures) *float64 { return &f.ResultLagP99 }, false},
	{"the view's lag, median ms", func(f *figures) *float64 { return &f.ViewLagP50 }, false},
}

func summarize(rounds []round) *result {
	r := &result{Rounds: rounds}
	for _, measure := range measures {
		var values []float64
		for i := range rounds {
			values = append(values, *measure.of(&rounds[i].figures))
		}
		*measure.of(&r.figures) = percentile(values, 50)
		*measure.of(&r.Least) = slices.Min(values)
		*measure.of(&r.Most) = slices.Max(values)
	}
	return r
}

// percentile returns the least of the values that so many percent of them do not exceed.
func percentile(values []float64, percent float64) float64 {
	rank := int(math.Ceil(percent * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[rank-1]
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

// printComparison prints our figures alone if the peer was not run. PeerBuild is empty for the pinned one.
func printComparison(out io.Writer, system string, ours, peer *result, peerBuild string) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nMEDIAN (LEAST TO MOST)\t%s\tMULTIKUEUE\tTIMES BETTER\n", strings.ToUpper(system))
	for _, measure := range measures {
		spread := func(r *result) string {
			return fmt.Sprintf("%.1f (%.1f to %.1f)", *measure.of(&r.figures), *measure.of(&r.Least), *measure.of(&r.Most))
		}
		switch {
		case *measure.of(&ours.Most) == 0:
			// Its run was left out.
		case peer == nil:
			fmt.Fprintf(table, "%s\t%s\t-\t-\n", measure.name, spread(ours))
		default:
			ratio := *measure.of(&ours.figures) / *measure.of(&peer.figures)
			if !measure.moreIsBetter {
				ratio = 1 / ratio
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%.1f\n", measure.name, spread(ours), spread(peer), ratio)
		}
	}
	_ = table.Flush()

	switch {
	case peer == nil:
	case peerBuild == "":
		fmt.Fprintln(out, "\nThis MultiKueue is throttled to 5 requests a second towards each worker. KUEUE= names a build that is not.")
	default:
		fmt.Fprintln(out, "\nMultiKueue is the build", peerBuild)
	}
}

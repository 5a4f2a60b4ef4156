package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/jobferry/jobferry/test/bench/internal/trace"
)

// replayTrace needs no server.
func replayTrace(ctx context.Context, path string) error {
	log, err := readTrace(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	waits, err := trace.Replay(ctx, log, *reserveAfter)
	if err != nil {
		return err
	}
	const hour = 3600
	fmt.Printf("%d jobs on %d nodes; %d more lack a size, a run time or a limit\n", waits.Jobs, log.Nodes, log.Skipped)
	fmt.Printf("Mean bounded slowdown  %.1f\n", waits.MeanBoundedSlowdown)
	fmt.Printf("Mean wait              %.2f h\n", waits.Mean/hour)
	fmt.Printf("Large jobs' mean wait  %.2f h\n", waits.LargeMean/hour)
	fmt.Printf("Longest wait           %.2f h\n", waits.Max/hour)
	if err := os.MkdirAll(*outputDir, 0o755); err != nil {
		return err
	}
	return save("trace.json", waits)
}

func readTrace(path string) (*trace.Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var text io.Reader = file
	if filepath.Ext(path) == ".gz" {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, fmt.Errorf("%w; only a gzipped log may be named *.gz", err)
		}
	}
	return trace.Parse(text)
}

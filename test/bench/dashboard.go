package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	dashboardJobs = 10_000
	// The visits last long enough for several refreshes of the list to fall among them.
	dashboardVisits = 60
	visitPause      = 700 * time.Millisecond
)

// jobsPages are visited in turn. Each has the jobs that it must say it is among.
var jobsPages = []struct{ address, total string }{
	{"jobs", "of 10,000"},
	{"jobs?sort=position&page=150", "of 10,000"},
	{"jobs?sort=-name&state=Waiting", "of 9,999"},
	{"jobs?name=job-99", "of 111"},
}

// dashboardResult describes the jobs page for one viewer, in seconds.
type dashboardResult struct {
	Viewer string `json:"viewer"`
	// FirstList is from when the command prints its address until a page has the jobs. The pages before say that they are being read.
	FirstList float64 `json:"first_list_s"`
	// FirstHistory is the same for the past jobs, from when they are first asked for.
	FirstHistory float64 `json:"first_history_s"`
	// Median and Slowest are of the visits after that.
	Median  float64 `json:"median_s"`
	Slowest float64 `json:"slowest_s"`
}

// scaleDashboard has all the jobs in one namespace, so that a tenant's list is as long as the provider's.
func scaleDashboard(ctx context.Context, s *sandbox.Sandbox) error {
	b, err := newBacklog(ctx, s, 1)
	if err != nil {
		return err
	}
	log.Printf("Submitting %d jobs", dashboardJobs)
	backlog := &backlogResult{Jobs: dashboardJobs}
	for _, step := range []func(context.Context, *backlogResult) error{b.grow, b.list} {
		if err := step(ctx, backlog); err != nil {
			return err
		}
	}
	log.Printf("list --all-workspaces takes %.1f s", backlog.List)

	results := []dashboardResult{{Viewer: "provider"}, {Viewer: "tenant"}}
	for i, viewer := range []sandbox.Access{b.compute.Admin, b.tenants[0]} {
		if err := timeDashboard(ctx, s, viewer, &results[i]); err != nil {
			return err
		}
		fmt.Printf("%+v\n", results[i])
	}
	if err := save("dashboard.json", results); err != nil {
		return err
	}
	if slices.ContainsFunc(results, func(r dashboardResult) bool { return r.Slowest >= 1 }) {
		return errors.New("a visit took a second or more")
	}
	return nil
}

func timeDashboard(ctx context.Context, s *sandbox.Sandbox, viewer sandbox.Access, r *dashboardResult) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	command := s.Kubectl(ctx, viewer, "kcp", "workload", "dashboard", "--open=false")
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	// It ends only when it is killed.
	defer func() { cancel(); _ = command.Wait() }()
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the dashboard printed no address: %w", err)
	}
	address = strings.TrimSpace(address)

	if r.FirstList, _, err = visit(ctx, address+"jobs", "of 10,000"); err != nil {
		return err
	}
	var times []float64
	for i := range dashboardVisits {
		page := jobsPages[i%len(jobsPages)]
		seconds, requests, err := visit(ctx, address+page.address, page.total)
		if err != nil {
			return err
		} else if requests > 1 {
			return fmt.Errorf("%s came without its jobs", page.address)
		}
		times = append(times, seconds)
		time.Sleep(visitPause)
	}
	slices.Sort(times)
	r.Median, r.Slowest = times[len(times)/2], times[len(times)-1]
	r.FirstHistory, _, err = visit(ctx, address+"jobs?show=past", "of 5,000")
	return err
}

// visit asks for a page until it has a text.
func visit(ctx context.Context, address, text string) (seconds float64, requests int, err error) {
	for began := time.Now(); ; {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return 0, 0, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, 0, err
		}
		page, err := io.ReadAll(response.Body)
		requests++
		switch err := errors.Join(err, response.Body.Close()); {
		case err != nil || strings.Contains(string(page), text):
			return time.Since(began).Seconds(), requests, err
		case !strings.Contains(string(page), "Reading…"):
			return 0, 0, fmt.Errorf("the page lacks %q:\n%.4000s", text, page)
		}
	}
}

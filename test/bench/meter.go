package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/discovery"

	"github.com/jobferry/jobferry/test/sandbox"
)

// tally holds amounts by name.
type tally map[string]float64

func (t tally) sum() (total float64) {
	for _, amount := range t {
		total += amount
	}
	return total
}

// since returns what was added after an earlier reading, divided by a number of jobs.
func (t tally) since(earlier tally, per int) tally {
	added := tally{}
	for name, amount := range t {
		if amount != earlier[name] {
			added[name] = (amount - earlier[name]) / float64(per)
		}
	}
	return added
}

// meter reads what a sandbox's processes have used.
type meter struct {
	sandbox *sandbox.Sandbox
	// servers reach the /metrics of every API server, by name.
	servers map[string]sandbox.Access
	// mayBeStopped names the processes that a measurement stops on purpose.
	mayBeStopped []string
}

// cpu returns each process's user and system time in milliseconds, and the benchmark's own.
func (m meter) cpu() (tally, error) {
	processes, err := m.sandbox.Processes()
	if err != nil {
		return nil, err
	}
	pids := map[string]int{"bench": os.Getpid()}
	for _, p := range processes {
		// Any other that has ended has crashed, and would take its CPU out of the sum.
		if !slices.Contains(m.mayBeStopped, p.Name()) || p.State() != sandbox.Stopped {
			pids[p.Name()] = p.PID()
		}
	}
	used := tally{}
	for name, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return nil, fmt.Errorf("%s has exited: %w", name, err)
		}
		// After the name in brackets, utime and stime are the 12th and 13th fields, in hundredths of a second.
		for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:13] {
			ticks, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return nil, err
			}
			used[name] += ticks * 10
		}
	}
	return used, nil
}

// peakMiB returns the most memory that a process has had resident.
func peakMiB(process *sandbox.Process) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(rest, &kiB)
	return kiB / 1024, err
}

var requestCount = regexp.MustCompile(`^apiserver_request_total\{.*[,{]resource="([^"]+)".*subresource="([^"]*)",verb="(POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)".*\} (\S+)`)

// writes returns the write requests that the API servers have answered, failed ones included. It
// leaves out heartbeats, which come with time and not with jobs, and reviews, which store nothing.
func (m meter) writes(ctx context.Context) (tally, error) {
	counted := tally{}
	for name, access := range m.servers {
		client, err := discovery.NewDiscoveryClientForConfig(access.Config)
		if err != nil {
			return nil, err
		}
		text, err := client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the metrics of %s: %w", name, err)
		}
		// Line by line, because searching megabytes of metrics would show in the CPU that is measured.
		for line := range strings.Lines(string(text)) {
			match := requestCount.FindStringSubmatch(line)
			if match == nil {
				continue
			}
			resource, subresource, verb := match[1], match[2], match[3]
			if resource == "leases" || strings.HasSuffix(resource, "reviews") {
				continue
			}
			count, err := strconv.ParseFloat(match[4], 64)
			if err != nil {
				return nil, err
			}
			if name == "kcp" && throughVirtualWorkspace(resource, verb) {
				count, verb = count/2, strings.Replace(verb, "PUT", "PATCH", 1)
			}
			counted[fmt.Sprintf("%s: %s %s", name, verb, strings.TrimSuffix(resource+"/"+subresource, "/"))] += count
		}
	}
	return counted, nil
}

// throughVirtualWorkspace picks out the hub's writes to a tenant's objects. kcp counts each twice: as
// it arrives, and as kcp passes it on to itself, a PATCH as a PUT.
func throughVirtualWorkspace(resource, verb string) bool {
	return resource == "workloads" || resource == "events" || (resource == "jobs" || resource == "localqueues") && verb != "POST"
}

// reading is both meters at one time.
type reading struct{ cpu, writes tally }

// quietPeriod is longer than any delay with which either system gathers its writes.
const quietPeriod = 5 * time.Second

// whenQuiet returns the first reading after which nothing was written for the quietPeriod.
func (m meter) whenQuiet(ctx context.Context) (last reading, err error) {
	for {
		var now reading
		if now.cpu, err = m.cpu(); err != nil {
			return now, err
		}
		if now.writes, err = m.writes(ctx); err != nil {
			return now, err
		}
		if last.writes != nil && now.writes.sum() == last.writes.sum() {
			return last, nil
		}
		last = now
		if err := sleep(ctx, quietPeriod); err != nil {
			return now, err
		}
	}
}

// whenIdle returns once some processes have each used less than a fifth of a core for the quietPeriod.
func (m meter) whenIdle(ctx context.Context, processes ...string) error {
	for {
		before, err := m.cpu()
		if err != nil {
			return err
		}
		if err := sleep(ctx, quietPeriod); err != nil {
			return err
		}
		after, err := m.cpu()
		cores := after.since(before, int(quietPeriod.Milliseconds()))
		isBusy := func(process string) bool { return cores[process] >= 0.2 }
		if err != nil || !slices.ContainsFunc(processes, isBusy) {
			return err
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

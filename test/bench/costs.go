package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"text/tabwriter"
	"time"

	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/test/sandbox"
)

// costSamples is how often each request is sent. So many fit between two of kcp's garbage collections, each of
// which takes as long as hundreds of requests.
const costSamples = 250

// cost is what one kind of request takes of kcp and its etcd.
type cost struct {
	Request string  `json:"request"`
	CPU     float64 `json:"cpu_ms"`
}

// priceList sends requests to a kcp that has nothing else to do.
type priceList struct {
	meter
	// kcp reaches its profiles.
	kcp *rest.Config
	// idle is what kcp and its etcd use in a second without work, in milliseconds.
	idle  float64
	costs []cost
}

func (p *priceList) used() (float64, error) {
	cpu, err := p.cpu()
	return cpu["kcp"] + cpu["kcp-etcd"], err
}

// during returns the milliseconds of CPU that some work takes, with what kcp's own controllers do about it.
func (p *priceList) during(ctx context.Context, work func() error) (float64, error) {
	if _, err := collectGarbage(ctx, p.kcp); err != nil {
		return 0, err
	}
	began := time.Now()
	before, err := p.used()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	if err := sleep(ctx, time.Second); err != nil {
		return 0, err
	}
	after, err := p.used()
	return after - before - p.idle*time.Since(began).Seconds(), err
}

func (p *priceList) measureIdle(ctx context.Context) error {
	const seconds = 10
	used, err := p.during(ctx, func() error { return sleep(ctx, (seconds-1)*time.Second) })
	p.idle = used / seconds
	return err
}

func (p *priceList) add(ctx context.Context, requests ...request) error {
	for _, r := range requests {
		if err := p.addOne(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

func (p *priceList) addOne(ctx context.Context, r request) error {
	// It ends any watch that the request needs.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.prepare != nil {
		if _, err := p.during(ctx, func() error { return r.prepare(ctx) }); err != nil {
			return err
		}
	}
	used, err := p.during(ctx, func() error { return inParallel(ctx, 0, costSamples, r.send) })
	p.costs = append(p.costs, cost{r.name, used / costSamples})
	log.Printf("%s: %.1f ms", r.name, used/costSamples)
	return err
}

// measureCosts runs one job, and then repeats the requests of its life with the hub and the syncer stopped.
func measureCosts(ctx context.Context, s *sandbox.Sandbox) error {
	cluster, err := s.StartCluster(ctx, sandbox.ClusterOptions{Name: "east", Nodes: sandbox.Nodes{Count: 1}})
	if err != nil {
		return err
	}
	d, err := deploy(ctx, s, spareQuota, cluster)
	if err != nil {
		return err
	}
	life, err := recordLife(ctx, d)
	if err != nil {
		return err
	}
	prices := &priceList{kcp: d.kcpMetrics.Config, meter: meter{sandbox: s, mayBeStopped: []string{"hub", "syncer-east"}}}
	if err := d.syncers[0].Stop(); err != nil {
		return err
	}
	if err := prices.measureIdle(ctx); err != nil {
		return err
	}
	if err := prices.add(ctx, life.dryRun("Check a new job, with the two webhook calls")); err != nil {
		return err
	}
	if err := d.hub.Stop(); err != nil {
		return err
	}
	if err := prices.add(ctx, life.requests()...); err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nREQUEST\tCPU OF KCP AND ETCD, MS")
	for _, c := range prices.costs {
		fmt.Fprintf(table, "%s\t%.1f\n", c.Request, c.CPU)
	}
	_ = table.Flush()
	return save("costs.json", prices.costs)
}

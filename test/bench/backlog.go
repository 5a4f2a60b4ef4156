package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	workspaces = 50
	idlePeriod = 30 * time.Second
)

// backlogResult describes the hub with a number of waiting jobs.
type backlogResult struct {
	Jobs int `json:"jobs"`
	// CatchUp is from the first of the added jobs until all have their Workload, status and events.
	CatchUp float64 `json:"catch_up_s"`
	// CPU is what each of those jobs has taken of each process by then.
	CPU            tally   `json:"cpu_ms_per_added_job_by_process"`
	PeakMiB        float64 `json:"peak_mib"`
	HeapMiB        float64 `json:"heap_mib"`
	IdleWrites     float64 `json:"idle_writes"`
	OneFreedWrites float64 `json:"writes_for_one_freed"`
	// Restart is from the start of a new process until it has dispatched a job.
	Restart        float64 `json:"restart_to_dispatch_s"`
	RestartWrites  float64 `json:"restart_writes"`
	RestartPeakMiB float64 `json:"restart_peak_mib"`
	// List is how long the provider's list of all jobs takes after that, when the submitters come from the store.
	List float64 `json:"list_s"`
	// Takeover is from a standby's winning the Lease until it has dispatched a job, and Handover from the leader's stop.
	Takeover       float64 `json:"takeover_to_dispatch_s"`
	Handover       float64 `json:"handover_to_dispatch_s"`
	StandbyHeapMiB float64 `json:"standby_heap_mib"`
}

// backlog is one ClusterQueue that every workspace shares, with quota for a few jobs.
type backlog struct {
	deployment
	meter
	sandbox    *sandbox.Sandbox
	tenants    []sandbox.Access
	dispatches *sightings
	quota      int64
	submitted  int
}

// newBacklog has no jobs yet. Its watches end with the context.
func newBacklog(ctx context.Context, s *sandbox.Sandbox, workspaces int) (*backlog, error) {
	workers, m, err := startClusters(ctx, s, 0, "east", "west")
	if err != nil {
		return nil, err
	}
	m.mayBeStopped = []string{"hub", "standby"}
	b := &backlog{meter: m, sandbox: s, quota: 1}
	if b.deployment, err = deploy(ctx, s, b.quota, workers...); err != nil {
		return nil, err
	}
	m.servers["kcp"] = b.kcpMetrics
	if b.dispatches, err = watchDispatches(ctx, workers...); err != nil {
		return nil, err
	}
	log.Printf("Onboarding %d workspaces", workspaces)
	b.tenants = make([]sandbox.Access, workspaces)
	return b, inParallel(ctx, 0, workspaces, func(ctx context.Context, i int) (err error) {
		b.tenants[i], err = b.addTenant(ctx, fmt.Sprint("team-", i))
		return err
	})
}

func scaleHub(ctx context.Context, s *sandbox.Sandbox) error {
	b, err := newBacklog(ctx, s, workspaces)
	if err != nil {
		return err
	}

	var results []*backlogResult
	for _, jobs := range []int{1000, 10_000} {
		if jobs < *waitingJobs {
			results = append(results, &backlogResult{Jobs: jobs})
		}
	}
	results = append(results, &backlogResult{Jobs: *waitingJobs})
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nJOBS\tCATCH UP, S\tPEAK MIB\tIDLE WRITES\tWRITES FOR ONE FREED\tRESTART, S\tITS WRITES\tITS PEAK MIB\tLIST, S\tTAKEOVER, S")
	for _, r := range results {
		for _, step := range []func(context.Context, *backlogResult) error{b.grow, b.idle, b.freeOne, b.takeOver, b.restart, b.list} {
			if err := step(ctx, r); err != nil {
				return err
			}
			log.Printf("%+v", *r)
		}
		fmt.Fprintf(table, "%d\t%.0f\t%.0f\t%.0f\t%.0f\t%.1f\t%.0f\t%.0f\t%.1f\t%.1f\n",
			r.Jobs, r.CatchUp, r.PeakMiB, r.IdleWrites, r.OneFreedWrites, r.Restart, r.RestartWrites, r.RestartPeakMiB, r.List, r.Takeover)
	}
	_ = table.Flush()
	return save("hub.json", results)
}

func (b *backlog) grow(ctx context.Context, r *backlogResult) error {
	before, err := b.cpu()
	if err != nil {
		return err
	}
	began, added := time.Now(), r.Jobs-b.submitted
	err = inParallel(ctx, b.submitted, r.Jobs, func(ctx context.Context, i int) error {
		return create(ctx, b.tenants[i%len(b.tenants)], newJob(fmt.Sprint("job-", i)))
	})
	if b.submitted = r.Jobs; err != nil {
		return err
	}
	after, err := b.whenQuiet(ctx)
	if err != nil {
		return err
	}
	r.CPU = after.cpu.since(before, added)
	r.CatchUp = (time.Since(began) - quietPeriod).Seconds()
	if r.PeakMiB, err = peakMiB(b.hub.Process); err != nil {
		return err
	}
	heap, err := liveHeap(ctx, b.sandbox, "hub", fmt.Sprint(r.Jobs, "-waiting"))
	r.HeapMiB = heap / (1 << 20)
	return err
}

// writesOf counts the writes that follow from an action, until they cease.
func (b *backlog) writesOf(ctx context.Context, act func() error) (float64, error) {
	before, err := b.writes(ctx)
	if err != nil {
		return 0, err
	}
	if err := act(); err != nil {
		return 0, err
	}
	after, err := b.whenQuiet(ctx)
	log.Println("Writes:", after.writes.since(before, 1))
	return after.writes.since(before, 1).sum(), err
}

func (b *backlog) idle(ctx context.Context, r *backlogResult) (err error) {
	r.IdleWrites, err = b.writesOf(ctx, func() error { return sleep(ctx, idlePeriod) })
	return err
}

// admitOneMore raises the quota by one job, and returns when that job was dispatched.
func (b *backlog) admitOneMore(ctx context.Context, then func() error) (time.Time, error) {
	b.quota++
	_, raised := newQueue(b.quota)
	queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	before := queue.DeepCopy()
	queue.Spec = raised.Spec
	if err := b.compute.Admin.Client.Patch(ctx, queue, client.MergeFrom(before)); err != nil {
		return time.Time{}, err
	}
	if err := then(); err != nil {
		return time.Time{}, err
	}
	return b.dispatches.await(ctx, int(b.quota))
}

func (b *backlog) freeOne(ctx context.Context, r *backlogResult) (err error) {
	r.OneFreedWrites, err = b.writesOf(ctx, func() error {
		_, err := b.admitOneMore(ctx, func() error { return nil })
		return err
	})
	return err
}

// takeOver leaves no hub running.
func (b *backlog) takeOver(ctx context.Context, r *backlogResult) error {
	standby, err := b.compute.StartHub(ctx, hubOptions(b.sandbox, "standby"))
	if err != nil {
		return err
	}
	if err := b.whenIdle(ctx, "standby", "kcp"); err != nil {
		return err
	}
	heap, err := liveHeap(ctx, b.sandbox, "standby", fmt.Sprint(r.Jobs, "-waiting"))
	if err != nil {
		return err
	}
	r.StandbyHeapMiB = heap / (1 << 20)

	stopped := time.Now()
	if err := b.hub.Stop(); err != nil {
		return err
	}
	dispatched, err := b.admitOneMore(ctx, func() error { return nil })
	if err != nil {
		return err
	}
	var lease coordinationv1.Lease
	if err := b.compute.Admin.Client.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &lease); err != nil {
		return err
	}
	r.Takeover = dispatched.Sub(lease.Spec.AcquireTime.Time).Seconds()
	r.Handover = dispatched.Sub(stopped).Seconds()
	if _, err := b.whenQuiet(ctx); err != nil {
		return err
	}
	return standby.Stop()
}

// restart follows takeOver.
func (b *backlog) restart(ctx context.Context, r *backlogResult) (err error) {
	r.RestartWrites, err = b.writesOf(ctx, func() error {
		var launched time.Time
		dispatched, err := b.admitOneMore(ctx, func() error { launched = time.Now(); return b.hub.Launch() })
		r.Restart = dispatched.Sub(launched).Seconds()
		return err
	})
	if err == nil {
		r.RestartPeakMiB, err = peakMiB(b.hub.Process)
	}
	return err
}

func (b *backlog) list(ctx context.Context, r *backlogResult) error {
	began := time.Now()
	table, err := sandbox.Output(b.sandbox.Kubectl(ctx, b.compute.Admin, "kcp", "workload", "list", "--all-workspaces", "--no-headers"))
	if err != nil {
		return err
	}
	r.List = time.Since(began).Seconds()
	log.Printf("The list has %d jobs whose submitter is unknown", strings.Count(table, " unknown "))
	if rows := strings.Count(table, "\n"); rows != r.Jobs {
		return fmt.Errorf("the list has %d jobs of %d", rows, r.Jobs)
	}
	return nil
}

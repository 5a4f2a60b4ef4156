package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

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
	CatchUp        float64 `json:"catch_up_s"`
	PeakMiB        float64 `json:"peak_mib"`
	IdleWrites     float64 `json:"idle_writes"`
	OneFreedWrites float64 `json:"writes_for_one_freed"`
	// Restart is from the start of a new process until it has dispatched a job.
	Restart        float64 `json:"restart_to_dispatch_s"`
	RestartWrites  float64 `json:"restart_writes"`
	RestartPeakMiB float64 `json:"restart_peak_mib"`
	// List is how long the provider's list of all jobs takes after that, when the submitters come from the store.
	List float64 `json:"list_s"`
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

	results := []*backlogResult{{Jobs: 1000}, {Jobs: 10_000}}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nJOBS\tCATCH UP, S\tPEAK MIB\tIDLE WRITES\tWRITES FOR ONE FREED\tRESTART, S\tITS WRITES\tITS PEAK MIB\tLIST, S")
	for _, r := range results {
		for _, step := range []func(context.Context, *backlogResult) error{b.grow, b.idle, b.freeOne, b.restart, b.list} {
			if err := step(ctx, r); err != nil {
				return err
			}
			log.Printf("%+v", *r)
		}
		fmt.Fprintf(table, "%d\t%.0f\t%.0f\t%.0f\t%.0f\t%.1f\t%.0f\t%.0f\t%.1f\n",
			r.Jobs, r.CatchUp, r.PeakMiB, r.IdleWrites, r.OneFreedWrites, r.Restart, r.RestartWrites, r.RestartPeakMiB, r.List)
	}
	_ = table.Flush()
	return save("hub.json", results)
}

func (b *backlog) grow(ctx context.Context, r *backlogResult) error {
	began := time.Now()
	err := inParallel(ctx, b.submitted, r.Jobs, func(ctx context.Context, i int) error {
		return create(ctx, b.tenants[i%len(b.tenants)], newJob(fmt.Sprint("job-", i)))
	})
	if b.submitted = r.Jobs; err != nil {
		return err
	}
	if _, err := b.whenQuiet(ctx); err != nil {
		return err
	}
	r.CatchUp = (time.Since(began) - quietPeriod).Seconds()
	r.PeakMiB, err = peakMiB(b.hub.Process)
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

func (b *backlog) restart(ctx context.Context, r *backlogResult) (err error) {
	if err := b.hub.Stop(); err != nil {
		return err
	}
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

// syncerResult describes a syncer whose jobs each have a running pod.
type syncerResult struct {
	Jobs    int     `json:"jobs"`
	PeakMiB float64 `json:"peak_mib"`
	// ForeignMiB is the size of the Secrets and ConfigMaps that were then added to the cluster.
	ForeignMiB         float64 `json:"foreign_mib"`
	PeakMiBWithForeign float64 `json:"peak_mib_with_foreign"`
}

func scaleSyncer(ctx context.Context, s *sandbox.Sandbox) error {
	const foreignObjects, foreignSize = 2000, 100 << 10
	r := syncerResult{Jobs: 1000, ForeignMiB: foreignObjects * foreignSize / float64(1<<20)}
	cluster, err := s.StartCluster(ctx, sandbox.ClusterOptions{Name: "east", Nodes: sandbox.Nodes{Count: 12}})
	if err != nil {
		return err
	}
	d, err := deploy(ctx, s, spareQuota, cluster)
	if err != nil {
		return err
	}
	t := &trial{fleet: &fleet{meter: meter{s, map[string]sandbox.Access{"kcp": d.kcpMetrics, "east": cluster.Admin}}}}
	if t.user, err = d.addTenant(ctx, "team"); err != nil {
		return err
	}
	if t.dispatches, err = watchDispatches(ctx, cluster); err != nil {
		return err
	}
	peakWhenQuiet := func() (float64, error) {
		if _, err := t.whenQuiet(ctx); err != nil {
			return 0, err
		}
		return peakMiB(d.syncers[0].Process)
	}

	log.Printf("Running %d jobs", r.Jobs)
	if _, err := t.submit(ctx, r.Jobs); err != nil {
		return err
	}
	if r.PeakMiB, err = peakWhenQuiet(); err != nil {
		return err
	}
	content := strings.Repeat("x", foreignSize)
	err = inParallel(ctx, 0, foreignObjects/2, func(ctx context.Context, i int) error {
		meta, data := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("foreign-", i)}, map[string]string{"data": content}
		return create(ctx, cluster.Admin, &corev1.Secret{ObjectMeta: meta, StringData: data}, &corev1.ConfigMap{ObjectMeta: meta, Data: data})
	})
	if err != nil {
		return err
	}
	if r.PeakMiBWithForeign, err = peakWhenQuiet(); err != nil {
		return err
	}
	fmt.Printf("\nWith %d jobs the syncer's peak is %.0f MiB, and %.0f MiB after %.0f MiB of others' Secrets and ConfigMaps.\n", r.Jobs, r.PeakMiB, r.PeakMiBWithForeign, r.ForeignMiB)
	return save("syncer.json", r)
}

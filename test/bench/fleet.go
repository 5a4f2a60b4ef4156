package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/sandbox"
)

// fleetResult describes kcp and a hub with many busy clusters, and no job.
type fleetResult struct {
	Clusters  int     `json:"clusters"`
	Seconds   float64 `json:"seconds"`
	ReportKiB float64 `json:"report_kib"`
	// ReportInterval is the time between two reports of one cluster.
	ReportInterval float64 `json:"report_interval_s"`
	// EtcdMiB is the size of the database's file at the end, which is never less than it has been.
	EtcdMiB    float64 `json:"etcd_mib"`
	Cores      tally   `json:"cores_by_process"`
	HubPeakMiB float64 `json:"hub_peak_mib"`
	KCPPeakMiB float64 `json:"kcp_peak_mib"`
	KCPHeapMiB float64 `json:"kcp_heap_mib"`
	// Failures counts the heartbeats and reports that kcp did not take.
	Failures int64 `json:"failures"`
	// Ready counts the SyncTargets that are, at the end.
	Ready int `json:"ready"`
	// Dispatch is the median time from a job's submission to its start on the real cluster, after that.
	Dispatch float64 `json:"latency_p50_ms"`
}

// largeFleet is one real cluster and many simulated ones.
type largeFleet struct {
	deployment
	*trial
	simulated []*simulatedSyncer
}

func scaleFleet(ctx context.Context, s *sandbox.Sandbox) error {
	workers, m, err := startClusters(ctx, s, 0, "east")
	if err != nil {
		return err
	}
	f := &largeFleet{trial: &trial{fleet: &fleet{meter: m}}}
	if f.deployment, err = deploy(ctx, s, spareQuota, workers...); err != nil {
		return err
	}
	if f.user, err = f.addTenant(ctx, "team"); err != nil {
		return err
	}
	if f.dispatches, err = watchDispatches(ctx, workers...); err != nil {
		return err
	}
	if *profile {
		f.profiled = map[string]*rest.Config{"kcp": f.kcpMetrics.Config, "hub": {Host: profileAddress(s, "hub").HTTP()}}
	}
	status, err := f.join(ctx)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	for _, syncer := range f.simulated {
		group.Go(func() error { return syncer.run(ctx, status) })
	}
	r := fleetResult{Clusters: *fleetSize}
	group.Go(func() error {
		defer stop()
		return f.measure(ctx, &r)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("\n%+v\n", r)
	return save("fleet.json", r)
}

// join returns the part of the real cluster's status that its syncer reports with the capacity.
func (f *largeFleet) join(ctx context.Context) (status workload.SyncTargetStatus, err error) {
	admin := f.compute.Admin
	var imports apiresource.APIResourceImportList
	if err := admin.Client.List(ctx, &imports); err != nil {
		return status, err
	}
	east := &workload.SyncTarget{}
	if err := admin.Client.Get(ctx, client.ObjectKey{Name: "east"}, east); err != nil {
		return status, err
	}
	// The hub weighs every cluster for a job, and then picks the one that can run it.
	preferred := east.DeepCopy()
	preferred.Spec.Preference = 1
	if err := admin.Client.Patch(ctx, preferred, client.MergeFrom(east)); err != nil {
		return status, err
	}

	log.Printf("Joining %d clusters", *fleetSize)
	nodes := newNodes()
	for i := range *fleetSize {
		target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("simulated-", i)}}
		syncer := &simulatedSyncer{kcp: admin, target: target, nodes: nodes, random: rand.New(rand.NewPCG(uint64(i), 0))}
		if err := syncer.join(ctx, imports.Items); err != nil {
			return status, err
		}
		f.simulated = append(f.simulated, syncer)
	}
	status = east.Status
	status.Conditions, status.SyncedResources, status.ReportBytesPerSecond = nil, nil, 0
	return status, nil
}

func (f *largeFleet) sent() (reports, bytes int64) {
	for _, syncer := range f.simulated {
		reports += syncer.reports.Load()
		bytes += syncer.bytes.Load()
	}
	return reports, bytes
}

func (f *largeFleet) measure(ctx context.Context, r *fleetResult) error {
	// By then every cluster has reported once.
	if err := sleep(ctx, 70*time.Second); err != nil {
		return err
	}
	log.Printf("Measuring for %s", *fleetTime)
	reportsBefore, bytesBefore := f.sent()
	before, err := f.cpu()
	if err != nil {
		return err
	}
	if err := f.writeProfiles(ctx, []phase{{"fleet", 30}}, func() error { return sleep(ctx, *fleetTime) }); err != nil {
		return err
	}
	after, err := f.cpu()
	if err != nil {
		return err
	}
	reports, bytes := f.sent()
	r.Seconds = fleetTime.Seconds()
	r.Cores = after.since(before, int(fleetTime.Milliseconds()))
	r.ReportKiB = float64(bytes-bytesBefore) / float64(reports-reportsBefore) / 1024
	r.ReportInterval = r.Seconds * float64(r.Clusters) / float64(reports-reportsBefore)
	for _, syncer := range f.simulated {
		r.Failures += syncer.failures.Load()
	}
	if err := f.measureSizes(ctx, r); err != nil {
		return err
	}

	var latency round
	err = f.measureLatency(ctx, &latency)
	r.Dispatch = latency.LatencyP50
	return err
}

func (f *largeFleet) measureSizes(ctx context.Context, r *fleetResult) error {
	database, err := os.Stat(f.kcp.Database())
	if err != nil {
		return err
	}
	r.EtcdMiB = float64(database.Size()) / (1 << 20)
	if r.HubPeakMiB, err = peakMiB(f.hub.Process); err != nil {
		return err
	}
	if r.KCPPeakMiB, err = peakMiB(f.kcp.Process); err != nil {
		return err
	}
	heap, err := collectGarbage(ctx, f.kcpMetrics.Config)
	if err != nil {
		return err
	}
	r.KCPHeapMiB = heap / (1 << 20)
	var targets workload.SyncTargetList
	err = f.compute.Admin.Client.List(ctx, &targets)
	for _, target := range targets.Items {
		if meta.IsStatusConditionTrue(target.Status.Conditions, workload.SyncTargetReady) {
			r.Ready++
		}
	}
	return err
}

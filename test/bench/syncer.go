package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/test/sandbox"
)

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
	t := &trial{fleet: &fleet{meter: meter{sandbox: s, servers: map[string]sandbox.Access{"kcp": d.kcpMetrics, "east": cluster.Admin}}}}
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

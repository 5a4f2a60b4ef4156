package dispatch

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
)

func TestAQueueThatNamesAQuotaTwiceHasOneSeriesOfEachKind(t *testing.T) {
	group := kueue.ResourceGroup{Flavors: []kueue.FlavorQuotas{{Name: "default", Resources: []kueue.ResourceQuota{{Name: "cpu"}}}}}
	usage := kueue.FlavorUsage{Name: "default", Resources: []kueue.ResourceUsage{{Name: "cpu"}}}
	var state scheduler.QueueState
	state.Object = &kueue.ClusterQueue{Spec: kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{group, group}}}
	state.Usage = []kueue.FlavorUsage{usage, usage}

	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { samples(metrics).addQuotas("invalid", state, nil) }))
	if families, err := registry.Gather(); err != nil || len(families) != 4 {
		t.Errorf("the scrape gives %v: %v", families, err)
	}
}

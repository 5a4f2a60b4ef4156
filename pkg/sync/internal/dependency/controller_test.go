package dependency

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

func object(having labels.Set, version string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetLabels(having)
	object.SetAnnotations(map[string]string{envelopeVersionAnnotation: version})
	return object
}

func TestDecide(t *testing.T) {
	ours, earlier := copyLabels("this"), copyLabels("earlier")
	wanted := object(ours, "2")
	for name, c := range map[string]struct {
		wanted client.Object
		stored *unstructured.Unstructured
		want   plan
	}{
		"a new envelope":                     {wanted, nil, create},
		"an unchanged one":                   {wanted, object(ours, "2"), leave},
		"a changed one":                      {wanted, object(ours, "1"), update},
		"an earlier syncer's is taken over":  {wanted, object(earlier, "2"), update},
		"the cluster's own has the name":     {wanted, object(nil, ""), refuse},
		"the envelope has gone":              {nil, object(ours, "1"), remove},
		"an earlier syncer's is not removed": {nil, object(earlier, "1"), leave},
		"nor is the cluster's own":           {nil, object(nil, ""), leave},
		"nothing":                            {nil, nil, leave},
	} {
		if got := decide(snapshot{owner: "this", wanted: c.wanted, stored: c.stored}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// servers is a kcp that has an envelope of a ConfigMap for every name, and a cluster that has nothing. It counts requests.
type servers struct {
	client.Client
	// fails, if set, answers for an envelope in kcp's place.
	fails                      func(envelope string) error
	reads, creations           atomic.Int32
	underWay, mostEverUnderWay atomic.Int32
}

func (s *servers) Get(_ context.Context, key client.ObjectKey, envelope client.Object, _ ...client.GetOption) error {
	s.reads.Add(1)
	defer s.underWay.Add(-1)
	if underWay := s.underWay.Add(1); underWay > s.mostEverUnderWay.Load() {
		s.mostEverUnderWay.Store(underWay)
	}
	time.Sleep(time.Millisecond)
	if s.fails != nil && s.fails(key.Name) != nil {
		return s.fails(key.Name)
	}
	wrapped, err := protocol.WrapEnvelope("team", &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}})
	wrapped.DeepCopyInto(envelope.(*corev1.Secret))
	return err
}

func (s *servers) Create(context.Context, client.Object, ...client.CreateOption) error {
	s.creations.Add(1)
	return nil
}

type emptyCluster struct{ Cluster }

func (emptyCluster) Read(context.Context, schema.GroupVersionResource, string, string) (*unstructured.Unstructured, error) {
	return nil, nil
}

func newController(s *servers) *Controller {
	return &Controller{Envelopes: s, Copies: s, Cluster: emptyCluster{}, Queue: controller.New(controller.Options[Key]{Name: "dependency"})}
}

// naming returns an Assignment that needs the ConfigMaps NAME-0, NAME-1 and so on.
func naming(name string, count int) *workload.Assignment {
	a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	a.Spec.Source = workload.Source{Workspace: "team", Namespace: "default"}
	for i := range count {
		a.Spec.Dependencies = append(a.Spec.Dependencies, workload.Dependency{Kind: "ConfigMap", Name: fmt.Sprint(name, "-", i)})
	}
	return a
}

func failing(configMap string, err func(envelope string) error) func(string) error {
	return func(envelope string) error {
		if envelope == protocol.EnvelopeName("team", "default", "ConfigMap", configMap) {
			return err(envelope)
		}
		return nil
	}
}

func missing(envelope string) error {
	return apierrors.NewNotFound(corev1.Resource("secrets"), envelope)
}

func TestAJobCostsOneReadForEachOfItsOwnDependencies(t *testing.T) {
	s := &servers{}
	c := newController(s)
	for i := range 50 {
		if err := c.Deliver(t.Context(), naming(fmt.Sprint("job", i), 1), "there"); err != nil || int(s.reads.Load()) != i+1 {
			t.Fatalf("after %d jobs: %d reads, and the error %v", i+1, s.reads.Load(), err)
		}
	}
}

func TestADeliveryIsParallelAndKeepsItsProgress(t *testing.T) {
	s := &servers{fails: failing("job-200", func(string) error { return context.DeadlineExceeded })}
	c, a := newController(s), naming("job", 256)
	if err := c.Deliver(t.Context(), a, "there"); err == nil {
		t.Fatal("the error is lost")
	}
	s.fails = nil
	if err := c.Deliver(t.Context(), a, "there"); err != nil {
		t.Fatal(err)
	}
	if reads, creations := s.reads.Load(), s.creations.Load(); reads != 257 || creations != 256 {
		t.Errorf("got %d reads and %d creations", reads, creations)
	}
	if most := s.mostEverUnderWay.Load(); most < 2 || most > 8 {
		t.Errorf("%d reads were under way at once", most)
	}
}

func TestAJobIsWokenByTheEnvelopeThatItLacks(t *testing.T) {
	c := newController(&servers{fails: failing("job-1", missing)})
	var woken []string
	c.Wake = func(assignment string) { woken = append(woken, assignment) }

	obstacle := cluster.ObstacleOf(c.Deliver(t.Context(), naming("job", 2), "there"))
	if obstacle == nil || obstacle.Refusal || !strings.Contains(obstacle.Message, "ConfigMap job-1") {
		t.Fatalf("got %v", obstacle)
	}
	c.EnvelopeChanged(Key{"there", "ConfigMap", "another"})
	c.EnvelopeChanged(Key{"there", "ConfigMap", "job-1"})
	if len(woken) != 1 || woken[0] != "job" {
		t.Errorf("woken: %v", woken)
	}
}

func TestAnOptionalDependencyMayBeMissing(t *testing.T) {
	a := naming("job", 1)
	a.Spec.Dependencies[0].Optional = true
	if err := newController(&servers{fails: missing}).Deliver(t.Context(), a, "there"); err != nil {
		t.Error(err)
	}
}

func TestWhatKCPRefusesIsNotTheClustersVerdict(t *testing.T) {
	forbidden := func(envelope string) error {
		return apierrors.NewForbidden(corev1.Resource("secrets"), envelope, context.Canceled)
	}
	err := newController(&servers{fails: forbidden}).Deliver(t.Context(), naming("job", 1), "there")
	if err == nil || cluster.ObstacleOf(err) != nil {
		t.Errorf("got %v", err)
	}
}

package envelope

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// workspace has every ConfigMap, and takes a second to read one.
type workspace struct {
	tenant.Source
	mu                sync.Mutex
	reads             map[string]int
	underWay, busiest int
	// broken fails to be read.
	broken string
}

func (w *workspace) Read(_ context.Context, _ schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, error) {
	w.mu.Lock()
	w.underWay++
	w.busiest = max(w.busiest, w.underWay)
	w.mu.Unlock()
	time.Sleep(time.Second)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.underWay--
	if key.Name == w.broken {
		return nil, errors.New("too many requests")
	}
	w.reads[key.Name]++
	return &unstructured.Unstructured{Object: map[string]any{"kind": "ConfigMap", "metadata": map[string]any{"name": key.Name, "resourceVersion": "1"}}}, nil
}

// compute has no envelopes, and takes any.
type compute struct{ client.Client }

func (compute) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (compute) Create(context.Context, client.Object, ...client.CreateOption) error { return nil }

// noDriver reconciles nothing.
type noDriver struct{}

func (noDriver) Enqueue(string, any, time.Duration, func(context.Context) error) {}

func TestManyDependenciesAreShippedSideBySideAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const dependencies = 256
		source := &workspace{reads: map[string]int{}, broken: "200"}
		c := &Controller{Tenants: tenant.NewCache(source, nil), Cache: compute{}, Live: compute{}, Writer: compute{}}
		c.Queue = controller.New(controller.Options[Key]{Driver: noDriver{}})
		a := &workload.Assignment{}
		for i := range dependencies {
			a.Spec.Dependencies = append(a.Spec.Dependencies, workload.Dependency{Kind: "ConfigMap", Name: strconv.Itoa(i)})
		}
		first := keysOf(a)[0]

		began := time.Now()
		if progressed, err := c.Ship(t.Context(), a); err == nil || !progressed || !c.users.need(first) {
			t.Fatalf("with one read failing, got %v. It progressed: %t", err, progressed)
		}
		source.broken = ""
		if _, err := c.Ship(t.Context(), a); err != nil {
			t.Fatal(err)
		}
		if most := slices.Max(slices.Collect(maps.Values(source.reads))); len(source.reads) != dependencies || most != 1 {
			t.Errorf("%d were read, one of them %d times", len(source.reads), most)
		}
		if took := time.Since(began); source.busiest > 8 || took > 40*time.Second {
			t.Errorf("%d reads were under way at once, and all took %s", source.busiest, took)
		}

		c.AssignmentChanged(nil, a)
		c.Release(tenant.SourceOf(a))
		if !c.users.need(first) {
			t.Error("an envelope that an Assignment needs may be deleted")
		}
		if c.AssignmentChanged(a, nil); len(c.users.counts) > 0 {
			t.Errorf("%d envelopes outlast their Assignment", len(c.users.counts))
		}
	})
}

func TestWhenAnEnvelopeIsSent(t *testing.T) {
	for s, want := range map[snapshot]plan{
		{carriedVersion: "1"}: remove,
		{needed: true, listed: true, sourceVersion: "1", carriedVersion: "1"}: leave,
		{needed: true, listed: true, sourceVersion: "2", carriedVersion: "1"}: send,
		{needed: true, listed: true, carriedVersion: "1"}:                     send,
		{needed: true, carriedVersion: "1"}:                                   leave,
	} {
		if got := decide(s); got != want {
			t.Errorf("%+v: got %d, want %d", s, got, want)
		}
	}
}

package dispatch

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// readOnly has a first ClusterQueue, in a Cohort that is invalid. Any write to it panics.
type readOnly struct{ client.Client }

func (readOnly) Status() client.SubResourceWriter { return nil }

func (readOnly) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (readOnly) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch list := list.(type) {
	case *kueue.CohortList:
		list.Items = []kueue.Cohort{qt.Cohort("circular", qt.In("circular"))}
	case *kueue.ClusterQueueList:
		list.Items = []kueue.ClusterQueue{qt.Queue("first", qt.In("circular"))}
	}
	return nil
}

func TestATakeoverWritesNothing(t *testing.T) {
	h := newHub(ports{Tenants: &kcp.Tenants{}, Client: readOnly{}, Live: readOnly{}, Clock: clock.RealClock{}}, Options{})
	if err := h.TakeStock(t.Context(), "1/hub", func() job.Epoch { return nil }); err != nil || !h.settings.QueueingOn(nil) {
		t.Errorf("got %v. Queueing is on: %t", err, h.settings.QueueingOn(nil))
	}
}

// hungShard has cached a job without all its fields, and never answers the read of the rest.
type hungShard struct {
	*kcp.Tenants
	asked chan struct{}
}

func (hungShard) Metadata(schema.GroupVersionResource, kcp.Key) *metav1.ObjectMeta { return nil }

func (hungShard) Get(schema.GroupVersionResource, kcp.Key) (*unstructured.Unstructured, bool) {
	return &unstructured.Unstructured{}, true
}

func (s hungShard) ReadRecorded(ctx context.Context, _ string, _ schema.GroupVersionResource, _ kcp.Key) (*unstructured.Unstructured, error) {
	close(s.asked)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestATakeoverDoesNotWaitForAPreviewThatHangs(t *testing.T) {
	shard := hungShard{Tenants: &kcp.Tenants{}, asked: make(chan struct{})}
	h := newHub(ports{Tenants: shard, Client: readOnly{}, Live: readOnly{}, Clock: clock.RealClock{}}, Options{})
	previewed := make(chan error)
	go func() {
		previewed <- h.reconcileJob(t.Context(), tenant.JobKey{Resource: kinds.Job().Resource().GroupResource()})
	}()
	<-shard.asked

	if err := h.TakeStock(t.Context(), "1/hub", func() job.Epoch { return nil }); err != nil {
		t.Fatal(err)
	}
	if err := <-previewed; err != nil || h.jobs.Queue.Idle() {
		t.Errorf("the preview ends with %v. The leader is to read the job again: %t", err, !h.jobs.Queue.Idle())
	}
}

// endedCache has Jobs that are named for how they seem.
type endedCache struct{ *kcp.Tenants }

func (endedCache) Keys(resource schema.GroupVersionResource, _ kcp.Key) []kcp.Key {
	if resource != kinds.Job().Resource() {
		return nil
	}
	var keys []kcp.Key
	for _, name := range []string{"waiting", "result-not-shown", "ended", "ended-with-pods", "ended-but-previewed", "ended-unassigned"} {
		keys = append(keys, kcp.Key{Name: name})
	}
	return keys
}

func (endedCache) Metadata(schema.GroupVersionResource, kcp.Key) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{}
}

func (endedCache) SeemsEnded(_ schema.GroupVersionResource, key kcp.Key) bool {
	return strings.HasPrefix(key.Name, "ended")
}

// askedJobs notes the names of the jobs whose reconciles are asked for.
type askedJobs struct{ sets.Set[string] }

func (a askedJobs) Enqueue(controller string, key any, _ time.Duration, _ func(context.Context) error) {
	if controller == "job" {
		a.Insert(key.(tenant.JobKey).Name)
	}
}

func TestATakeoverPutsOffOnlyTheJobsThatHaveEnded(t *testing.T) {
	asked := askedJobs{sets.New[string]()}
	h := newHub(ports{Tenants: endedCache{&kcp.Tenants{}}, Client: readOnly{}, Clock: clock.RealClock{}, Driver: asked}, Options{})
	jobs := kinds.Job().Resource()
	previewed := tenant.JobKey{Resource: jobs.GroupResource(), Key: kcp.Key{Name: "ended-but-previewed"}}
	h.standings.Publish(previewed, &standing.Standing{})
	for _, name := range []string{"result-not-shown", "ended", "ended-with-pods", "ended-but-previewed", "deleted"} {
		a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: name}}
		a.Spec = workload.AssignmentSpec{Source: workload.Source{Group: jobs.Group, Resource: jobs.Resource, Name: name}, State: workload.StateRunning, Run: 1}
		a.Status = workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded}
		if name == "ended-with-pods" {
			a.Status.Phase = workload.PhaseRunning
		}
		h.AssignmentChanged(nil, a)
	}

	if err := h.TakeStock(t.Context(), "1/hub", func() job.Epoch { return nil }); err != nil {
		t.Fatal(err)
	}
	h.StartOnCached()
	first := sets.New("waiting", "result-not-shown", "ended-with-pods", "ended-but-previewed")
	if !asked.Equal(first) || h.standings.Has(previewed) {
		t.Errorf("it begins with %v, want %v. The preview stands: %t", sets.List(asked.Set), sets.List(first), h.standings.Has(previewed))
	}
	if view := (&Inspector{h}).Job(kinds.Job(), kcp.Key{Name: "ended"}); view != nil || !asked.Has("ended") {
		t.Errorf("its owner asks about a job that is put off, and gets %v. It is read now: %t", view, asked.Has("ended"))
	}
	asked.Delete("ended")
	h.StartOnEnded(func() bool { return true })
	if later := sets.List(asked.Difference(first)); !slices.Equal(later, []string{"deleted", "ended", "ended-unassigned"}) {
		t.Errorf("it goes on with %v", later)
	}
}

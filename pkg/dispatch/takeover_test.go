package dispatch

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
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
	h := newHub(ports{Client: readOnly{}, Live: readOnly{}, Clock: clock.RealClock{}}, Options{})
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

package cron

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// protectiveWorkspace refuses deletions, and notes the Jobs and the events that are created.
type protectiveWorkspace struct {
	tenant.Sink
	created []string
}

func (w *protectiveWorkspace) Create(_ context.Context, _ schema.GroupVersionResource, _ string, job *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	w.created = append(w.created, job.GetName())
	return job, nil
}

func (w *protectiveWorkspace) CreateEvent(_ context.Context, _ string, event *corev1.Event) error {
	w.created = append(w.created, event.Reason)
	return nil
}

func (*protectiveWorkspace) Delete(_ context.Context, resource schema.GroupVersionResource, key kcp.Key, _ metav1.Preconditions) error {
	return apierrors.NewForbidden(resource.GroupResource(), key.Name, errors.New("it is to be kept"))
}

func TestAJobThatCannotBeDeletedHoldsUpNoLaterTime(t *testing.T) {
	s := given{"failedJobsHistoryLimit: 0", 10, 20, []described{{10, "failed"}}}.snapshot()
	workspace := &protectiveWorkspace{}
	c := &Controller{
		Clock:  clocktesting.NewFakePassiveClock(s.now),
		Queue:  controller.New(controller.Options[kcp.Key]{Name: "cronjob"}),
		Writer: tenant.Writer{Sink: workspace},
	}
	if err := c.apply(t.Context(), s, decide(s)); err != nil {
		t.Fatal(err)
	}
	if want := []string{"c-20", "FailedDelete"}; !slices.Equal(workspace.created, want) {
		t.Errorf("got %v, want %v", workspace.created, want)
	}
}

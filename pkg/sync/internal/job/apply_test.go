package job

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
)

// resumed is a cluster on which a job has no pods yet, and follows generation 3 of its Assignment.
type resumed struct {
	Cluster
	job *unstructured.Unstructured
}

func (resumed) ListPods(context.Context, string, string) ([]corev1.Pod, error) { return nil, nil }

func (r resumed) Read(context.Context, schema.GroupVersionResource, string, string) (*unstructured.Unstructured, error) {
	job := r.job.DeepCopy()
	kinds.SetSuspended(job, false)
	assignment.Follow(job, 3)
	return job, nil
}

type kcpAtGeneration3 struct{ client.Client }

func (kcpAtGeneration3) Get(_ context.Context, _ client.ObjectKey, a client.Object, _ ...client.GetOption) error {
	a.SetGeneration(3)
	return nil
}

func TestADeposedSyncerThatFindsALaterRunLeavesItAlone(t *testing.T) {
	s := &snapshot{now: now, owner: owner}
	of(kinds.Job())(s)
	halted(time.Minute)(s)
	c := &Controller{Cluster: resumed{job: s.job}, Assignments: assignment.NewStore(kcpAtGeneration3{}, ""), Clock: clock.RealClock{}}
	if err := c.apply(t.Context(), s, decide(s)); !apierrors.IsConflict(err) {
		t.Errorf("got %v, and the next step is to %s", err, summarize(decide(s)))
	}
}

func TestADenialDoesNotChangeWithTheRandomName(t *testing.T) {
	for _, prefix := range []string{"a.b-", strings.Repeat("a", 63) + "-"} {
		pod := &unstructured.Unstructured{}
		pod.SetGenerateName(prefix)
		answer := func() string {
			return withoutRandomName(fmt.Sprintf("pods %q is forbidden", names.SimpleNameGenerator.GenerateName(prefix)), pod)
		}
		if first, second := answer(), answer(); first != second {
			t.Errorf("got %s, and then %s", first, second)
		}
	}
}

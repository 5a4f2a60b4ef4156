package toy

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	// OwnerLabel holds, on a pod, the UID of its Rehearsal.
	OwnerLabel = "theatre.example.com/rehearsal"
	seatLabel  = "theatre.example.com/seat"
)

type rehearsal struct {
	Spec   spec   `json:"spec"`
	Status status `json:"status"`
}

type spec struct {
	Control struct {
		Paused bool `json:"paused"`
	} `json:"control,omitzero"`
	Cast []role `json:"cast"`
}

type role struct {
	Role     string                 `json:"role"`
	Size     int                    `json:"size"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type status struct {
	Phase              string `json:"phase"`
	Note               string `json:"note,omitempty"`
	EndedAt            string `json:"endedAt,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration"`
}

func blank() *unstructured.Unstructured {
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(kind)
	return job
}

func start(t testing.TB, cluster sandbox.Access) {
	mgr, err := manager.New(cluster.Config, manager.Options{Metrics: metrics.Options{BindAddress: "0"}})
	harness.Must(t, err)
	options := controller.Options{
		SkipNameValidation: new(true),
		RateLimiter:        workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, time.Second),
	}
	harness.Must(t, builder.ControllerManagedBy(mgr).For(blank()).Owns(&corev1.Pod{}, builder.OnlyMetadata).WithOptions(options).Complete(operator{cluster.Client}))
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(t.Context()); err != nil {
			t.Errorf("the toy operator: %v", err)
		}
	})
	t.Cleanup(running.Wait)
}

// operator reads nothing from a cache, so that it needs no bookkeeping to act only once.
type operator struct{ client.Client }

func (o operator) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := blank()
	if err := o.Get(ctx, request.NamespacedName, object); err != nil || object.GetDeletionTimestamp() != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var job rehearsal
	var pods corev1.PodList
	err := errors.Join(
		runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job),
		o.List(ctx, &pods, client.InNamespace(request.Namespace), client.MatchingLabels{OwnerLabel: string(object.GetUID())}))
	if err != nil {
		return reconcile.Result{}, err
	}

	next := job.nextStatus(pods.Items)
	if next.ObservedGeneration = object.GetGeneration(); next != job.Status {
		if object.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&next); err != nil {
			return reconcile.Result{}, err
		}
		if err := o.Status().Update(ctx, object); err != nil {
			return reconcile.Result{}, err
		}
	}
	if next.Phase == Playing {
		return reconcile.Result{}, o.createPods(ctx, object, job.Spec.Cast)
	}
	return reconcile.Result{}, o.deleteUnfinished(ctx, pods.Items)
}

func (r rehearsal) nextStatus(pods []corev1.Pod) status {
	if r.Status.EndedAt != "" {
		return r.Status
	}
	now := time.Now().Format(time.RFC3339)
	var missing int
	for _, role := range r.Spec.Cast {
		missing += role.Size
	}
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case pod.Status.Phase == corev1.PodFailed:
			return status{Phase: Broken, Note: pod.Name + " forgot its lines.", EndedAt: now}
		case pod.Status.Phase == corev1.PodSucceeded:
			missing--
		}
	}
	switch {
	case missing == 0:
		return status{Phase: Done, EndedAt: now}
	case r.Spec.Control.Paused:
		return status{Phase: Paused}
	default:
		return status{Phase: Playing}
	}
}

func (o operator) createPods(ctx context.Context, job *unstructured.Unstructured, cast []role) error {
	for _, role := range cast {
		for seat := range role.Size {
			template := role.Template.DeepCopy()
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			pod.Namespace = job.GetNamespace()
			pod.Name = fmt.Sprintf("%s-%s-%d", job.GetName(), role.Role, seat)
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, kind)}
			metav1.SetMetaDataLabel(&pod.ObjectMeta, OwnerLabel, string(job.GetUID()))
			metav1.SetMetaDataLabel(&pod.ObjectMeta, seatLabel, strconv.Itoa(seat))
			if err := o.Create(ctx, pod); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
		}
	}
	return nil
}

// deleteUnfinished spares a pod that has ended since it was read, which would otherwise run again.
func (o operator) deleteUnfinished(ctx context.Context, pods []corev1.Pod) error {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		if err := o.Delete(ctx, &pod, client.Preconditions{ResourceVersion: &pod.ResourceVersion}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

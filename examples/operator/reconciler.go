package main

import (
	"cmp"
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// newTraining is unstructured to spare the example its generated code.
func newTraining() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Training"}}
}

type reconciler struct {
	client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	training := newTraining()
	if err := r.Get(ctx, request.NamespacedName, training); err != nil || training.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	set := &jobset.JobSet{}
	err := r.Get(ctx, request.NamespacedName, set)
	if apierrors.IsNotFound(err) {
		set = jobSetFor(training)
		// The owner reference makes Owns report the JobSet's changes, and deletes it with the Training.
		if err := ctrl.SetControllerReference(training, set, r.Scheme()); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, client.IgnoreAlreadyExists(r.Create(ctx, set))
	}
	if err != nil {
		return ctrl.Result{}, err
	}

	before := training.DeepCopy()
	training.Object["status"] = statusOf(set)
	return ctrl.Result{}, r.Status().Patch(ctx, training, client.MergeFrom(before))
}

func jobSetFor(training *unstructured.Unstructured) *jobset.JobSet {
	// The CRD's schema guarantees the types.
	image, _, _ := unstructured.NestedString(training.Object, "spec", "image")
	workers, _, _ := unstructured.NestedInt64(training.Object, "spec", "workers")
	annotations, _, _ := unstructured.NestedStringMap(training.Object, "spec", "podAnnotations")
	return &jobset.JobSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: training.GetNamespace(), Name: training.GetName()},
		Spec: jobset.JobSetSpec{ReplicatedJobs: []jobset.ReplicatedJob{{
			Name:     "workers",
			Replicas: int32(workers),
			Template: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Annotations: annotations},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "worker", Image: image}}},
			}}},
		}}},
	}
}

func statusOf(set *jobset.JobSet) map[string]any {
	// A suspended JobSet is waiting for quota or a cluster. That is the queue's to change, not ours.
	if waiting := meta.FindStatusCondition(set.Status.Conditions, string(jobset.JobSetSuspended)); waiting != nil && waiting.Status == metav1.ConditionTrue {
		return map[string]any{"phase": "Waiting", "message": waiting.Message}
	}
	if len(set.Status.ReplicatedJobsStatus) == 0 {
		return map[string]any{"phase": cmp.Or(set.Status.TerminalState, "Waiting")}
	}
	return map[string]any{"phase": cmp.Or(set.Status.TerminalState, "Running")}
}

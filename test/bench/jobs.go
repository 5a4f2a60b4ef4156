package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	// name names the flavor, the queues and the ConfigMap.
	name = "bench"
	// clients submit side by side.
	clients = 8
)

func newJob(jobName string) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: jobName, Labels: map[string]string{"kueue.x-k8s.io/queue-name": name}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{sandbox.RunForAnnotation: "24h"}},
			Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers: []corev1.Container{{
					Name: "main", Image: "busybox", Command: []string{"sleep", "infinity"},
					Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
				}},
			},
		}},
	}
}

// newShortJob returns a job that reads the ConfigMap, and ends after jobLength.
func newShortJob(jobName string) *batchv1.Job {
	job := newJob(jobName)
	template := &job.Spec.Template
	template.Annotations[sandbox.RunForAnnotation] = jobLength.String()
	template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}}
	return job
}

func newConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}, Data: map[string]string{"EPOCHS": "10"}}
}

// newQueue returns a flavor, and a ClusterQueue with quota for a number of jobs.
func newQueue(jobs int64) (*kueue.ResourceFlavor, *kueue.ClusterQueue) {
	meta := metav1.ObjectMeta{Name: name}
	return &kueue.ResourceFlavor{ObjectMeta: meta}, &kueue.ClusterQueue{ObjectMeta: meta, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: []kueue.ResourceGroup{{
			CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
			Flavors: []kueue.FlavorQuotas{{Name: name, Resources: []kueue.ResourceQuota{
				{Name: corev1.ResourceCPU, NominalQuota: *resource.NewMilliQuantity(100*jobs, resource.DecimalSI)},
			}}},
		}},
	}}
}

func newLocalQueue() *kueue.LocalQueue {
	return &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: name}}
}

func create(ctx context.Context, as sandbox.Access, objects ...client.Object) error {
	for _, object := range objects {
		if err := as.Client.Create(ctx, object); err != nil {
			return fmt.Errorf("creating %T %s: %w", object, object.GetName(), err)
		}
	}
	return nil
}

// inParallel calls do with the numbers from first up to end.
func inParallel(ctx context.Context, first, end int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for i := first; i < end; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

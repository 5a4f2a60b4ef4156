package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	// name names the flavor and the queues.
	name = "bench"
	// clients submit side by side.
	clients = 8
	// stall is how long no job may be dispatched before the run is given up.
	stall = 3 * time.Minute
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

// dispatches notes when each job is first seen, unsuspended, on a cluster.
type dispatches struct {
	mu   sync.Mutex
	at   map[string]time.Time
	last time.Time
}

func watchDispatches(ctx context.Context, clusters ...*sandbox.Cluster) (*dispatches, error) {
	d := &dispatches{at: map[string]time.Time{}}
	see := func(object any) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if job := object.(*batchv1.Job); !*job.Spec.Suspend && d.at[job.Name].IsZero() {
			d.last = time.Now()
			d.at[job.Name] = d.last
		}
	}
	for _, cluster := range clusters {
		clientset, err := kubernetes.NewForConfig(cluster.Admin.Config)
		if err != nil {
			return nil, err
		}
		factory := informers.NewSharedInformerFactory(clientset, 0)
		_, err = factory.Batch().V1().Jobs().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, object any) { see(object) }})
		if err != nil {
			return nil, err
		}
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
	}
	return d, ctx.Err()
}

func (d *dispatches) progress() (count int, last time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.at), d.last
}

// await returns when the last of a number of jobs, counted from the start, was dispatched.
func (d *dispatches) await(ctx context.Context, jobs int) (time.Time, error) {
	for began := time.Now(); ; {
		count, last := d.progress()
		if count >= jobs {
			return last, nil
		}
		if time.Since(began) > stall && time.Since(last) > stall {
			return last, fmt.Errorf("only %d of %d jobs were dispatched", count, jobs)
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return last, err
		}
	}
}

package checker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

// Resources that the checker reads.
var (
	Pods    = corev1.SchemeGroupVersion.WithResource("pods")
	Jobs    = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	JobSets = schema.GroupVersionResource{Group: "jobset.x-k8s.io", Version: "v1alpha2", Resource: "jobsets"}

	JobResources = []schema.GroupVersionResource{Jobs, JobSets, {Group: "theatre.example.com", Version: "v1", Resource: "rehearsals"}}
)

// Watch returns a Checker that follows the clusters, by name, until the context ends.
func Watch(ctx context.Context, clusters map[string]dynamic.Interface, limits []Limit, note func(job, text string)) (*Checker, error) {
	c := New(limits, func(ctx context.Context, pod Pod) bool {
		object, err := clusters[pod.Cluster].Resource(Pods).Namespace(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		// A pod that cannot be read counts against the product.
		return err == nil && string(object.GetUID()) == pod.UID && readPod(pod.Cluster, object).Alive || err != nil && !apierrors.IsNotFound(err)
	}, note)

	for name, cluster := range clusters {
		seePod := func(object *unstructured.Unstructured, gone bool) {
			pod := readPod(name, object)
			pod.Alive = pod.Alive && !gone
			c.SeePod(ctx, pod)
		}
		seeJob := func(object *unstructured.Unstructured, gone bool) {
			suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
			paused, _, _ := unstructured.NestedBool(object.Object, "spec", "control", "paused")
			// A Job with a controller is part of a JobSet.
			if metav1.GetControllerOf(object) == nil {
				c.SeeExecution(Execution{
					Cluster: name, UID: string(object.GetUID()), Job: object.GetLabels()[JobLabel], Failover: object.GetLabels()[FailoverLabel] != "",
					Created: object.GetCreationTimestamp().Time, Finished: FinishedAt(object),
					Calm: object.GetLabels()[CalmLabel] != "", Halted: suspended || paused || gone || object.GetDeletionTimestamp() != nil,
				})
			}
		}
		err := Follow(ctx, cluster, Pods, seePod)
		for _, resource := range JobResources {
			err = cmp.Or(err, Follow(ctx, cluster, resource, seeJob))
		}
		if err != nil {
			return nil, fmt.Errorf("watching %s: %w", name, err)
		}
	}
	return c, nil
}

// Follow calls see for every version of the objects that have the JobLabel, until the context ends.
func Follow(ctx context.Context, server dynamic.Interface, resource schema.GroupVersionResource, see func(object *unstructured.Unstructured, gone bool)) error {
	informer := dynamicinformer.NewFilteredDynamicInformer(server, resource, metav1.NamespaceAll, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = JobLabel }).Informer()
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { see(object.(*unstructured.Unstructured), false) },
		UpdateFunc: func(_, object any) { see(object.(*unstructured.Unstructured), false) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			see(object.(*unstructured.Unstructured), true)
		},
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	return ctx.Err()
}

func readPod(cluster string, object *unstructured.Unstructured) Pod {
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod); err != nil {
		panic(fmt.Sprintf("the API server of %s sent a malformed pod: %v", cluster, err))
	}
	seen := Pod{
		Cluster: cluster, Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID),
		Execution: cmp.Or(pod.Labels["jobset.sigs.k8s.io/jobset-uid"], pod.Labels["controller-uid"], pod.Labels["theatre.example.com/rehearsal"]),
		Job:       pod.Labels[JobLabel], Queue: pod.Labels[QueueLabel], Failover: pod.Labels[FailoverLabel] != "",
		Created: pod.CreationTimestamp.Time,
		Alive:   pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed,
	}
	for _, container := range pod.Spec.Containers {
		seen.MilliCPU += container.Resources.Requests.Cpu().MilliValue()
	}
	return seen
}

// FinishedAt returns when a job succeeded or failed, or the zero time.
func FinishedAt(job *unstructured.Unstructured) time.Time {
	var view struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
			// EndedAt is a Rehearsal's.
			EndedAt metav1.Time `json:"endedAt"`
		} `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(job.Object, &view) == nil {
		for _, c := range view.Status.Conditions {
			if c.Status == metav1.ConditionTrue && (c.Type == "Complete" || c.Type == "Completed" || c.Type == "Failed") {
				return c.LastTransitionTime.Time
			}
		}
	}
	return view.Status.EndedAt.Time
}

// Place is somewhere that must be empty once all jobs are deleted.
type Place struct {
	Name     string
	Server   dynamic.Interface
	Resource schema.GroupVersionResource
	// before holds the UIDs of what was there when the run began.
	before map[string]bool
}

// NewPlace notes what a server has of a resource, so that Leftovers can tell what came later.
func NewPlace(ctx context.Context, name string, server dynamic.Interface, resource schema.GroupVersionResource) (Place, error) {
	place := Place{Name: name, Server: server, Resource: resource, before: map[string]bool{}}
	list, err := server.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return place, err
	}
	for _, object := range list.Items {
		place.before[string(object.GetUID())] = true
	}
	return place, nil
}

// Leftovers returns the objects that were not there at first.
func (p Place) Leftovers(ctx context.Context) ([]Violation, error) {
	list, err := p.Server.Resource(p.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var found []Violation
	for _, object := range list.Items {
		if !p.before[string(object.GetUID())] {
			found = append(found, Violation{Leftover, object.GetLabels()[JobLabel], fmt.Sprintf("%s has %s %s/%s", p.Name, p.Resource.Resource, object.GetNamespace(), object.GetName())})
		}
	}
	return found, nil
}

package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// This file models a cluster's own controllers: that of Jobs, that of JobSets, and the kubelet.

// controllerDelay is how stale a controller's view can be. The syncer allows for a second.
const controllerDelay = 400 * time.Millisecond

// Annotations of the simulation's own.
const (
	// runForAnnotation, on a pod template, holds a duration.
	runForAnnotation = "simulation/run-for"
	// failsAnnotation, on a pod template, makes its pods fail.
	failsAnnotation = "simulation/fails"
	// jobAnnotation, on a pod template, tells the checker which of the tenants' jobs a pod is of.
	jobAnnotation = "simulation/job"
	// ownerAnnotation holds the UID of a child's JobSet.
	ownerAnnotation = "simulation/owner"
)

func annotation(object map[string]any, name string) string {
	value, _ := tree.Object(object, "metadata", "annotations")[name].(string)
	return value
}

func ownerOf(child *unstructured.Unstructured) types.UID {
	return types.UID(annotation(child.Object, ownerAnnotation))
}

func parentOf(key clusterKey, object *unstructured.Unstructured) (clusterKey, bool) {
	name, isChild := tree.Object(object.Object, "metadata", "labels")[jobset.JobSetNameKey].(string)
	return clusterKey{kinds.JobSet().Resource(), key.namespace, name}, isChild
}

// wake has an object's controller act soon, on the spec as it is now.
func (c *Cluster) wake(key clusterKey) {
	seen := c.objects.get(key)
	if seen == nil || c.unsynced[key] {
		return
	}
	c.unsynced[key] = true
	c.world.after(c.world.upTo(controllerDelay), func() {
		delete(c.unsynced, key)
		current := c.objects.get(key)
		switch {
		case current == nil:
			return
		case current.GetUID() != seen.GetUID():
		case key.resource == Declared().Resource():
			c.syncTrial(key, current, Declared().Suspended(seen))
		case outcomeOf(current) != "":
		case key.resource == kinds.Job().Resource():
			c.syncJob(key, current, kinds.Suspended(seen))
		default:
			c.syncJobSet(key, current, kinds.Suspended(seen))
		}
		if current != seen {
			c.wake(key)
		}
	})
}

// outcomeOf returns the type of a job's terminal condition, or "".
func outcomeOf(job *unstructured.Unstructured) string {
	for _, condition := range tree.Objects(tree.Object(job.Object, "status"), "conditions") {
		if kind := condition["type"].(string); kind == "Complete" || kind == "Completed" || kind == "Failed" {
			return kind
		}
	}
	return ""
}

func condition(kind string, isTrue bool) []any {
	status := corev1.ConditionFalse
	if isTrue {
		status = corev1.ConditionTrue
	}
	return []any{map[string]any{"type": kind, "status": string(status)}}
}

func (c *Cluster) setStatus(key clusterKey, job *unstructured.Unstructured, status map[string]any) {
	if reflect.DeepEqual(job.Object["status"], status) {
		return
	}
	updated := shallowCopy(job)
	updated.Object["status"] = status
	c.set(key, updated)
	if outcomeOf(updated) != "" && ownerOf(updated) == "" {
		c.world.checker.finished(c, key, updated)
	}
}

// syncJob counts results even while the Job is suspended, as Kubernetes does. So a Job can finish as it is stopped.
func (c *Cluster) syncJob(key clusterKey, job *unstructured.Unstructured, suspended bool) {
	succeeded, _ := tree.Object(job.Object, "status")["succeeded"].(int64)
	wanted := tree.Object(job.Object, "spec")["completions"].(int64)
	var active []*corev1.Pod
	failed := false
	for _, pod := range c.podsOfJob(job.GetUID()) {
		switch {
		case len(pod.Finalizers) == 0:
		case pod.Status.Phase == corev1.PodRunning:
			active = append(active, pod)
		default:
			failed = failed || pod.Status.Phase == corev1.PodFailed
			succeeded++
			c.changePod(pod, func(counted *corev1.Pod) { counted.Finalizers = nil })
		}
	}

	status := map[string]any{"succeeded": succeeded, "uncountedTerminatedPods": map[string]any{}, "conditions": condition("Suspended", suspended)}
	switch {
	case failed:
		status["conditions"] = condition("Failed", true)
	case succeeded == wanted:
		status["conditions"] = condition("Complete", true)
	case !suspended:
		status["active"] = wanted - succeeded
	}
	for missing := wanted - succeeded - int64(len(active)); status["active"] != nil && missing > 0; missing-- {
		c.createPod(job)
	}
	if status["active"] == nil {
		for _, pod := range active {
			c.terminate(pod)
		}
	}
	c.setStatus(key, job, status)
}

// syncJobSet knows JobSets of one replicated job.
func (c *Cluster) syncJobSet(key clusterKey, set *unstructured.Unstructured, suspended bool) {
	part := kinds.JobSet().Parts(set)[0]
	var succeeded, failed int64
	for i := range part.Replicas {
		childKey := clusterKey{kinds.Job().Resource(), key.namespace, fmt.Sprint(key.name, "-", i)}
		switch child := c.objects.get(childKey); {
		case child == nil:
			// Nothing else has the name, so this succeeds.
			_, _ = c.create(childKey, newChild(childKey, set, part, suspended))
		case ownerOf(child) != set.GetUID():
			// It is an earlier JobSet's, and its deletion wakes this one.
		case outcomeOf(child) == "Complete":
			succeeded++
		case outcomeOf(child) == "Failed":
			failed++
		case kinds.Suspended(child) != suspended:
			c.set(childKey, withSuspend(child, suspended))
		}
	}
	status := map[string]any{"replicatedJobsStatus": []any{map[string]any{"name": part.Name, "succeeded": succeeded, "failed": failed}}}
	if failed > 0 {
		status["conditions"] = condition("Failed", true)
		c.removeUnfinishedChildren(set)
	} else if succeeded == int64(part.Replicas) {
		status["conditions"] = condition("Completed", true)
	}
	c.setStatus(key, set, status)
}

func (c *Cluster) removeUnfinishedChildren(set *unstructured.Unstructured) {
	for key, child := range c.objects.all() {
		if ownerOf(child) == set.GetUID() && outcomeOf(child) == "" {
			c.remove(key)
		}
	}
}

func newChild(key clusterKey, set *unstructured.Unstructured, part kinds.Part, suspended bool) *unstructured.Unstructured {
	childLabels := maps.Clone(tree.Object(part.Job, "metadata", "labels"))
	childLabels[jobset.JobSetNameKey] = set.GetName()
	metadata := map[string]any{
		"namespace": key.namespace, "name": key.name, "labels": childLabels, "annotations": map[string]any{ownerAnnotation: string(set.GetUID())},
	}
	return withSuspend(&unstructured.Unstructured{Object: map[string]any{"metadata": metadata, "spec": part.Job["spec"]}}, suspended)
}

func withSuspend(job *unstructured.Unstructured, suspended bool) *unstructured.Unstructured {
	job = shallowCopy(job)
	job.Object["spec"] = maps.Clone(tree.Object(job.Object, "spec"))
	kinds.SetSuspended(job, suspended)
	return job
}

func (c *Cluster) podsOfJob(uid types.UID) (found []*corev1.Pod) {
	for _, pod := range c.pods.all() {
		if pod.OwnerReferences[0].UID == uid {
			found = append(found, pod)
		}
	}
	return found
}

func (c *Cluster) createPod(job *unstructured.Unstructured) {
	template := &unstructured.Unstructured{Object: tree.Object(job.Object, "spec", "template")}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       job.GetNamespace(),
			Name:            job.GetName() + "-" + c.next(),
			Labels:          template.GetLabels(),
			Annotations:     template.GetAnnotations(),
			Finalizers:      []string{batchv1.JobTrackingFinalizer},
			OwnerReferences: []metav1.OwnerReference{{Name: job.GetName(), UID: job.GetUID(), Controller: new(true)}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	pod.Annotations[ownerAnnotation] = string(cmp.Or(ownerOf(job), job.GetUID()))
	c.setPod(pod.Name, pod)
	c.world.checker.podCreated(c, pod)

	runFor, _ := time.ParseDuration(pod.Annotations[runForAnnotation])
	c.world.after(runFor, func() {
		if current := c.pods.get(pod.Name); current != nil && current.DeletionTimestamp == nil {
			c.changePod(current, func(ended *corev1.Pod) {
				ended.Status.Phase = corev1.PodSucceeded
				if pod.Annotations[failsAnnotation] != "" {
					ended.Status.Phase = corev1.PodFailed
				}
			})
		}
	})
}

func (c *Cluster) changePod(pod *corev1.Pod, change func(*corev1.Pod)) {
	changed := new(*pod)
	change(changed)
	c.setPod(pod.Name, changed)
}

// terminate deletes a pod. One that runs takes a while to go.
func (c *Cluster) terminate(pod *corev1.Pod) {
	w := c.world
	switch {
	case pod.Status.Phase != corev1.PodRunning:
		c.setPod(pod.Name, nil)
	case pod.DeletionTimestamp == nil:
		c.changePod(pod, func(deleted *corev1.Pod) {
			deleted.DeletionTimestamp = new(metav1.NewTime(w.now))
			deleted.Finalizers = nil
		})
		w.after(cmp.Or(c.StopTime, w.upTo(8*time.Second)), func() { c.setPod(pod.Name, nil) })
	}
}

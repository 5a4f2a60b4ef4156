package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

func newInformer(c corev1client.CoreV1Interface, resource, namespace, selector string, options toolscache.InformerOptions) (toolscache.Store, toolscache.Controller) {
	options.ListerWatcher = toolscache.NewFilteredListWatchFromClient(c.RESTClient(), resource, namespace,
		func(list *metav1.ListOptions) { list.LabelSelector = selector })
	return toolscache.NewInformerWithOptions(options)
}

// podTransform cuts down each pod before it is cached.
func podTransform(cut func(*corev1.Pod) *corev1.Pod) toolscache.TransformFunc {
	return func(object any) (any, error) {
		if pod, isPod := object.(*corev1.Pod); isPod {
			return cut(pod), nil
		}
		return object, nil
	}
}

// awaitFull waits until some informers have listed.
func awaitFull(ctx context.Context, informers ...toolscache.Controller) error {
	isFull := func(context.Context) (bool, error) {
		return !slices.ContainsFunc(informers, func(informer toolscache.Controller) bool { return !informer.HasSynced() }), nil
	}
	if wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, requestTimeout, true, isFull) != nil {
		return fmt.Errorf("the syncer could not list the pods and their events within %s", requestTimeout)
	}
	return nil
}

// readPod reads one of an Assignment's pods live. Of any other it does not tell whether it exists.
func (a *agent) readPod(ctx context.Context, assignment *workload.Assignment, name string) (*corev1.Pod, error) {
	missing := relay.Refusef(http.StatusNotFound, "pods %q not found", name)
	if assignment.Status.Namespace == "" || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, missing
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pod, err := a.cluster.Pods(assignment.Status.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !isOf(assignment, pod) {
		return nil, missing
	}
	return pod, err
}

// clustersRefusal passes on what a cluster has said of a pod, with the namespace under its tenant's name.
func clustersRefusal(err error, assignment *workload.Assignment) error {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		return err
	}
	return relay.Refusef(int(status.Status().Code), "%s", strings.ReplaceAll(err.Error(), assignment.Status.Namespace, assignment.Spec.Source.Namespace))
}

package podapi

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// format is whether a client wants objects, or a table of them as kubectl get does.
type format struct {
	isTable bool
	include metav1.IncludeObjectPolicy
}

func formatOf(r *http.Request) format {
	preferred, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	return format{isTable: strings.Contains(preferred, "as=Table"), include: metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject"))}
}

func (f format) one(object client.Object) runtime.Object {
	if !f.isTable {
		return object
	}
	return f.list(resourceOf(object), metav1.ListMeta{ResourceVersion: object.GetResourceVersion()}, []client.Object{object})
}

func (f format) list(resource string, metadata metav1.ListMeta, objects []client.Object) runtime.Object {
	switch {
	case f.isTable:
		return f.table(resource, metadata, objects)
	case resource == podResource.Resource:
		return &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metadata, Items: itemsOf[corev1.Pod](objects)}
	}
	return &corev1.EventList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "EventList"}, ListMeta: metadata, Items: itemsOf[corev1.Event](objects)}
}

func itemsOf[Item any](objects []client.Object) []Item {
	items := make([]Item, len(objects))
	for i, object := range objects {
		items[i] = *any(object).(*Item)
	}
	return items
}

func (f format) table(resource string, metadata metav1.ListMeta, objects []client.Object) *metav1.Table {
	table := &metav1.Table{TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "Table"}, ListMeta: metadata, Rows: []metav1.TableRow{}}
	table.ColumnDefinitions = columns([]string{"Last Seen", "Type", "Reason", "Object", "Message"}, "Source", "Count")
	if resource == podResource.Resource {
		table.ColumnDefinitions = columns([]string{"Name", "Ready", "Status", "Restarts", "Age"}, "IP", "Node", "Cluster")
		table.ColumnDefinitions[0].Format = "name"
	}
	for _, object := range objects {
		row := metav1.TableRow{Object: runtime.RawExtension{Object: f.included(object)}}
		for _, cell := range cellsOf(object) {
			row.Cells = append(row.Cells, cmp.Or(cell, "<none>"))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func columns(always []string, wide ...string) (definitions []metav1.TableColumnDefinition) {
	for _, name := range always {
		definitions = append(definitions, metav1.TableColumnDefinition{Name: name, Type: "string"})
	}
	for _, name := range wide {
		definitions = append(definitions, metav1.TableColumnDefinition{Name: name, Type: "string", Priority: 1})
	}
	return definitions
}

func (f format) included(object client.Object) runtime.Object {
	switch f.include {
	case metav1.IncludeNone:
		return nil
	case metav1.IncludeObject:
		return object
	}
	partial := meta.AsPartialObjectMetadata(object)
	partial.TypeMeta = metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadata"}
	return partial
}

func cellsOf(object client.Object) []string {
	if pod, isPod := object.(*corev1.Pod); isPod {
		return append(append([]string{pod.Name}, Health(pod)...), pod.Status.PodIP, pod.Spec.NodeName, pod.Annotations[workload.TargetAnnotation])
	}
	event := object.(*corev1.Event)
	seen, count := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time), max(event.Count, 1)
	if series := event.Series; series != nil {
		seen, count = series.LastObservedTime.Time, series.Count
	}
	return []string{
		duration.HumanDuration(time.Since(seen)), event.Type, event.Reason, strings.ToLower(event.InvolvedObject.Kind) + "/" + event.InvolvedObject.Name,
		strings.TrimSpace(event.Message), cmp.Or(event.Source.Component, event.ReportingController), strconv.Itoa(int(count)),
	}
}

// Health returns a pod's cells for the columns READY, STATUS, RESTARTS and AGE.
func Health(pod *corev1.Pod) []string {
	var ready, restarts int
	for _, status := range pod.Status.ContainerStatuses {
		if restarts += int(status.RestartCount); status.Ready {
			ready++
		}
	}
	return []string{fmt.Sprintf("%d/%d", ready, len(pod.Spec.Containers)), State(pod), strconv.Itoa(restarts), duration.HumanDuration(time.Since(pod.CreationTimestamp.Time))}
}

// State is the one word that says most about a pod.
func State(pod *corev1.Pod) string {
	trouble := func(statuses []corev1.ContainerStatus) string {
		for _, status := range statuses {
			if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
				return waiting.Reason
			}
			if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
				return cmp.Or(exit.Reason, "Error")
			}
		}
		return ""
	}
	switch phase, initTrouble := pod.Status.Phase, trouble(pod.Status.InitContainerStatuses); {
	case phase == corev1.PodSucceeded:
		return "Completed"
	case pod.DeletionTimestamp != nil && phase != corev1.PodFailed:
		return "Terminating"
	case pod.Status.Reason != "":
		return pod.Status.Reason
	case trouble(pod.Status.ContainerStatuses) != "":
		return trouble(pod.Status.ContainerStatuses)
	case initTrouble != "":
		return "Init:" + initTrouble
	}
	return string(pod.Status.Phase)
}

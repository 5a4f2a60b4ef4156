package podapi

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// query is a list or a watch. A list is never paged, which the API allows.
type query struct {
	metainternalversion.ListOptions
	resource string
	// namespace is empty for all.
	namespace string
	format    format
}

func parseQuery(r *http.Request, example client.Object) (query, error) {
	q := query{resource: resourceOf(example), namespace: r.PathValue("namespace"), format: formatOf(r)}
	if err := metascheme.ParameterCodec.DecodeParameters(r.URL.Query(), metav1.SchemeGroupVersion, &q.ListOptions); err != nil {
		return q, apierrors.NewBadRequest(err.Error())
	}
	if q.LabelSelector == nil {
		q.LabelSelector = labels.Everything()
	}
	if q.FieldSelector == nil {
		q.FieldSelector = fields.Everything()
	}
	known := fieldsOf(example)
	for _, requirement := range q.FieldSelector.Requirements() {
		if !known.Has(requirement.Field) {
			return q, apierrors.NewBadRequest(fmt.Sprintf("field label not supported: %s; choose from %s", requirement.Field, strings.Join(sets.List(sets.KeySet(known)), ", ")))
		}
	}
	return q, nil
}

func resourceOf(object client.Object) string {
	if _, isPod := object.(*corev1.Pod); isPod {
		return podResource.Resource
	}
	return eventResource.Resource
}

// covers looks only at what an object cannot change.
func (q query) covers(k key) bool {
	return k.resource == q.resource && (q.namespace == "" || k.namespace == q.namespace)
}

// selects takes nil for an object that does not exist.
func (q query) selects(object client.Object) bool {
	return object != nil && q.LabelSelector.Matches(labels.Set(object.GetLabels())) && (q.FieldSelector.Empty() || q.FieldSelector.Matches(fieldsOf(object)))
}

// fieldsOf returns those that a cluster can select by.
func fieldsOf(object client.Object) fields.Set {
	set := fields.Set{}
	switch o := object.(type) {
	case *corev1.Pod:
		set = fields.Set{
			"spec.nodeName": o.Spec.NodeName, "spec.restartPolicy": string(o.Spec.RestartPolicy), "spec.schedulerName": o.Spec.SchedulerName,
			"spec.serviceAccountName": o.Spec.ServiceAccountName, "spec.hostNetwork": strconv.FormatBool(o.Spec.HostNetwork),
			"status.phase": string(o.Status.Phase), "status.podIP": o.Status.PodIP, "status.nominatedNodeName": o.Status.NominatedNodeName,
		}
	case *corev1.Event:
		about := o.InvolvedObject
		set = fields.Set{
			"involvedObject.kind": about.Kind, "involvedObject.namespace": about.Namespace, "involvedObject.name": about.Name, "involvedObject.uid": string(about.UID),
			"involvedObject.apiVersion": about.APIVersion, "involvedObject.resourceVersion": about.ResourceVersion, "involvedObject.fieldPath": about.FieldPath,
			"reason": o.Reason, "reportingComponent": o.ReportingController, "source": o.Source.Component, "type": o.Type,
		}
	}
	set["metadata.name"], set["metadata.namespace"] = object.GetName(), object.GetNamespace()
	return set
}

package podapi

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// serveEvents has two sources: the workspace, and the clusters for pods. Their versions cannot be merged, so a watch gets
// only one, and that is the workspace unless it asks about pods.
func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) {
	q, err := parseQuery(r, &corev1.Event{})
	switch {
	case err != nil || refuseImpersonation(r) != nil:
		s.workspace.ServeHTTP(w, r)
		return
	case s.isAboutPods(r, q):
		err = s.listOrWatch(w, r, q)
	case q.Watch || namesKind(q):
		s.workspace.ServeHTTP(w, r)
	default:
		err = s.listAllEvents(w, r, q)
	}
	if err != nil {
		writeError(w, err)
	}
}

const kindField = "involvedObject.kind"

func namesKind(q query) bool {
	_, isNamed := q.FieldSelector.RequiresExactMatch(kindField)
	return isNamed
}

func (s *Server) isAboutPods(r *http.Request, q query) bool {
	if kind, isNamed := q.FieldSelector.RequiresExactMatch(kindField); isNamed {
		return kind == "Pod"
	}
	// kubectl describe gives the pod's name and UID, and no kind.
	name, isNamed := q.FieldSelector.RequiresExactMatch("involvedObject.name")
	if !isNamed || q.namespace == metav1.NamespaceAll {
		return false
	}
	pod, _, err := s.store.findPod(r.Context(), q.namespace, name)
	uid, hasUID := q.FieldSelector.RequiresExactMatch("involvedObject.uid")
	return err == nil && (!hasUID || uid == string(pod.object.GetUID()))
}

// listAllEvents adds the pods' events to the last page of the workspace's.
func (s *Server) listAllEvents(w http.ResponseWriter, r *http.Request, q query) error {
	own, err := s.core.Events(q.namespace).List(r.Context(), metav1.ListOptions{
		LabelSelector: q.LabelSelector.String(), FieldSelector: q.FieldSelector.String(), Limit: q.Limit, Continue: q.Continue,
	})
	if err != nil {
		return err
	}
	var events []client.Object
	for i := range own.Items {
		own.Items[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}
		events = append(events, &own.Items[i])
	}
	if own.Continue == "" {
		events = append(events, s.eventsOfPods(w, r, q)...)
	}
	writeJSON(w, http.StatusOK, q.format.list(q.resource, own.ListMeta, events))
	return nil
}

// eventsOfPods only warns if they cannot be had, since the workspace's own are still worth an answer.
func (s *Server) eventsOfPods(w http.ResponseWriter, r *http.Request, q query) []client.Object {
	var found listing
	feeds := map[string]*feed{}
	err := s.addFeeds(r.Context(), feeds, q.namespace)
	if err == nil {
		found, err = s.store.list(r.Context(), feeds, q)
	}
	if err != nil {
		found.warnings = []string{"the events of pods are missing: " + err.Error()}
	}
	warn(w, found.warnings)
	return found.objects
}

package podapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/relay"
)

// listing is the answer to a query at one version.
type listing struct {
	objects  []client.Object
	version  uint64
	warnings []string
	// isPartial means that some cluster has never been heard.
	isPartial bool
}

func (l listing) metadata() metav1.ListMeta {
	return metav1.ListMeta{ResourceVersion: strconv.FormatUint(l.version, 10)}
}

func (s *Server) listPods(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, &corev1.Pod{})
	if err != nil {
		return err
	}
	return s.listOrWatch(w, r, q)
}

func (s *Server) listOrWatch(w http.ResponseWriter, r *http.Request, q query) error {
	feeds := map[string]*feed{}
	if err := s.addFeeds(r.Context(), feeds, q.namespace); err != nil {
		return err
	}
	found, err := s.store.list(r.Context(), feeds, q)
	if err != nil {
		return err
	}
	// A list that finds nothing would tell a controller that its pods are gone. One cluster's silence must not hide the others' pods, though.
	isList := !q.Watch || ptr.Deref(q.SendInitialEvents, false)
	if isList && found.isPartial && len(found.objects) == 0 {
		return relay.Refusef(http.StatusServiceUnavailable, "nothing was found, but %s", strings.Join(found.warnings, "; "))
	}
	warn(w, found.warnings)
	if q.Watch {
		return s.watch(w, r, q, feeds, found)
	}
	writeJSON(w, http.StatusOK, q.format.list(q.resource, found.metadata(), found.objects))
	return nil
}

// addFeeds follows a namespace or, for "", each that the workspace has now, until the context ends.
func (s *Server) addFeeds(ctx context.Context, feeds map[string]*feed, namespace string) error {
	names := []string{namespace}
	if namespace == metav1.NamespaceAll {
		namespaces, err := s.core.Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("the pods of all namespaces need the right to list those: %w", err)
		}
		names = nil
		for _, namespace := range namespaces.Items {
			names = append(names, namespace.Name)
		}
	}
	for _, name := range names {
		if feeds[name] == nil {
			feeds[name] = s.store.use(ctx, name)
		}
	}
	return nil
}

// list waits until the feeds have all that can be had.
func (s *store) list(ctx context.Context, feeds map[string]*feed, q query) (found listing, err error) {
	waitErr := s.await(ctx, func() bool {
		for _, f := range feeds {
			if err = f.failure; err != nil || !f.isSettled() {
				return err != nil
			}
		}
		found.version = s.version
		for _, f := range feeds {
			found.warnings = append(found.warnings, f.warnings()...)
			found.isPartial = found.isPartial || !f.isWhole()
		}
		for k, e := range s.shown {
			if q.covers(k) && feeds[k.namespace] != nil && q.selects(e.object) {
				found.objects = append(found.objects, e.object)
			}
		}
		return true
	})
	slices.SortFunc(found.objects, func(a, b client.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found, cmp.Or(waitErr, err)
}

// findPod waits for no cluster but the pod's own, once that is known.
func (s *store) findPod(ctx context.Context, namespace, name string) (found *entry, warnings []string, err error) {
	f := s.use(ctx, namespace)
	waitErr := s.await(ctx, func() bool {
		found, warnings, err = s.shown[key{podResource.Resource, namespace, name}], f.warnings(), f.failure
		isCurrent := found != nil && f.clusters[found.cluster] != nil && f.clusters[found.cluster].isSettled
		return isCurrent || f.isSettled()
	})
	switch err = cmp.Or(waitErr, err); {
	case err != nil || found != nil:
	case len(warnings) > 0:
		// A NotFound would tell a controller that the pod is gone.
		err = relay.Refusef(http.StatusServiceUnavailable, "pod %s is not known, and %s", name, warnings[0])
	default:
		err = apierrors.NewNotFound(podResource, name)
	}
	return found, warnings, err
}

func (s *Server) getPod(w http.ResponseWriter, r *http.Request) error {
	found, warnings, err := s.store.findPod(r.Context(), r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return err
	}
	warn(w, warnings)
	writeJSON(w, http.StatusOK, formatOf(r).one(found.object))
	return nil
}

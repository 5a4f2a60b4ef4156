package podapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/relay"
)

// namespacesInterval is how often a watch of all namespaces looks for new ones.
const namespacesInterval = 5 * time.Second

// watchEvent is one as it is sent.
type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// watch reads the store's changes at the client's own pace, so that a slow one holds up no other. It takes what the query finds now.
func (s *Server) watch(w http.ResponseWriter, r *http.Request, q query, feeds map[string]*feed, now listing) error {
	version, initial, err := q.start(now)
	if err != nil {
		return err
	}
	ctx := r.Context()
	if seconds := ptr.Deref(q.TimeoutSeconds, 0); seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(seconds, 1<<31))*time.Second)
		defer cancel()
	}
	w.Header().Set("Content-Type", "application/json")
	out := json.NewEncoder(relay.Flushing(w))

	namespacesRead := time.Now()
	for events := initial; ctx.Err() == nil; {
		for _, event := range events {
			// A client that has left ends the context.
			_ = out.Encode(event)
		}
		if err != nil {
			_ = out.Encode(watchEvent{watch.Error, statusOf(err)})
			return nil
		}
		if q.namespace == metav1.NamespaceAll && time.Since(namespacesRead) >= namespacesInterval {
			// The next look makes up for one that fails.
			_ = s.addFeeds(ctx, feeds, q.namespace)
			namespacesRead = time.Now()
		}
		var changes []change
		changes, err = s.store.next(ctx, feeds, version)
		events, version = q.eventsOf(changes), version+uint64(len(changes))
	}
	return nil
}

// start returns the version after which a watch goes on, and what it sends first.
func (q query) start(now listing) (version uint64, initial []watchEvent, err error) {
	isFromNow := q.ResourceVersion == "" || q.ResourceVersion == "0"
	if !ptr.Deref(q.SendInitialEvents, isFromNow) {
		if version = now.version; !isFromNow {
			version, err = strconv.ParseUint(q.ResourceVersion, 10, 64)
		}
		if err != nil {
			return 0, nil, apierrors.NewBadRequest("resourceVersion is not one that a list has returned")
		}
		return version, nil, nil
	}
	for _, object := range now.objects {
		initial = append(initial, watchEvent{watch.Added, q.format.one(object)})
	}
	if q.SendInitialEvents != nil {
		initial = append(initial, watchEvent{watch.Bookmark, q.endOfInitialEvents(now)})
	}
	return now.version, initial, nil
}

func (q query) endOfInitialEvents(now listing) runtime.Object {
	metadata := metav1.ObjectMeta{ResourceVersion: now.metadata().ResourceVersion, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
	if q.resource == podResource.Resource {
		return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metadata}
	}
	return &corev1.Event{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: metadata}
}

// eventsOf lets an object come and go as it starts and stops matching the selectors.
func (q query) eventsOf(changes []change) (events []watchEvent) {
	add := func(kind watch.EventType, object client.Object) {
		events = append(events, watchEvent{kind, q.format.one(object)})
	}
	for _, c := range changes {
		switch was, is := q.selects(c.old), q.selects(c.later); {
		case !q.covers(c.key):
		case was && is:
			add(watch.Modified, c.later)
		case is:
			add(watch.Added, c.later)
		case was:
			add(watch.Deleted, atVersion(c.old, c.version))
		}
	}
	return events
}

// next waits for changes after a version. It returns none after a while, or when the context ends.
func (s *store) next(ctx context.Context, feeds map[string]*feed, version uint64) (changes []change, err error) {
	ctx, cancel := context.WithTimeout(ctx, namespacesInterval)
	defer cancel()
	_ = s.await(ctx, func() bool {
		changes, err = s.changesAfter(version)
		for _, f := range feeds {
			err = cmp.Or(err, f.failure)
		}
		return len(changes) > 0 || err != nil
	})
	return changes, err
}

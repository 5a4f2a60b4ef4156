package agent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const (
	// newsPause gathers changes into one round.
	newsPause = 50 * time.Millisecond
	// namespacesInterval is how often it looks for a namespace that the cluster did not have yet.
	namespacesInterval = 500 * time.Millisecond
)

// namespaceWatch tells the hub of the pods of one namespace's jobs, and of their events. Each round compares what the
// cluster has with what was told, so a slow reader skips states and nothing piles up.
type namespaceWatch struct {
	*agent
	order  relay.Order
	stream *relay.Stream

	// caches is keyed by the cluster's name for the namespace, of which it may have had two.
	caches  map[string]namespaceCaches
	changed chan struct{}

	// toldPods and toldEvents hold resourceVersions, by name.
	toldPods, toldEvents map[string]string
}

type namespaceCaches struct {
	pods, events toolscache.Store
}

func (w *namespaceWatch) run(ctx context.Context, stream *relay.Stream) error {
	w.stream, w.caches, w.changed = stream, map[string]namespaceCaches{}, make(chan struct{}, 1)
	// Until then, every pod would seem to be gone.
	select {
	case <-w.IsCached:
	case <-ctx.Done():
		return ctx.Err()
	}
	tick := time.Tick(namespacesInterval)
	for isFirst := true; ; isFirst = false {
		if err := w.watchNewNamespaces(ctx); err != nil {
			return err
		}
		select {
		case <-w.changed:
			w.tellEvents(w.tellPods())
		default:
		}
		if isFirst {
			w.tell(relay.News{Stage: relay.Listed})
		}
		// A broken stream ends the context.
		_ = stream.Flush()

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		case <-w.changed:
			time.Sleep(newsPause)
			w.markChanged()
		}
	}
}

func (w *namespaceWatch) markChanged() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *namespaceWatch) tell(news relay.News) { _ = w.stream.Send(relay.Frame{News: &news}) }

// watchNewNamespaces returns when their caches are full.
func (w *namespaceWatch) watchNewNamespaces(ctx context.Context) error {
	for _, namespace := range w.Assignments.NamespacesOf(w.order.Workspace, w.order.Namespace) {
		if _, isWatched := w.caches[namespace]; isWatched {
			continue
		}
		handler := toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { w.markChanged() }, UpdateFunc: func(any, any) { w.markChanged() }, DeleteFunc: func(any) { w.markChanged() },
		}
		pods, podWatch := newInformer(w.cluster, "pods", namespace, workload.AssignmentLabel, toolscache.InformerOptions{
			ObjectType: &corev1.Pod{}, Handler: handler, Transform: podTransform(digest),
		})
		events, eventWatch := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
			ListerWatcher: toolscache.NewListWatchFromClient(w.cluster.RESTClient(), "events", namespace, fields.OneTermEqualSelector("involvedObject.kind", "Pod")),
			ObjectType:    &corev1.Event{}, Handler: handler,
		})
		go podWatch.RunWithContext(ctx)
		go eventWatch.RunWithContext(ctx)
		if err := awaitFull(ctx, podWatch, eventWatch); err != nil {
			return err
		}
		w.caches[namespace] = namespaceCaches{pods, events}
		w.markChanged()
	}
	return nil
}

// tellPods returns the UIDs of the pods that the tenant has.
func (w *namespaceWatch) tellPods() sets.Set[types.UID] {
	shown, versions, templates := sets.New[types.UID](), map[string]string{}, map[string]written{}
	for _, caches := range w.caches {
		for _, object := range caches.pods.List() {
			pod := object.(*corev1.Pod)
			a := w.assignmentOf(pod)
			if a == nil {
				continue
			}
			shown.Insert(pod.UID)
			if versions[pod.Name] = pod.ResourceVersion; w.toldPods[pod.Name] == pod.ResourceVersion {
				continue
			}
			if templates[a.Name] == nil {
				templates[a.Name] = writtenIn(a)
			}
			source := a.Spec.Source
			w.tell(relay.News{
				Pod: viewOf(pod, a, templates[a.Name].templateOf(pod)),
				Job: workload.JobReference{Group: source.Group, Kind: source.Kind, Name: source.Name}, Assignment: a.Name,
			})
		}
	}
	for name := range sets.KeySet(w.toldPods).Difference(sets.KeySet(versions)) {
		w.tell(relay.News{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, IsGone: true})
	}
	w.toldPods = versions
	return shown
}

// assignmentOf returns nil unless the pod is of a job of the tenant's namespace.
func (w *namespaceWatch) assignmentOf(pod *corev1.Pod) *workload.Assignment {
	a := w.Assignments.Get(pod.Labels[workload.AssignmentLabel])
	if a == nil || !isOf(a, pod) || !kinds.Registry(kinds.All()).IsJob(a) {
		return nil
	}
	if source := a.Spec.Source; source.Workspace != w.order.Workspace || source.Namespace != w.order.Namespace {
		return nil
	}
	return a
}

// tellEvents lets an event that was told outlast its pod, as on a cluster.
func (w *namespaceWatch) tellEvents(pods sets.Set[types.UID]) {
	versions := map[string]string{}
	for _, caches := range w.caches {
		for _, object := range caches.events.List() {
			event := object.(*corev1.Event)
			told, wasTold := w.toldEvents[event.Name]
			if !wasTold && !pods.Has(event.InvolvedObject.UID) {
				continue
			}
			if versions[event.Name] = event.ResourceVersion; told != event.ResourceVersion {
				w.tell(relay.News{Event: eventViewOf(event, w.order.Namespace)})
			}
		}
	}
	for name := range sets.KeySet(w.toldEvents).Difference(sets.KeySet(versions)) {
		w.tell(relay.News{Event: &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: name}}, IsGone: true})
	}
	w.toldEvents = versions
}

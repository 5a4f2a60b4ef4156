package podapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/relay"
)

const (
	// feedIdleTime is how long a namespace is still followed after the last request about it.
	feedIdleTime = 2 * time.Minute
	// feedsAtOnce is how many are being opened, which keeps a request for all namespaces within the limit on unused requests.
	feedsAtOnce = 32
	// The pause before the hub is asked again grows between these.
	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Second
)

// feed follows one namespace. The store's lock guards it.
type feed struct {
	namespace string
	stop      context.CancelFunc
	// users counts the requests that need it. idle is nil while there are any.
	users int
	idle  *time.Timer

	// isAnnounced is true once clusters has each that matters.
	isAnnounced bool
	clusters    map[string]*clusterFeed
	// outage says why no news comes, from a feed that has worked. failure ends a feed.
	outage  string
	failure error
}

type clusterFeed struct {
	// isSettled is false until the first listing has ended, however it has. hasListed is false until one has ended well.
	isSettled, hasListed bool
	problem              string
	// unseen holds what an earlier listing had, and the present one has not had yet.
	unseen sets.Set[key]
	// isHeard is false for a cluster that the present stream has not told of.
	isHeard bool
}

// isSettled reports whether the store has all that can be had.
func (f *feed) isSettled() bool {
	isListing := func(c *clusterFeed) bool { return !c.isSettled }
	return f.failure != nil || f.outage != "" || f.isAnnounced && !slices.ContainsFunc(slices.Collect(maps.Values(f.clusters)), isListing)
}

// isWhole reports whether every cluster has been heard, if not lately.
func (f *feed) isWhole() bool {
	isUnheard := func(c *clusterFeed) bool { return !c.hasListed }
	return f.isAnnounced && !slices.ContainsFunc(slices.Collect(maps.Values(f.clusters)), isUnheard)
}

func (f *feed) warnings() (warnings []string) {
	if f.outage != "" {
		return []string{fmt.Sprintf("the pods of namespace %s may be out of date: %s", f.namespace, f.outage)}
	}
	for _, name := range slices.Sorted(maps.Keys(f.clusters)) {
		if problem := f.clusters[name].problem; problem != "" {
			warnings = append(warnings, fmt.Sprintf("the pods on %s may be missing or out of date: %s", name, problem))
		}
	}
	return warnings
}

// use returns a namespace's feed, which lasts at least until the context ends.
func (s *store) use(ctx context.Context, namespace string) *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feeds[namespace]
	// After a failure the next request tries afresh: the user may have been given the right.
	if f == nil || f.failure != nil {
		f = &feed{namespace: namespace, clusters: map[string]*clusterFeed{}}
		var following context.Context
		following, f.stop = context.WithCancel(s.ctx)
		s.feeds[namespace] = f
		go s.follow(following, f)
	}
	if f.users++; f.idle != nil {
		f.idle.Stop()
	}
	context.AfterFunc(ctx, func() { s.release(f) })
	return f
}

func (s *store) release(f *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.users--; f.users > 0 {
		return
	}
	// Its objects stay, so that a client which comes back with an old version sees only what has really changed.
	f.idle = time.AfterFunc(feedIdleTime, func() {
		s.edit(func() {
			if f.users == 0 && s.feeds[f.namespace] == f {
				f.stop()
				delete(s.feeds, f.namespace)
			}
		})
	})
}

// follow outlasts an outage once it has worked, as a job does.
func (s *store) follow(ctx context.Context, f *feed) {
	defer f.stop()
	hasWorked := false
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		stream, err := s.openNews(ctx, f.namespace)
		if err == nil {
			hasWorked, pause = true, firstPause
			err = s.receive(ctx, f, stream)
		}
		isAbsent := namespaceIsAbsent(err)
		hasWorked = hasWorked || isAbsent
		hasFailed := !isAbsent && (!hasWorked || isFinal(err))
		s.edit(func() {
			switch {
			case ctx.Err() != nil:
			case isAbsent:
				s.beginStream(f)
				s.take(f, relay.News{Stage: relay.Announced})
			case hasFailed:
				f.failure = err
			default:
				f.outage = err.Error()
			}
		})
		if hasFailed {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// namespaceIsAbsent finds a namespace in which no request can be made. As on a cluster, it then simply has no pods.
func namespaceIsAbsent(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		return false
	}
	details := status.ErrStatus.Details
	isMissing := status.ErrStatus.Reason == metav1.StatusReasonNotFound && details != nil && details.Kind == "namespaces"
	return isMissing || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// isFinal finds an error that another try would not mend.
func isFinal(err error) bool {
	final := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusConflict}
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || slices.Contains(final, relay.StatusOf(err))
}

func (s *store) receive(ctx context.Context, f *feed, stream *relay.Stream) error {
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	s.edit(func() { s.beginStream(f) })
	for {
		var frame relay.Frame
		if err := stream.Receive(&frame); err != nil {
			return fmt.Errorf("the connection to the hub broke off: %w", err)
		}
		if frame.News == nil {
			continue
		}
		s.edit(func() {
			// A feed that was stopped may have a successor.
			if ctx.Err() == nil {
				s.take(f, *frame.News)
			}
		})
	}
}

// The methods below need the store locked.

func (s *store) beginStream(f *feed) {
	for _, c := range f.clusters {
		c.isHeard = false
	}
}

// take applies one piece of news.
func (s *store) take(f *feed, news relay.News) {
	if news.Stage == relay.Announced {
		f.isAnnounced, f.outage = true, ""
		for name := range sets.New(s.clustersOf(f.namespace)...).Union(sets.KeySet(f.clusters)) {
			if c := f.clusters[name]; c == nil || !c.isHeard {
				s.take(f, relay.News{Cluster: name, Stage: relay.Left})
			}
		}
		return
	}
	c := f.clusters[news.Cluster]
	if c == nil {
		c = &clusterFeed{}
		f.clusters[news.Cluster] = c
	}
	c.isHeard = true
	switch news.Stage {
	case relay.Listing:
		c.unseen = sets.New(s.keysOf(f.namespace, news.Cluster)...)
	case relay.Listed:
		s.remove(news.Cluster, c.unseen.UnsortedList())
		c.isSettled, c.hasListed, c.problem, c.unseen = true, true, "", nil
	case relay.Failed:
		c.isSettled, c.problem = true, news.Problem
	case relay.Left:
		s.remove(news.Cluster, s.keysOf(f.namespace, news.Cluster))
		delete(f.clusters, news.Cluster)
	default:
		if k, e, isObject := entryIn(f.namespace, news); isObject {
			delete(c.unseen, k)
			s.put(k, news.Cluster, e)
		}
	}
}

func (s *store) remove(cluster string, keys []key) {
	for _, k := range keys {
		s.put(k, cluster, nil)
	}
}

// entryIn returns no entry for an object that is gone.
func entryIn(namespace string, news relay.News) (k key, e *entry, isObject bool) {
	e = &entry{cluster: news.Cluster, job: news.Job, assignment: news.Assignment}
	switch {
	case news.Pod != nil:
		news.Pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		k.resource, e.object = podResource.Resource, news.Pod
	case news.Event != nil:
		news.Event.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}
		k.resource, e.object = eventResource.Resource, news.Event
	default:
		return k, nil, false
	}
	e.object.SetNamespace(namespace)
	k.namespace, k.name = namespace, e.object.GetName()
	if news.IsGone {
		e = nil
	}
	return k, e, true
}

func (s *Server) openNews(ctx context.Context, namespace string) (*relay.Stream, error) {
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	connection, err := s.options.Connect(ctx, relay.NamespacePods, namespace, nil)
	if err != nil {
		return nil, err
	}
	return relay.NewStream(connection), nil
}

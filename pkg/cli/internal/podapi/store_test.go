package podapi

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/jobferry/jobferry/internal/relay"
)

// hub hands news to a store, for the namespace default.
type hub struct {
	*store
	feed *feed
}

func newHub() hub {
	return hub{newStore(context.Background(), nil), &feed{namespace: "default", clusters: map[string]*clusterFeed{}}}
}

func (h hub) says(news ...relay.News) {
	for _, piece := range news {
		h.edit(func() { h.take(h.feed, piece) })
	}
}

func stage(cluster string, stage relay.Stage) relay.News {
	return relay.News{Cluster: cluster, Stage: stage}
}

func podOn(cluster, name string, born int, phase corev1.PodPhase) relay.News {
	metadata := metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(cluster, name, born)), CreationTimestamp: metav1.NewTime(time.Unix(int64(born), 0))}
	return relay.News{Cluster: cluster, Pod: &corev1.Pod{ObjectMeta: metadata, Status: corev1.PodStatus{Phase: phase}}}
}

func queryOf(t *testing.T, parameters string) query {
	t.Helper()
	q, err := parseQuery(httptest.NewRequest(http.MethodGet, "/?"+parameters, nil), &corev1.Pod{})
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func (h hub) find(t *testing.T, q query) listing {
	t.Helper()
	found, err := h.list(t.Context(), map[string]*feed{"default": h.feed}, q)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestWhatIsShownAsClustersComeAndGo(t *testing.T) {
	h := newHub()
	for _, step := range []struct {
		name string
		news []relay.News
		want string
	}{
		{"one cluster answers", []relay.News{
			stage("east", relay.Listing), stage("west", relay.Listing), stage("", relay.Announced),
			podOn("east", "a", 1, ""), podOn("east", "b", 1, ""), stage("east", relay.Listed), {Cluster: "west", Stage: relay.Failed, Problem: "cut"},
		}, "easta1 eastb1, 1 warnings, partial"},
		{"a job moves, and its pod has the same name", []relay.News{stage("west", relay.Listing), podOn("west", "a", 2, ""), stage("west", relay.Listed)}, "westa2 eastb1, 0 warnings"},
		{"a silent cluster's pods stay", []relay.News{{Cluster: "east", Stage: relay.Failed, Problem: "cut"}}, "westa2 eastb1, 1 warnings"},
		{"until it lists without them", []relay.News{stage("east", relay.Listing), podOn("east", "a", 1, ""), stage("east", relay.Listed)}, "westa2, 0 warnings"},
		{"a cluster has no more jobs", []relay.News{stage("west", relay.Left)}, "easta1, 0 warnings"},
	} {
		h.says(step.news...)
		found := h.find(t, queryOf(t, ""))
		var uids []string
		for _, pod := range found.objects {
			uids = append(uids, string(pod.GetUID()))
		}
		got := fmt.Sprintf("%s, %d warnings", strings.Join(uids, " "), len(found.warnings))
		if found.isPartial {
			got += ", partial"
		}
		if got != step.want {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}

	h.edit(func() { h.beginStream(h.feed) })
	h.says(stage("", relay.Announced))
	if found := h.find(t, queryOf(t, "")); len(found.objects) > 0 {
		t.Errorf("%d pods remain of clusters that a new stream does not name", len(found.objects))
	}
}

// A client that lists at any time, and applies its watch however late, has what a list gives at the end.
func TestAWatchLeadsFromOneListToTheNext(t *testing.T) {
	for seed := range uint64(200) {
		random, h, q := rand.New(rand.NewPCG(seed, 0)), newHub(), queryOf(t, "fieldSelector=status.phase=Running")
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		churn := func() listing {
			for range random.IntN(30) {
				news := podOn(pick("east", "west"), pick("a", "b", "c"), random.IntN(3), corev1.PodPhase(pick("Pending", "Running")))
				if news.IsGone = random.IntN(4) == 0; random.IntN(5) == 0 {
					news = stage(news.Cluster, relay.Stage(pick("Listing", "Listed", "Left", "Failed")))
				}
				h.says(news)
			}
			h.says(stage("east", relay.Listed), stage("west", relay.Listed), stage("", relay.Announced))
			return h.find(t, q)
		}
		versionsIn := func(found listing) map[types.UID]string {
			versions := map[types.UID]string{}
			for _, pod := range found.objects {
				versions[pod.GetUID()] = pod.GetResourceVersion()
			}
			return versions
		}
		first := churn()
		known, want := versionsIn(first), versionsIn(churn())
		changes, err := h.changesAfter(first.version)
		for _, event := range q.eventsOf(changes) {
			pod := event.Object.(*corev1.Pod)
			if _, isKnown := known[pod.UID]; isKnown == (event.Type == watch.Added) {
				t.Fatalf("seed %d: %s is %s, and the client has %v", seed, pod.UID, event.Type, slices.Sorted(maps.Keys(known)))
			}
			if known[pod.UID] = pod.ResourceVersion; event.Type == watch.Deleted {
				delete(known, pod.UID)
			}
		}
		if err != nil || !maps.Equal(known, want) {
			t.Fatalf("seed %d: the client has %v, with %v; want %v", seed, known, err, want)
		}
	}
}

// Nothing is held for a reader, so the store takes any number of changes while one stalls.
func TestAWatchThatFallsTooFarBehindMustListAgain(t *testing.T) {
	h := newHub()
	stalled := h.version
	for i := range maxChanges + 1 {
		h.says(podOn("east", "a", 0, corev1.PodPhase(fmt.Sprint(i))))
	}
	_, tooOld := h.changesAfter(stalled)
	_, anothers := h.changesAfter(h.version + 1)
	changes, err := h.changesAfter(stalled + 1)
	if !apierrors.IsResourceExpired(tooOld) || !apierrors.IsResourceExpired(anothers) || len(changes) != maxChanges {
		t.Errorf("got %v, %v, and %d changes with %v", tooOld, anothers, len(changes), err)
	}
}

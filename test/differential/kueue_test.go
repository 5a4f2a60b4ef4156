package differential

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/test/sandbox"
)

const fairSharingConfig = "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}\n"

// runKueue plays the scenarios on two servers in turn, since fair sharing is a setting of the controller.
func runKueue(t *testing.T, scenarios []*scenario, recordings map[string]recording) {
	for _, fairSharing := range []bool{false, true} {
		ok := t.Run(fmt.Sprint("kueue-fair-sharing-", fairSharing), func(t *testing.T) {
			chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s *scenario) bool {
				return s.FairSharing != fairSharing || !strings.HasPrefix(s.Name, *only)
			})
			if len(chosen) == 0 {
				t.Skip("no such scenario is chosen")
			}
			c := startKueue(t, fairSharing)
			var runs []*run
			for _, s := range chosen {
				runs = append(runs, &run{scenario: s, client: c, steps: make(chan step), states: make(chan state)})
			}
			playSideBySide(t, c, runs)
			for _, r := range runs {
				recordings[r.Name] = recording{Digest: r.digest(), Steps: r.lines}
			}
			save(t, recordings)
		})
		if !ok {
			t.FailNow()
		}
	}
}

func startKueue(t *testing.T, fairSharing bool) client.Client {
	ctx := t.Context()
	s, err := sandbox.Open(t.TempDir(), sandbox.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Down()) })
	// Events and the queues' statuses would be half of the server's work, and Kueue decides without them.
	cluster, err := s.StartCluster(ctx, sandbox.ClusterOptions{Name: "cluster", APIServerFlags: []string{"--runtime-config=events.k8s.io/v1=false", "--enable-priority-and-fairness=false"}})
	must(t, err)

	// The webhooks take no part in scheduling.
	options := sandbox.KueueOptions{EditCRD: func(crd *apiextensionsv1.CustomResourceDefinition) {
		if kind := crd.Spec.Names.Kind; kind == "ClusterQueue" || kind == "LocalQueue" {
			crd.Spec.Versions[0].Subresources = nil
		}
	}}
	if fairSharing {
		options.Config = fairSharingConfig
	}
	must(t, cluster.StartKueue(ctx, options))
	return cluster.Admin.Client
}

// playSideBySide takes one step in every scenario, waits until Kueue has settled, and so on.
func playSideBySide(t *testing.T, c client.Client, runs []*run) {
	ctx := t.Context()
	each := func(do func(*run) error) {
		t.Helper()
		var group errgroup.Group
		group.SetLimit(8)
		for _, r := range runs {
			group.Go(func() error { return do(r) })
		}
		must(t, group.Wait())
	}
	each(func(r *run) error { return r.setUp(ctx) })
	probe := newProbe(t, c)
	probe.settle()

	for _, r := range runs {
		go func() {
			defer close(r.steps)
			r.lines = play(r.scenario, func(next step) state { r.steps <- next; return <-r.states })
		}()
	}
	for round := 1; len(runs) > 0; round++ {
		var mutex sync.Mutex
		var going []*run
		each(func(r *run) error {
			next, more := <-r.steps
			if !more {
				// What is left would only slow the other scenarios down.
				return c.DeleteAllOf(ctx, &kueue.Workload{}, client.InNamespace(r.Name))
			}
			mutex.Lock()
			going = append(going, r)
			mutex.Unlock()
			return r.take(ctx, next)
		})
		runs = going
		workloads := probe.settle()
		each(func(r *run) error {
			now, err := r.observe(ctx, workloads[r.Name])
			r.states <- now
			return err
		})
		t.Logf("round %d: %d scenarios", round, len(runs))
	}
}

// probe tells when Kueue has settled, however slow the machine is. It is a full queue with a job that
// waits behind many that never fit. When quota is freed, Kueue admits that job only after its retry
// delay and a scheduling cycle for each of the others. By then it has tried every other queue's jobs too.
type probe struct {
	*run
	t      *testing.T
	tokens int32
}

const probeCycles = 12

func newProbe(t *testing.T, c client.Client) *probe {
	p := &probe{t: t, run: &run{client: c, scenario: classic("probe", qt.Config(qt.Queue("q", qt.Quota("x", "cpu=1"))))}}
	must(t, p.setUp(t.Context()))
	for i := range probeCycles {
		must(t, p.take(t.Context(), submit(fmt.Sprint("blocked-", i), "q", 1, fmt.Sprintf("cpu=%d", 2+i))))
	}
	p.addToken()
	p.addToken()
	return p
}

func token(n int32) string { return fmt.Sprint("token-", n) }

func (p *probe) addToken() {
	p.tokens++
	// Kueue does not look at a job that is just like one it has refused, so each gets its own priority.
	must(p.t, p.take(p.t.Context(), submit(token(p.tokens), "q", -p.tokens, "cpu=1")))
	p.await(token(p.tokens), func(w *kueue.Workload) bool { return len(w.Status.Conditions) > 0 })
}

func (p *probe) await(name string, done func(*kueue.Workload) bool) {
	must(p.t, wait.PollUntilContextTimeout(p.t.Context(), 200*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		w := &kueue.Workload{}
		err := p.client.Get(ctx, client.ObjectKey{Namespace: p.Name, Name: name}, w)
		return done(w), err
	}))
}

// settle returns the Workloads by namespace, once a whole probe has passed without a decision.
func (p *probe) settle() map[string][]kueue.Workload {
	for before := ""; ; {
		must(p.t, p.take(p.t.Context(), finish(token(p.tokens-1))))
		p.await(token(p.tokens), func(w *kueue.Workload) bool { return w.Status.Admission != nil })
		p.addToken()

		var list kueue.WorkloadList
		must(p.t, p.client.List(p.t.Context(), &list, client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.namespace", p.Name)}))
		byNamespace, decisions := map[string][]kueue.Workload{}, "decisions:"
		for _, w := range list.Items {
			byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w)
			decisions += fmt.Sprintln(w.UID, w.Status.Admission != nil, evictedFor(&w))
		}
		if decisions == before {
			return byNamespace
		}
		before = decisions
	}
}

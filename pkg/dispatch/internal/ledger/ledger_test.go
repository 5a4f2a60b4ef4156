package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

func TestTheLedgerNeverGoesBack(t *testing.T) {
	l := New(nil, nil, func(_, _ *workload.Assignment) {})
	version := func(uid types.UID, resourceVersion string) *workload.Assignment {
		return &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: "job-1", UID: uid, ResourceVersion: resourceVersion}}
	}
	for _, c := range []struct {
		name string
		tell func(*workload.Assignment)
		a    *workload.Assignment
		want string
	}{
		{"the hub's own write", l.Put, version("first", "2"), "2"},
		{"the watch, which lags", l.Put, version("first", "1"), "2"},
		{"the deletion", l.Drop, version("first", "4"), ""},
		{"a late answer", l.Put, version("first", "3"), ""},
		{"another of that name", l.Put, version("second", "5"), "5"},
		{"the first one's deletion again", l.Drop, version("first", "4"), "5"},
	} {
		c.tell(c.a)
		var got string
		for _, a := range l.Of(nil, tenant.SourceOf(c.a)) {
			got += a.ResourceVersion
		}
		if got != c.want || l.HasAny(nil, "") != (c.want != "") {
			t.Errorf("after %s: it has %q, want %q", c.name, got, c.want)
		}
	}
}

func named(name, resourceVersion string) *workload.Assignment {
	return &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: resourceVersion}}
}

func TestAListDropsOnlyWhatTheWatchHadShown(t *testing.T) {
	l := New(nil, nil, func(_, _ *workload.Assignment) {})
	watch := feed{l, func() {}}
	l.Put(named("deleted", "1"))
	err := errors.Join(watch.Add(named("deleted", "1")), watch.Add(named("kept", "2")))
	l.Put(named("deleted", "3"))
	l.Put(named("newer-than-the-list", "9"))
	err = errors.Join(err, watch.Replace([]any{named("kept", "2"), named("missed", "4")}, "5"))

	var names []string
	for _, a := range l.All() {
		names = append(names, a.Name)
	}
	if want := []string{"kept", "missed", "newer-than-the-list"}; err != nil || !slices.Equal(slices.Sorted(slices.Values(names)), want) {
		t.Errorf("got %v, %v; want %v", names, err, want)
	}
}

// The indexes are kept as versions come and go. They must say what the versions themselves do.
func TestTheIndexesDoNotDrift(t *testing.T) {
	random, latest := qt.NewRandom(1), map[string]*workload.Assignment{}
	l := New(nil, nil, func(_, _ *workload.Assignment) {})
	for version := range 1000 {
		number := random.IntN(6)
		a := named(fmt.Sprint("job-", number), fmt.Sprint(version+1))
		a.UID = types.UID(a.ResourceVersion)
		if known := latest[a.Name]; known != nil && random.OneIn(4) {
			l.Drop(known)
			delete(latest, a.Name)
			continue
		} else if known != nil {
			a.UID = known.UID
		}
		a.Namespace = fmt.Sprint("target-", number%2)
		a.Annotations = map[string]string{workload.ShardAnnotation: qt.Pick(random, "alpha", "beta")}
		source := workload.Source{Workspace: "team", Group: "batch", Resource: "jobs", Name: fmt.Sprint(number / 2)}
		if number >= 4 {
			source.Resource = "cronjobs"
		}
		a.Spec = workload.AssignmentSpec{Source: source, Target: a.Namespace, State: workload.StateRunning, Run: 1}
		if random.OneIn(2) {
			a.Status = workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded}
		}
		l.Put(a)
		latest[a.Name] = a

		all := slices.SortedFunc(maps.Values(latest), CompareNames)
		where := func(is func(*workload.Assignment) bool) []*workload.Assignment {
			return slices.DeleteFunc(slices.Clone(all), func(other *workload.Assignment) bool { return !is(other) })
		}
		isUnfinished := func(other *workload.Assignment) bool {
			return other.Status.Outcome == "" || other.Spec.Source.Resource != "jobs"
		}
		var residents []*workload.Assignment
		for _, residence := range l.Residences() {
			residents = append(residents, l.Residents(residence)...)
		}
		for index, pair := range map[string][2][]*workload.Assignment{
			"Of":         {l.Of(nil, tenant.SourceOf(a)), where(func(other *workload.Assignment) bool { return other.Spec.Source == a.Spec.Source })},
			"Holding":    {slices.SortedFunc(slices.Values(l.Holding()), CompareNames), where(protocol.Holds)},
			"Unfinished": {slices.SortedFunc(slices.Values(l.Unfinished()), CompareNames), where(isUnfinished)},
			"Residents":  {slices.SortedFunc(slices.Values(residents), CompareNames), all},
		} {
			if !equality.Semantic.DeepEqual(pair[0], pair[1]) {
				t.Fatalf("at version %d, %s gives %v, want %v", version, index, pair[0], pair[1])
			}
		}
		onFirst := where(func(other *workload.Assignment) bool { return other.Namespace == "target-0" })
		if len(l.SourcesOn("target-0")) != len(onFirst) || l.HasAny(nil, "target-0") != (len(onFirst) > 0) {
			t.Fatalf("at version %d, the first target has %v, want %d", version, l.SourcesOn("target-0"), len(onFirst))
		}
	}
}

package checker

import (
	"context"
	"go/build"
	"slices"
	"strings"
	"testing"
	"time"
)

// story tells a checker what happens, one second after another.
type story struct {
	*Checker
	now time.Time
	// dead holds the pods that a live read finds ended.
	dead map[string]bool
}

func newStory() *story {
	s := &story{now: time.Unix(1000, 0), dead: map[string]bool{}}
	s.Checker = New([]Limit{{[]string{"a"}, 2000}, {[]string{"a", "b"}, 3000}},
		func(_ context.Context, pod Pod) bool { return !s.dead[pod.UID] }, func(string, string) {})
	return s
}

func (s *story) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

// run starts a job's one pod, of one CPU. A job's name starts with its queue's, and "f" in it asks to fail over.
func (s *story) run(job, cluster string) Pod {
	s.Submitted(job)
	id := job + cluster + s.tick().String()
	pod := Pod{Cluster: cluster, Name: job, UID: id, Execution: id, Job: job, Queue: job[:1], Failover: strings.Contains(job, "f"), MilliCPU: 1000, Created: s.now, Alive: true}
	s.SeePod(context.Background(), pod)
	return pod
}

func (s *story) stop(pod Pod) {
	s.dead[pod.UID], pod.Alive = true, false
	s.SeePod(context.Background(), pod)
}

func (s *story) finish(pod Pod) {
	s.stop(pod)
	s.SeeExecution(Execution{Cluster: pod.Cluster, UID: pod.Execution, Job: pod.Job, Failover: pod.Failover, Created: pod.Created, Finished: s.tick()})
}

// halt suspends a job that nothing may preempt.
func (s *story) halt(pod Pod) {
	for _, halted := range []bool{false, true} {
		s.SeeExecution(Execution{Cluster: pod.Cluster, UID: pod.Execution, Job: pod.Job, Calm: true, Halted: halted, Created: pod.Created})
	}
	s.stop(pod)
}

func (s *story) report(pods ...Pod) {
	for _, pod := range pods {
		s.finish(pod)
		s.Reported(pod.Job, s.tick())
	}
}

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]struct {
		tell func(*story)
		want []Kind
	}{
		"a job moves after its pod has ended": {func(s *story) { s.stop(s.run("a1", "east")); s.report(s.run("a1", "west")) }, nil},
		"it moves too soon":                   {func(s *story) { s.run("a1", "east"); s.report(s.run("a1", "west")) }, []Kind{Overlap}},
		"it runs twice on one cluster":        {func(s *story) { s.run("a1", "east"); s.report(s.run("a1", "east")) }, []Kind{Overlap}},
		"one watch merely lags":               {func(s *story) { s.dead[s.run("a1", "east").UID] = true; s.report(s.run("a1", "west")) }, nil},
		"a finished job runs again":           {func(s *story) { s.report(s.run("a1", "east")); s.run("a1", "west") }, []Kind{Rerun}},
		"a queue is filled":                   {func(s *story) { s.report(s.run("a1", "east"), s.run("a2", "west"), s.run("b1", "west")) }, nil},
		"a queue is overfilled":               {func(s *story) { s.report(s.run("a1", "east"), s.run("a2", "west"), s.run("a3", "west")) }, []Kind{Overrun}},
		"a cohort is overfilled": {func(s *story) {
			s.report(s.run("a1", "east"), s.run("a2", "west"), s.run("b1", "west"), s.run("b2", "east"))
		}, []Kind{Overrun}},
		"a job never ends":             {func(s *story) { s.Submitted("a1") }, []Kind{Lost}},
		"a deleted job need not":       {func(s *story) { s.Submitted("a1"); s.Deleted("a1", s.tick()) }, nil},
		"a result comes from nowhere":  {func(s *story) { s.Reported("a1", s.tick()) }, []Kind{Lost}},
		"a job is stopped for nothing": {func(s *story) { s.halt(s.run("a1", "east")); s.report(s.run("a1", "west")) }, []Kind{Needless}},
		"a drain stops it": {func(s *story) {
			s.Drained("east", s.tick())
			s.halt(s.run("a1", "east"))
			s.report(s.run("a1", "west"))
		}, nil},
		"but abandons nothing": {func(s *story) { s.run("a1", "east"); s.Drained("east", s.tick()); s.report(s.run("a1", "west")) }, []Kind{Overlap}},
		"a job fails over": {func(s *story) {
			s.run("af", "east")
			s.Silenced("east", s.tick())
			s.report(s.run("af", "west"), s.run("a2", "west"))
		}, nil},
		"one that did not ask to": {func(s *story) { s.run("a1", "east"); s.Silenced("east", s.tick()); s.report(s.run("a1", "west")) }, []Kind{Overlap}},
		"one whose cluster was not silent": {func(s *story) {
			s.run("af", "east")
			s.Silenced("west", s.tick())
			s.report(s.run("af", "west"))
		}, []Kind{Overlap}},
		"one that started after the silence": {func(s *story) {
			s.Silenced("east", s.tick())(s.tick())
			s.run("af", "east")
			s.report(s.run("af", "west"))
		}, []Kind{Overlap}},
		"a forced drain abandons an unreported result": {func(s *story) {
			s.finish(s.run("a1", "east"))
			s.DeclaredDead("east", s.tick())
			s.report(s.run("a1", "west"))
		}, nil},
		"but not a reported one": {func(s *story) {
			s.report(s.run("a1", "east"))
			s.DeclaredDead("east", s.tick())
			s.run("a1", "west")
		}, []Kind{Rerun}},
	} {
		s := newStory()
		test.tell(s)
		violations, _ := s.Verdict()
		if !slices.EqualFunc(violations, test.want, func(v Violation, kind Kind) bool { return v.Kind == kind }) {
			t.Errorf("%s: got %v, want %v", name, violations, test.want)
		}
	}
}

func TestItSharesNoCodeWithTheProduct(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, "jobferry") {
			t.Errorf("the checker imports %s", path)
		}
	}
}

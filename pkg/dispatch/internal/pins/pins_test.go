package pins

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

func TestAPinFollowsItsObjects(t *testing.T) {
	namespace := kcp.Key{Workspace: "team", Name: "default"}
	object := func(name string) tenant.SourceKey {
		return tenant.SourceKey{Resource: schema.GroupResource{Resource: "services"}, Key: kcp.Key{Workspace: "team", Namespace: "default", Name: name}}
	}
	east, west := Target{"east", "east-1"}, Target{"west", "west-1"}
	var p Pins
	woken := false
	job := controller.NewReader(func(time.Duration) { woken = true })

	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"an object arrives", func() { p.Announce(object("a")) }, "wait: Namespace default holds services/a, for which a cluster is being chosen."},
		{"no cluster will do", func() { p.Wait(object("a"), queue.Wait{Reason: ReasonNotPinned, Message: "None fits."}) }, "wait: None fits."},
		{"it is deleted", func() { p.Leave(object("a")) }, "free"},
		{"one is synced", func() { p.Join(object("b"), east, Target{}) }, "east by services/b"},
		{"another arrives", func() { p.Announce(object("a")) }, "east by services/b"},
		{"it had not seen the pin", func() { p.Join(object("a"), west, Target{}) }, "east by services/b"},
		{"it joins", func() { p.Join(object("a"), east, east) }, "east by services/b"},
		{"the first is deleted", func() { p.Leave(object("b")) }, "east by services/a"},
		{"the target leaves", func() { p.Join(object("c"), west, east) }, "west by services/c"},
		{"the last is deleted", func() { p.Leave(object("c")) }, "free"},
	} {
		before := p.Of(job, namespace)
		woken = false
		step.do()
		pin, got := p.Of(job, namespace), "free"
		if pin.By != "" {
			got = pin.Target.Name + " by " + pin.By
		} else if pin.Wait.Reason != "" {
			got = "wait: " + pin.Wait.Message
		}
		if got != step.want || woken != (pin != before) {
			t.Fatalf("%s: got %q, want %q. The job was woken: %t", step.name, got, step.want, woken)
		}
	}
	if len(p.namespaces)+len(p.Counts()) > 0 {
		t.Errorf("these are left: %v, %v", p.namespaces, p.Counts())
	}
}

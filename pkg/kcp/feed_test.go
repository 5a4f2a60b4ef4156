package kcp

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOnlyALongListOnAShardThatAnswersCounts(t *testing.T) {
	refused := errors.New("refused")
	// request takes longer than a refusal does only if it is made twice.
	request := func(err error) func(*shard) {
		return func(s *shard) {
			s.feed(eventResource).noteRequest()
			time.Sleep(refusalTime)
			s.feed(eventResource).noteList(err)
		}
	}
	page, refusal := request(nil), request(refused)
	end := func(s *shard) { _ = s.feed(eventResource).Replace(nil, "") }
	down := func(s *shard) { s.lastProbe.Store(&probe{err: refused}) }
	type steps = []func(*shard)
	for name, c := range map[string]struct {
		steps steps
		want  bool
	}{
		"nothing":                     {nil, false},
		"a short list":                {steps{page}, false},
		"a list of many pages":        {steps{page, page}, true},
		"one that follows a refusal":  {steps{refusal, page, page}, true},
		"one that has ended":          {steps{page, page, end}, false},
		"one that was cut short":      {steps{page, page, refusal}, false},
		"refusals":                    {steps{refusal, refusal, refusal}, false},
		"a shard that has gone quiet": {steps{page, page, down}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			tenants := &Tenants{}
			s := &shard{tenants: tenants, feeds: map[schema.GroupVersionResource]*feed{}}
			s.lastProbe.Store(&probe{})
			tenants.shards = []*shard{s}
			for _, step := range c.steps {
				step(s)
			}
			if got := tenants.IsListing(eventResource); got != c.want || tenants.IsListing(bindingResource) {
				t.Errorf("%s: got %t, want %t, and only for that resource", name, got, c.want)
			}
		})
	}
}

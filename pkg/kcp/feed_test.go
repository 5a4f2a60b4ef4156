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
	request := func(s *shard) { s.feed(eventResource).noteRequest() }
	long := func(*shard) { time.Sleep(2 * refusalTime) }
	refusal := func(s *shard) { s.feed(eventResource).noteList(refused) }
	end := func(s *shard) { _ = s.feed(eventResource).Replace(nil, "") }
	down := func(s *shard) { s.lastProbe.Store(&probe{err: refused}) }
	type steps = []func(*shard)
	for name, c := range map[string]struct {
		steps steps
		want  bool
	}{
		"nothing":                     {steps{long}, false},
		"a short list":                {steps{request}, false},
		"a long one":                  {steps{request, long}, true},
		"one that follows a refusal":  {steps{request, refusal, request, long}, true},
		"one that has ended":          {steps{request, long, end}, false},
		"one that was cut short":      {steps{request, long, refusal}, false},
		"refusals":                    {steps{request, refusal, long, request}, false},
		"a shard that has gone quiet": {steps{request, long, down}, false},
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

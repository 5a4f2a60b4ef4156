package queue

import "k8s.io/apimachinery/pkg/util/sets"

// displaced is the jobs that made way for a job, and those that had made way for them. None of them
// may preempt it in turn.
//
// Kueue's rules alone let jobs preempt each other in a circle, above all with fair sharing. With this
// one, every preemptor's set is larger than each of its victims', and that cannot go on for ever.
type displaced = sets.Set[contender]

// contender includes the priority, because a job whose priority was raised deserves a new hearing.
type contender struct {
	id       string
	priority int32
}

func (j *job) displace(victims []victim) {
	if j.displaced == nil {
		j.displaced = displaced{}
	}
	for _, v := range victims {
		j.displaced.Insert(contender{v.id, v.priority})
		for earlier := range v.displaced {
			j.displaced.Insert(earlier)
		}
	}
}

func (h *holding) tookOverFrom(j *job) bool {
	return len(h.displaced) > 0 && h.displaced.Has(contender{j.id, j.priority})
}

// maxLetdowns is how often a job may preempt to no avail before it must leave those victims alone. A
// preemptor that is never admitted would otherwise escape the rule above.
const maxLetdowns = 3

func (j *job) triedInVain(h *holding) bool {
	return j.letdowns >= maxLetdowns && !h.stopping && j.displaced.Has(contender{h.id, h.priority})
}

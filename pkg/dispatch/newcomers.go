package dispatch

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

// maxNewcomers bounds the memory for jobs that wait long, and for creations that never happen.
const maxNewcomers = 4096

// newcomers holds the jobs that were created while this hub led, and that it has never tried to start.
// Nobody can have run such a job, so its first start needs no live read.
type newcomers struct {
	leading atomic.Bool
	uids    *lru.Cache
}

func newNewcomers() *newcomers { return &newcomers{uids: lru.New(maxNewcomers)} }

// note must be called before the job is stored.
func (n *newcomers) note(uid types.UID) {
	if n.leading.Load() {
		n.uids.Add(uid, nil)
	}
}

// take reports whether a job is a newcomer, which it then is no longer.
func (n *newcomers) take(uid types.UID) bool {
	_, found := n.uids.Get(uid)
	n.uids.Remove(uid)
	return found
}

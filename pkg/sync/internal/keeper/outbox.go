package keeper

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
)

// These count bytes.
const (
	maxHeld = 32 << 20
	// maxBatch leaves a frame room for base64.
	maxBatch = 1 << 20
	// logOverhead is roughly what a log takes besides its text.
	logOverhead = 512
)

// gatherTime lets the logs of a job's pods share one transaction of the hub's.
const gatherTime = 100 * time.Millisecond

// outbox holds logs until a hub has stored them. When it is full, the oldest go. Its zero value is ready to use.
type outbox struct {
	mu    sync.Mutex
	logs  []history.KeptLog
	bytes int
	// arrived is closed at the next log.
	arrived chan struct{}
}

func sizeOf(log history.KeptLog) int { return len(log.Text) + logOverhead }

func (o *outbox) add(log history.KeptLog) { o.insert(-1, log) }

// insert takes -1 for the end.
func (o *outbox) insert(at int, logs ...history.KeptLog) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if at < 0 {
		at = len(o.logs)
	}
	o.logs = slices.Insert(o.logs, at, logs...)
	for _, log := range logs {
		o.bytes += sizeOf(log)
	}
	dropped.Add(float64(len(o.removeUntil(maxHeld))))
	if o.arrived != nil {
		close(o.arrived)
		o.arrived = nil
	}
}

// removeUntil takes out the oldest logs until at most some bytes are left.
func (o *outbox) removeUntil(left int) []history.KeptLog {
	count := 0
	for ; o.bytes > max(left, 0); count++ {
		o.bytes -= sizeOf(o.logs[count])
	}
	removed := slices.Clone(o.logs[:count])
	o.logs = slices.Delete(o.logs, 0, count)
	return removed
}

// take returns a batch or, if there is none, a channel that is closed when there is.
func (o *outbox) take() ([]history.KeptLog, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.arrived == nil {
		o.arrived = make(chan struct{})
	}
	return o.removeUntil(o.bytes - maxBatch), o.arrived
}

// deliver sends one batch, or else a sign of life, and waits for the hub's answer.
func (o *outbox) deliver(ctx context.Context, hub *relay.Stream) error {
	batch, arrived := o.take()
	if len(batch) == 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(relay.HeartbeatInterval):
		case <-arrived:
			time.Sleep(gatherTime)
			batch, _ = o.take()
		}
	}
	err := cmp.Or(hub.SendNow(relay.Frame{Kept: batch}), hub.Receive(&relay.Frame{}))
	if err != nil {
		o.insert(0, batch...)
	}
	return err
}

var dropped = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "jobferry_kept_logs_dropped_total",
	Help: "Containers' logs that the syncer dropped because no hub had taken the earlier ones.",
})

package sync

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
)

// termTimeout ends a read that several starts may be waiting for.
const termTimeout = 30 * time.Second

// terms reads the hub's Lease live. Starts that wait together share a read.
type terms struct {
	reads controller.SharedRead[string]
	last  atomic.Pointer[string]
}

func newTerms(kcp client.Reader) *terms {
	t := &terms{}
	t.reads.Read = func(ctx context.Context) (string, error) {
		// The read goes on if the reconcile that began it ends.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), termTimeout)
		defer cancel()
		var lease coordinationv1.Lease
		if err := kcp.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &lease); err != nil {
			return "", fmt.Errorf("reading the hub's Lease: %w", err)
		}
		term := protocol.TermOf(&lease)
		t.last.Store(&term)
		return term, nil
	}
	return t
}

// Begin implements job.Terms.
func (t *terms) Begin(ctx context.Context) func() (string, error) {
	var term string
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		term, err = t.reads.Get(ctx)
	}()
	return func() (string, error) {
		select {
		case <-done:
			return term, err
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Last implements job.Terms.
func (t *terms) Last() string {
	return ptr.Deref(t.last.Load(), "")
}

package sync

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// contactTimeout is shorter than that of the kubelet's probe.
const contactTimeout = 4 * time.Second

// readiness passes once this replica has read its SyncTarget, so that a rollout with a wrong address or token stops
// before it has replaced a syncer that works. It does not wait for leadership, which the old replica still has.
type readiness struct {
	kcp     client.Reader
	target  string
	reached atomic.Bool
}

func (r *readiness) check(request *http.Request) error {
	if r.reached.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(request.Context(), contactTimeout)
	defer cancel()
	if err := r.kcp.Get(ctx, client.ObjectKey{Name: r.target}, &workload.SyncTarget{}); err != nil {
		ctrl.Log.Error(err, "Not ready, since the SyncTarget cannot be read from kcp", "target", r.target)
		return err
	}
	r.reached.Store(true)
	return nil
}

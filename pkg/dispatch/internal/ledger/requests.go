package ledger

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
)

// Write creates an Assignment or, if it has a resourceVersion, updates that version. When someone
// else got there first, the ledger learns what they wrote and the error is a conflict.
func (l *Ledger) Write(ctx context.Context, a *workload.Assignment) error {
	written := a.DeepCopy()
	isNew := a.ResourceVersion == ""
	var err error
	if isNew {
		err = l.writer.Create(ctx, written)
	} else {
		err = l.writer.Update(ctx, written)
	}
	if err == nil {
		written.ManagedFields = nil
		l.Put(written)
		return nil
	}
	mayBeGone := !isNew && apierrors.IsNotFound(err)
	if !controller.LostRace(err) && !mayBeGone {
		return err
	}
	if err := l.refresh(ctx, a); err != nil {
		// Not wrapped: this error does not tell how the write ended.
		return errors.New(err.Error())
	}
	return apierrors.NewConflict(workload.GroupVersion.WithResource("assignments").GroupResource(), a.Name, err)
}

func (l *Ledger) refresh(ctx context.Context, a *workload.Assignment) error {
	stored := &workload.Assignment{}
	if err := l.live.Get(ctx, client.ObjectKeyFromObject(a), stored); err != nil {
		return l.dropIfMissing(a, err)
	}
	l.Put(stored)
	return nil
}

// Erase deletes an Assignment for good. It stays in the ledger until the watch agrees.
func (l *Ledger) Erase(ctx context.Context, a *workload.Assignment) error {
	released := a.DeepCopy()
	if controllerutil.RemoveFinalizer(released, Finalizer) {
		if err := l.writer.Update(ctx, released); err != nil {
			return l.dropIfMissing(a, err)
		}
	}
	return l.dropIfMissing(a, l.writer.Delete(ctx, released, client.Preconditions{UID: &a.UID}))
}

func (l *Ledger) dropIfMissing(a *workload.Assignment, err error) error {
	if controller.IsMissing(err, a.Name) {
		l.Drop(a)
		return nil
	}
	return err
}

// TargetIsGone asks kcp whether an Assignment's SyncTarget has been deleted, even if another has taken its name.
func (l *Ledger) TargetIsGone(ctx context.Context, a *workload.Assignment) (bool, error) {
	var target workload.SyncTarget
	err := l.live.Get(ctx, client.ObjectKey{Name: a.Spec.Target}, &target)
	if err != nil {
		return controller.IsMissing(err, a.Spec.Target), controller.IgnoreMissing(err, a.Spec.Target)
	}
	return protocol.TargetNamespace(target.Name, target.UID) != a.Namespace, nil
}

package cli

import (
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

// deletedPatience is short, because every list waits for it while the hub is down.
const deletedPatience = 3 * time.Second

// listDeleted asks the hub for the jobs that are gone from the workspace and still have pods. A user who
// may not ask, and a hub too old to tell, get the list without them.
func (t terminal) listDeleted(ctx context.Context, ws *workspace, namespace string, listed []jobSummary) ([]jobSummary, error) {
	namespaces := []string{namespace}
	if namespace == corev1.NamespaceAll {
		namespaces = ws.namespacesWith(ctx, listed)
	}
	t.ErrOut = io.Discard
	answers := make([][]relay.DeletedJob, len(namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(namespacesAtOnce)
	for i, namespace := range namespaces {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, deletedPatience)
			defer cancel()
			return unlessRefused(t.askHub(ctx, ws, relay.Deleted, namespace, nil, &answers[i]))
		})
	}
	err := group.Wait()

	known := sets.New[types.UID]()
	for _, job := range listed {
		known.Insert(job.UID)
	}
	var deleted []jobSummary
	for _, job := range slices.Concat(answers...) {
		if !known.Has(job.UID) {
			known.Insert(job.UID)
			deleted = append(deleted, summarizeDeleted(job))
		}
	}
	return deleted, err
}

// unlessRefused also passes over a namespace that does not exist, or is being deleted.
func unlessRefused(err error) error {
	if isOldHub(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// namespacesWith returns the workspace's namespaces. For a user who may not list them, those of the jobs must do.
func (w *workspace) namespacesWith(ctx context.Context, jobs []jobSummary) []string {
	names := sets.New[string]()
	for _, job := range jobs {
		names.Insert(job.Namespace)
	}
	var namespaces corev1.NamespaceList
	if w.List(ctx, &namespaces) == nil {
		for _, namespace := range namespaces.Items {
			names.Insert(namespace.Name)
		}
	}
	return sets.List(names)
}

func summarizeDeleted(job relay.DeletedJob) jobSummary {
	s := jobSummary{
		Kind: job.Kind, Namespace: job.Namespace, Name: job.Name, UID: job.UID, Created: job.Assigned,
		State: protocol.JobStopping, Deleted: true, Queue: job.Queue, Target: job.Target,
	}
	s.Reason, s.Message = job.Reason, job.Message
	return s
}

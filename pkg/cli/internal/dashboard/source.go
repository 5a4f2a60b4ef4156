// Package dashboard serves the pages of "kubectl kcp workload dashboard". It only presents: all that it shows comes from a
// Source, which is the code of the other commands.
package dashboard

import (
	"context"
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

// Source reads and acts with the viewer's credential. An empty namespace means all, and a filter names a workspace by its path.
type Source interface {
	Jobs(ctx context.Context, warn Warn, namespace string) ([]fleetlist.Job, error)
	Job(context.Context, Warn, JobRef) (Job, error)
	History(context.Context, Warn, history.JobsQuery) (accounts.Jobs, error)
	Usage(context.Context, Warn, history.UsageQuery) (accounts.Usage, error)
	Waits(context.Context, Warn, history.UsageQuery) (accounts.Waits, error)
	Queues(ctx context.Context, warn Warn, namespace string) (Queues, error)

	// These are for a tenant. Pods returns a table with its header, whose first column is the name.
	Pods(context.Context, Warn, JobRef) ([][]string, error)
	Logs(ctx context.Context, job JobRef, choice LogChoice, text, notes io.Writer) error
	SetPaused(ctx context.Context, job JobRef, paused bool) error
	Delete(context.Context, JobRef) error

	// These are for the provider.
	Fleet(context.Context, Warn) (Fleet, error)
	Doctor(context.Context, Warn) ([]Check, error)
	Stop(ctx context.Context, job JobRef, reason string, requeue bool) error
}

// Warn takes what an answer lacks. It may be called from several goroutines.
type Warn func(string)

// The errors of a Source that have a page of their own, besides those with which kcp refuses a user.
var (
	ErrNoHub = errors.New("the hub does not answer")
	ErrGone  = errors.New("the job is no longer in its workspace")
)

// Viewer is who looks.
type Viewer struct {
	// Workspace is a path.
	Workspace  string
	IsProvider bool
	// HomeNamespace is that of a tenant's kubeconfig.
	HomeNamespace string
	// OnlyNamespace is shown in place of all of them. It is set if the viewer has named one, or may not read them all.
	OnlyNamespace string
}

// Job is one that exists. The provider has only the first field.
type Job struct {
	fleetlist.Job
	Explanation           workload.Explanation
	LastStop, LastFailure string
	IsPaused              bool
	Events                []corev1.Event
	Manifest              string
}

// LogChoice is empty in Pod for every pod, and in Run for the latest.
type LogChoice struct {
	Pod, Run string
	Tail     int64
}

// Queues has Cohorts for the provider, and for a tenant the LocalQueues of a Namespace that lead to each ClusterQueue.
type Queues struct {
	Queues      []overview.Queue
	Cohorts     []kueue.Cohort
	Namespace   string
	LocalQueues map[string][]string
}

// Fleet is what status and kinds say of the clusters.
type Fleet struct {
	Clusters []Cluster
	Kinds    []kindreport.Kind
}

// Cluster has no Capacity until its syncer has reported.
type Cluster struct {
	overview.Cluster
	Capacity *workload.Capacity
}

// Check is one of doctor's findings, or a link that has none.
type Check struct {
	Link, State, Text, Fix string
}

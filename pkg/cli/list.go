package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const (
	listPageSize = 500
	// namespacesAtOnce bounds the requests of list -A, which asks the hub about each namespace.
	namespacesAtOnce = 8
)

type listOptions struct {
	allNamespaces, noHeaders, watch bool
	selector                        string
	format                          *reportFormat
	fleet                           fleetOptions
}

func newListCommand(env *environment) *cobra.Command {
	var options listOptions
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List jobs, with their queue, position, cluster and progress",
		Long: `List the jobs of every kind, oldest first, with their queue, position, cluster and progress.

POSITION is a waiting job's place in its ClusterQueue, among the jobs of every workspace. It comes
from the hub; if that does not answer, the rest is shown all the same. PROGRESS counts a Job's
succeeded pods, or a JobSet's succeeded Jobs. REASON says why a job is not running, after what
stopped it if it has run before. START is how soon it is expected to be admitted: <= marks a
bound, and ~ a guess. With -o wide the message says that instead, or why nobody can tell.

A deleted job is shown as Stopping until its pods are gone, unless there is a --selector.

With --watch it prints a job's row again when that changes, and a last one with the state Deleted.
-o json and -o yaml then print one job at a time. It goes on until Ctrl-C, or a --timeout that you set.

In the compute workspace, --all-workspaces and --workspace list the tenants' jobs as the hub sees
them, with their submitter, priority and requests. Only that list can be filtered, sorted and paged.`,
		Example: `  # List this namespace's jobs
  kubectl kcp workload list

  # List the whole workspace's, and say why they wait
  kubectl kcp workload list -A -o wide

  # See who has the GPUs now, as the provider
  kubectl kcp workload list --all-workspaces --state Starting,Running,Stopping --requests nvidia.com/gpu --sort-by requests.nvidia.com/gpu`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			if options.fleet.isAskedFor() && options.watch {
				return errors.New("--watch is for the jobs of this workspace; leave out --all-workspaces and --workspace")
			}
			if options.fleet.isAskedFor() {
				return env.listFleet(command.Context(), options)
			}
			if err := options.fleet.refuseStrays(); err != nil {
				return err
			}
			return env.list(command, options)
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.allNamespaces, "all-namespaces", "A", false, "List the jobs of every namespace")
	flags.StringVarP(&options.selector, "selector", "l", "", "List only the jobs with these labels, such as team=vision")
	flags.BoolVarP(&options.watch, "watch", "w", false, "Go on, and print each job again when it changes")
	flags.BoolVar(&options.noHeaders, "no-headers", false, "Leave out the table's header")
	options.fleet.addFlags(flags)
	options.format = addReportFormat(command, reportJSON, reportYAML, reportWide)
	return command
}

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector is not a label selector: %w", err)
	}
	return selector, nil
}

// gatherJobs adds what the hub knows to what the workspace has. It reports whether the hub has not answered.
func (t terminal) gatherJobs(ctx context.Context, ws *workspace, selection client.ListOptions) (jobs []jobSummary, unanswered bool, err error) {
	if jobs, err = t.listJobs(ctx, ws, selection); err != nil {
		return nil, false, err
	}
	if err := t.addPositions(ctx, ws, jobs); err != nil {
		t.warn("positions are unknown: %v", err)
		unanswered = true
	} else if selection.LabelSelector.Empty() {
		deleted, err := t.listDeleted(ctx, ws, selection.Namespace, jobs)
		if err != nil {
			t.warn("deleted jobs may still have pods: %v", err)
		}
		jobs = append(jobs, deleted...)
	}
	slices.SortFunc(jobs, compareJobs)
	return jobs, unanswered, nil
}

func (e *environment) list(command *cobra.Command, options listOptions) error {
	selector, err := parseSelector(options.selector)
	if err != nil {
		return err
	}
	selection, where := client.ListOptions{Namespace: metav1.NamespaceAll, LabelSelector: selector, Limit: listPageSize}, "this workspace"
	if !options.allNamespaces {
		if selection.Namespace, err = e.namespace(); err != nil {
			return err
		}
		where = "namespace " + selection.Namespace
	}
	if options.watch {
		ctx, cancel := e.untilTimeout(command)
		defer cancel()
		return e.watchList(ctx, options, selection)
	}
	return e.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
		jobs, unanswered, err := e.gatherJobs(ctx, ws, selection)
		if err != nil {
			return err
		}
		switch {
		case options.format.forPrograms():
			return encodeReport(e.Out, options.format, map[string][]jobSummary{"items": jobs})
		case len(jobs) == 0:
			e.note("No jobs found in %s.", where)
			if ws.requireCompute() == nil {
				e.note("--all-workspaces lists the tenants' jobs.")
			}
			return nil
		}
		return printRows(e.Out, options.rows(jobs, unanswered))
	})
}

// listJobs fails only if it can list no kind: a fleet may lack JobSet, and a user the right to one kind.
func (t terminal) listJobs(ctx context.Context, ws *workspace, options client.ListOptions) ([]jobSummary, error) {
	jobs := []jobSummary{}
	var listed bool
	var forbidden []error
	for _, kind := range builtInTypes() {
		found, err := ws.summarizeAll(ctx, kind, options)
		switch {
		case err == nil:
			jobs, listed = append(jobs, found...), true
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, err)
		case !meta.IsNoMatchError(err):
			return nil, err
		}
	}
	if !listed {
		return nil, cmp.Or(errors.Join(forbidden...), ws.notServed(kinds.Job().Name()))
	}
	for _, err := range forbidden {
		t.warn("%v", err)
	}
	return append(jobs, t.listDeclared(ctx, ws, options)...), nil
}

// listDeclared passes over the resources that the user may not list, most of which hold no jobs.
func (t terminal) listDeclared(ctx context.Context, ws *workspace, options client.ListOptions) (jobs []jobSummary) {
	types, err := ws.customTypes()
	errs := []error{err}
	for _, kind := range types {
		found, err := ws.summarizeAll(ctx, kind, options)
		if jobs = append(jobs, found...); !apierrors.IsForbidden(err) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		t.warn("jobs of other kinds than Job and JobSet may be missing: %v", err)
	}
	return jobs
}

func (w *workspace) summarizeAll(ctx context.Context, kind jobType, options client.ListOptions) ([]jobSummary, error) {
	var jobs []jobSummary
	for {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(kind.GroupVersionKind)
		if err := w.List(ctx, page, &options); err != nil {
			return nil, err
		}
		for i := range page.Items {
			if job := &page.Items[i]; kind.isJob(job) {
				jobs = append(jobs, summarizeJob(kind, job))
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return jobs, nil
		}
	}
}

// addPositions asks the hub, and stops at the first namespace for which it gets no answer.
func (t terminal) addPositions(ctx context.Context, ws *workspace, jobs []jobSummary) error {
	waiting := map[string][]*jobSummary{}
	for i, job := range jobs {
		if job.mayBeInLine() {
			waiting[job.Namespace] = append(waiting[job.Namespace], &jobs[i])
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(namespacesAtOnce)
	for namespace, jobs := range waiting {
		asker := t
		group.Go(func() error {
			return asker.askProspects(ctx, ws, namespace, jobs)
		})
		// One namespace's progress stands for all.
		t.ErrOut = io.Discard
	}
	return group.Wait()
}

func (t terminal) askProspects(ctx context.Context, ws *workspace, namespace string, jobs []*jobSummary) error {
	var prospects map[types.UID]workload.Explanation
	var positions relay.PositionsByUID
	err := t.askHub(ctx, ws, relay.Prospects, namespace, nil, &prospects)
	if isOldHub(err) {
		err = t.askHub(ctx, ws, relay.Positions, namespace, nil, &positions)
	}
	for _, job := range jobs {
		job.Position = cmp.Or(prospects[job.UID].Position, positions[job.UID])
		job.ExpectedStart = prospects[job.UID].ExpectedStart
	}
	return err
}

func (o listOptions) rows(jobs []jobSummary, unanswered bool) [][]string {
	var rows [][]string
	add := func(namespace string, cells []string, start, message string) {
		if o.allNamespaces {
			cells = slices.Insert(cells, 0, namespace)
		}
		if o.format.name == reportWide {
			cells = append(cells, message)
		} else {
			cells = append(cells, start)
		}
		rows = append(rows, cells)
	}
	if !o.noHeaders {
		add("NAMESPACE", []string{"NAME", "STATE", "QUEUE", "POSITION", "TARGET", "PROGRESS", "AGE", "REASON"}, "START", "MESSAGE")
	}
	for _, job := range jobs {
		position, start := "", fleetlist.BriefStart(job.ExpectedStart, time.Now())
		if job.Position > 0 {
			position = strconv.Itoa(int(job.Position))
		} else if unanswered && job.mayBeInLine() {
			position, start = "<unknown>", "<unknown>"
		}
		name := strings.ToLower(job.Kind) + "/" + job.Name
		reason, message := job.why()
		if job.ExpectedStart != nil {
			message += " Expected start: " + fleetlist.DescribeStart(job.ExpectedStart)
		}
		cells := []string{name, job.State, job.Queue, position, job.Target, job.progress(), ageOf(job.Created), reason}
		add(job.Namespace, cells, start, message)
	}
	return rows
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

// fleetOptions are the flags of list that only the provider has.
type fleetOptions struct {
	flags         *pflag.FlagSet
	allWorkspaces bool
	workspace     string
	filter        fleetlist.Filter
	paging        paging
	reverse       bool

	states, requests, sortBy []string
	minPriority, maxPriority int32
}

func (o *fleetOptions) addFlags(to *pflag.FlagSet) {
	flags := pflag.NewFlagSet("provider", pflag.ContinueOnError)
	flags.BoolVar(&o.allWorkspaces, "all-workspaces", false, "In the compute workspace, list the jobs of every workspace")
	flags.StringVar(&o.workspace, "workspace", "", "In the compute workspace, list the jobs of this one, such as root:team-a")
	flags.StringVar(&o.filter.Submitter, "submitter", "", "Only the jobs that this user created")
	flags.StringVar(&o.filter.Queue, "queue", "", "Only the jobs of this ClusterQueue")
	flags.StringVar(&o.filter.Cluster, "target", "", "Only the jobs on this cluster")
	flags.StringSliceVar(&o.states, "state", nil, "Only the jobs in these states, such as Starting,Running")
	flags.StringSliceVar(&o.requests, "requests", nil, "Only the jobs that request these, such as nvidia.com/gpu, or at least this much, such as cpu=8")
	flags.Int32Var(&o.minPriority, "min-priority", 0, "Only the jobs of this priority or a higher one")
	flags.Int32Var(&o.maxPriority, "max-priority", 0, "Only the jobs of this priority or a lower one")
	flags.Var((*history.Duration)(&o.filter.OlderThan), "older-than", "Only the jobs that are at least this old, such as 2d")
	flags.Var((*history.Duration)(&o.filter.NewerThan), "newer-than", "Only the jobs that are younger")
	flags.StringSliceVar(&o.sortBy, "sort-by", nil, "Any of workspace, namespace, name, submitter, queue, position, priority, cluster, state, age and requests.RESOURCE")
	flags.BoolVar(&o.reverse, "reverse", false, "Turn the order round, which otherwise has the highest, largest and oldest first")
	o.paging.addFlags(flags, 0, "How many jobs a page has (default: all)")
	o.flags = flags
	to.AddFlagSet(flags)
}

func (o *fleetOptions) isAskedFor() bool { return o.allWorkspaces || o.workspace != "" }

// refuseStrays is for a list of the workspace's own jobs, which would ignore these flags.
func (o *fleetOptions) refuseStrays() (err error) {
	o.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "all-workspaces" && flag.Name != "workspace" {
			err = fmt.Errorf("--%s is for the provider's list: add --all-workspaces or --workspace, in the compute workspace", flag.Name)
		}
	})
	return err
}

// complete checks the flags, and fills in the filter.
func (o *fleetOptions) complete() (err error) {
	for _, text := range o.states {
		state, err := parseState(text, fleetlist.States())
		if err != nil {
			return err
		}
		o.filter.States = append(o.filter.States, state)
	}
	if o.flags.Changed("min-priority") {
		o.filter.MinPriority = &o.minPriority
	}
	if o.flags.Changed("max-priority") {
		o.filter.MaxPriority = &o.maxPriority
	}
	if o.filter.Requests, err = fleetlist.ParseRequests(o.requests); err != nil {
		return err
	}
	return o.paging.validate()
}

// fleetReport is what the provider's list prints. Scripts read its JSON, so fields are only ever added.
type fleetReport struct {
	Items []fleetlist.Job `json:"items"`
	// Total counts the jobs of all pages.
	Total int `json:"total"`
}

func (e *environment) listFleet(ctx context.Context, options listOptions) error {
	o := options.fleet
	order, err := fleetlist.ParseOrder(o.sortBy)
	if err != nil {
		return err
	}
	query := relay.FleetQuery{Selector: options.selector}
	if !options.allNamespaces {
		query.Namespace = e.namedNamespace()
	}
	if err := cmp.Or(o.complete(), query.Validate()); err != nil {
		return err
	}
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		if err := ws.requireProvider(); err != nil {
			return err
		}
		if query.Workspace, err = e.clusterFor(ctx, ws, o.workspace); err != nil {
			return err
		}
		jobs, err := e.fleetJobs(ctx, ws, query)
		if err != nil {
			return err
		}
		now := time.Now()
		jobs = slices.DeleteFunc(jobs, func(job fleetlist.Job) bool { return !o.filter.Takes(job, now) })
		slices.SortFunc(jobs, order)
		if o.reverse {
			slices.Reverse(jobs)
		}
		return e.printFleet(jobs, options, now)
	})
}

func (t terminal) printFleet(jobs []fleetlist.Job, options listOptions, now time.Time) error {
	paging := options.fleet.paging
	page, hasMore := pageOf(paging, jobs)
	switch {
	case options.format.forPrograms():
		return encodeReport(t.Out, options.format, fleetReport{Items: page, Total: len(jobs)})
	case len(jobs) == 0:
		t.note("No jobs found.")
		return nil
	case len(page) == 0:
		t.note("Page %d is past the last of %s.", paging.page, counted(len(jobs), "job"))
		return nil
	case hasMore:
		defer t.note("These are %d of %d jobs. --page %d shows the next.", len(page), len(jobs), paging.page+1)
	}
	rows := fleetlist.Rows(page, options.format.name == reportWide, now)
	if options.noHeaders {
		rows = rows[1:]
	}
	return printRows(t.Out, rows)
}

// fleetJobs reads every page of the hub's answer.
func (t terminal) fleetJobs(ctx context.Context, ws *workspace, query relay.FleetQuery) ([]fleetlist.Job, error) {
	jobs := []fleetlist.Job{}
	var clusters []string
	for {
		var page relay.FleetPage
		if err := t.putQuestion(ctx, ws, relay.FleetJobs, protocol.HubNamespace, query, &page); err != nil {
			return nil, err
		}
		for _, job := range page.Items {
			jobs = append(jobs, fleetlist.Job{FleetJob: job})
			clusters = append(clusters, job.Workspace)
		}
		if query.After = page.Next; page.Next == "" {
			break
		}
	}
	names := ws.namesOf(ctx, clusters...)
	for i := range jobs {
		jobs[i].WorkspacePath = names.of(jobs[i].Workspace)
	}
	return jobs, nil
}

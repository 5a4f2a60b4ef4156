package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/dashboard"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

// dashboardSource implements dashboard.Source with the code of the other commands.
type dashboardSource struct {
	env    *environment
	ws     *workspace
	viewer dashboard.Viewer
	shards shardroute.Options
}

// silent returns an environment that prints nothing, and passes on its warnings if there is someone to take them.
func (s *dashboardSource) silent(warn dashboard.Warn) *environment {
	env := *s.env
	env.terminal = terminal{IOStreams: genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}, onWarning: warn}
	return &env
}

// fromHub is for what only the hub knows. The provider can tell at once that none is running, and a tenant only by waiting.
func fromHub[Answer any](ctx context.Context, s *dashboardSource, ask func() (Answer, error)) (answer Answer, err error) {
	if s.viewer.IsProvider {
		if leader, err := hubLeader(ctx, s.ws); err == nil && leader == "" {
			return answer, dashboard.ErrNoHub
		}
	}
	answer, err = ask()
	if _, isSilent := errors.AsType[unansweredError](err); isSilent {
		return answer, dashboard.ErrNoHub
	}
	return answer, err
}

func (s *dashboardSource) Jobs(ctx context.Context, warn dashboard.Warn, namespace string) ([]fleetlist.Job, error) {
	env := s.silent(warn)
	if s.viewer.IsProvider {
		return fromHub(ctx, s, func() ([]fleetlist.Job, error) {
			return env.fleetJobs(ctx, s.ws, relay.FleetQuery{Namespace: namespace})
		})
	}
	summaries, _, err := env.gatherJobs(ctx, s.ws, client.ListOptions{Namespace: namespace, LabelSelector: labels.Everything(), Limit: listPageSize})
	jobs := make([]fleetlist.Job, len(summaries))
	for i := range summaries {
		jobs[i] = summaries[i].asListed()
	}
	return jobs, err
}

// asListed puts a tenant's job in the form of the provider's list, so that one page shows either.
func (s *jobSummary) asListed() fleetlist.Job {
	job := relay.FleetJob{
		Source:  workload.Source{Group: s.of.Group, Kind: s.Kind, Namespace: s.Namespace, Name: s.Name, UID: s.UID},
		Created: s.Created.Time, State: s.State, Deleted: s.Deleted, Cluster: s.Target,
		Queue: s.Queue, Priority: s.Priority, Position: s.Position, ExpectedStart: s.ExpectedStart,
		Succeeded: s.Succeeded, Completions: s.Completions,
	}
	job.Reason, job.Message = s.why()
	return fleetlist.Job{FleetJob: job}
}

// scopeOf takes a filter whose workspace is a path, and whose namespace is empty for all. A tenant has only its own workspace.
func (s *dashboardSource) scopeOf(filter history.Filter) historyScope {
	if !s.viewer.IsProvider {
		filter.Workspace = ""
	}
	return historyScope{
		workspace: filter.Workspace, namespace: filter.Namespace, allNamespaces: filter.Namespace == "",
		filter: history.Filter{Submitter: filter.Submitter, Queue: filter.Queue, Cluster: filter.Cluster},
	}
}

func (s *dashboardSource) History(ctx context.Context, warn dashboard.Warn, query history.JobsQuery) (accounts.Jobs, error) {
	env := s.silent(warn)
	plan, err := env.planInquiry(ctx, s.ws, s.scopeOf(query.Filter))
	if err != nil {
		return accounts.Jobs{}, err
	}
	report, err := fromHub(ctx, s, func() (accounts.Jobs, error) {
		return env.readHistory(ctx, s.ws, plan, query, paging{limit: int32(query.Limit), page: 1})
	})
	env.warnOfGaps(report.Gaps)
	return report, err
}

func (s *dashboardSource) Usage(ctx context.Context, warn dashboard.Warn, query history.UsageQuery) (accounts.Usage, error) {
	env := s.silent(warn)
	report, err := fromHub(ctx, s, func() (accounts.Usage, error) { return env.readUsage(ctx, s.ws, s.scopeOf(query.Filter), query) })
	env.warnOfGaps(report.Gaps)
	return report, err
}

func (s *dashboardSource) Waits(ctx context.Context, warn dashboard.Warn, query history.UsageQuery) (accounts.Waits, error) {
	return fromHub(ctx, s, func() (accounts.Waits, error) {
		return s.silent(warn).readWaits(ctx, s.ws, s.scopeOf(query.Filter), query)
	})
}

func (s *dashboardSource) Queues(ctx context.Context, warn dashboard.Warn, namespace string) (dashboard.Queues, error) {
	env := s.silent(warn)
	if !s.viewer.IsProvider {
		return fromHub(ctx, s, func() (dashboard.Queues, error) {
			var quota relay.Quota
			err := env.putQuestion(ctx, s.ws, relay.Quotas, namespace, nil, &quota)
			return grantedQueues(quota, namespace), err
		})
	}
	report, _, err := env.readStatus(ctx, s.ws)
	if err != nil {
		return dashboard.Queues{}, err
	}
	var cohorts kueue.CohortList
	if err := s.ws.List(ctx, &cohorts); err != nil {
		return dashboard.Queues{}, fmt.Errorf("listing the Cohorts: %w", err)
	}
	return dashboard.Queues{Queues: report.Queues, Cohorts: cohorts.Items}, nil
}

func grantedQueues(quota relay.Quota, namespace string) dashboard.Queues {
	queues := dashboard.Queues{Namespace: namespace, LocalQueues: map[string][]string{}}
	for _, q := range quota.Queues {
		queue := overview.Queue{Name: q.ClusterQueue, State: kueue.ClusterQueueActive, Message: q.Problem, Pending: q.Pending, Admitted: q.Admitted}
		if q.Problem != "" {
			queue.State = "Inactive"
		}
		for _, r := range q.Resources {
			queue.Resources = append(queue.Resources, overview.Usage{Flavor: r.Flavor, Name: r.Resource, Used: r.Used, Borrowed: r.Borrowed, NominalQuota: r.Nominal})
		}
		queues.Queues = append(queues.Queues, queue)
		queues.LocalQueues[q.ClusterQueue] = q.LocalQueues
	}
	return queues
}

func (s *dashboardSource) Fleet(ctx context.Context, warn dashboard.Warn) (fleet dashboard.Fleet, err error) {
	report, targets, err := s.silent(warn).readStatus(ctx, s.ws)
	if err != nil {
		return fleet, err
	}
	declared, err := s.ws.jobKinds(ctx)
	if err != nil {
		return fleet, err
	}
	fleet.Kinds = kindreport.Fleet(declared, shipped.Shipped(), targets)
	for i, cluster := range report.Clusters {
		fleet.Clusters = append(fleet.Clusters, dashboard.Cluster{Cluster: cluster, Capacity: targets[i].Status.Capacity})
	}
	return fleet, nil
}

func (s *dashboardSource) Doctor(ctx context.Context, warn dashboard.Warn) (checks []dashboard.Check, err error) {
	_, err = s.silent(warn).examine(ctx, s.ws, s.shards, func(link linkReport) {
		if len(link.Findings) == 0 {
			checks = append(checks, dashboard.Check{Link: link.Name, State: string(link.State), Text: link.Summary})
		}
		for _, finding := range link.Findings {
			checks = append(checks, dashboard.Check{Link: link.Name, State: string(finding.State), Text: finding.Problem, Fix: finding.Fix})
		}
	})
	return checks, err
}

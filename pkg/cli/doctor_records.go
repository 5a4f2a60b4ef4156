package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

// checkPaths finds the grants, policies and offers that are not for the workspace that they seem to be.
func (x *examination) checkPaths(ctx context.Context, r *linkReport) error {
	configuration, paths, err := x.ws.readConfiguration(ctx)
	if err != nil {
		return err
	}
	paths = x.ws.recheck(ctx, paths)
	r.Summary = "Every grant, policy and offer names a workspace."
	fix := fmt.Sprintf("Mend the name, or resolve it. '%s paths' lists them all.", plugin)
	for _, report := range reportPaths(configuration, paths) {
		users := slices.DeleteFunc(report.UsedBy, func(user string) bool { return strings.HasPrefix(user, "workspacepolicy/") })
		if report.Problem != "" && len(users) > 0 {
			r.warn(strings.Join(users, ", ")+": "+report.Problem, fix)
		}
	}
	problems := paths.PolicyProblems(configuration.Policies)
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		if problems[name] != "" {
			r.warn("workspacepolicy/"+name+": "+problems[name], fix)
		}
	}
	return nil
}

// recentGaps is how far back doctor looks for them.
const recentGaps = 24 * time.Hour

// checkHistory only ever warns, since no job needs the history.
func (x *examination) checkHistory(ctx context.Context, r *linkReport) error {
	var status history.Status
	silent := terminal{IOStreams: genericiooptions.NewTestIOStreamsDiscard()}
	if err := silent.askHub(ctx, x.ws, relay.HistoryStatus, protocol.HubNamespace, nil, &status); err != nil {
		r.skip("The hub does not say how its history is: " + asSentence(explainOldHub(err).Error()))
		return nil
	}
	judgeHistory(r, status, time.Now())
	return nil
}

func judgeHistory(r *linkReport, status history.Status, now time.Time) {
	r.Summary = fmt.Sprintf("Kept in %s since %s.", status.Store, accounts.Time(status.Began))
	if status.KeepsLogs {
		r.Summary += " It keeps the ends of logs."
	}
	if status.Problem != "" {
		r.warn("Jobs run, and nothing is recorded: "+asSentence(status.Problem),
			"Give the hub a --history-url that it can write to. Move a corrupt file away, or make room on a full disk; the hub tries again by itself.")
	} else if status.IsTemporary {
		r.warn("The history is lost with the hub's pod.", "Set the chart's history.persistence.enabled or, for several replicas, history.postgres.")
	}
	if last := len(status.Gaps) - 1; last >= 0 && now.Sub(status.Gaps[last].Until) < recentGaps {
		gap := status.Gaps[last]
		r.warn(fmt.Sprintf("The history has a gap from %s to %s. %s", accounts.Time(gap.Since), accounts.Time(gap.Until), gap.Reason),
			"If that happens often, read in the hub's log why it or its store stops.")
	}
}

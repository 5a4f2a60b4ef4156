package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

// historyScope is the flags by which history and usage choose jobs.
type historyScope struct {
	allNamespaces, allWorkspaces bool
	workspace                    string
	filter                       history.Filter
	since, until                 string
	// namespace is no flag. If it is set, it takes the place of the command line's.
	namespace string
}

func (s *historyScope) addFlags(flags *pflag.FlagSet, since string) {
	flags.BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Take in every namespace that you may ask about")
	flags.BoolVar(&s.allWorkspaces, "all-workspaces", false, "Take in every workspace, which is the default in the compute workspace")
	flags.StringVar(&s.workspace, "workspace", "", "In the compute workspace, only this one, such as root:team-a")
	flags.StringVar(&s.filter.Submitter, "submitter", "", "Only the jobs that this user created")
	flags.StringVar(&s.filter.Queue, "queue", "", "Only this ClusterQueue")
	flags.StringVar(&s.filter.Cluster, "target", "", "Only this cluster")
	flags.StringVar(&s.since, "since", since, "From how long ago, such as 7d, or from a date or time, such as 2030-01-31 or 2030-01-31T08:00:00Z. A date is in UTC")
	flags.StringVar(&s.until, "until", "", "The same for the end (default: now)")
}

func (s *historyScope) period(now time.Time) (history.Period, error) {
	return accounts.ParsePeriod(accounts.Bound{Name: "--since", Text: s.since}, accounts.Bound{Name: "--until", Text: s.until}, now)
}

// inquiry says where to put a question about the history.
type inquiry struct {
	isProvider bool
	// namespaces are those in which to create a request. The hub answers each for that namespace, and the provider's for all.
	namespaces []string
	filter     history.Filter
}

func (e *environment) planInquiry(ctx context.Context, ws *workspace, scope historyScope) (plan inquiry, err error) {
	plan.filter = scope.filter
	err = ws.requireCompute()
	switch {
	case err == nil:
		plan.isProvider, plan.namespaces = true, []string{protocol.HubNamespace}
		if !scope.allNamespaces {
			plan.filter.Namespace = cmp.Or(scope.namespace, e.namedNamespace())
		}
		plan.filter.Workspace, err = e.clusterFor(ctx, ws, scope.workspace)
		return plan, err
	case !meta.IsNoMatchError(err):
		return plan, err
	case scope.allWorkspaces || scope.workspace != "":
		return plan, ws.requireProvider()
	}

	namespace, err := e.namespace()
	plan.namespaces = []string{cmp.Or(scope.namespace, namespace)}
	if scope.allNamespaces {
		if all := ws.namespacesWith(ctx, nil); len(all) > 0 {
			plan.namespaces = all
		} else {
			e.warn("you may not list namespaces, so this is only %s. Name another with -n.", namespace)
		}
	}
	return plan, err
}

// inquire puts one question in each of the namespaces. Of several, it passes over those in which the user may not ask.
func inquire[Question, Answer any](ctx context.Context, t terminal, ws *workspace, plan inquiry, subject relay.Subject, question Question) ([]Answer, error) {
	answers, errs := make([]*Answer, len(plan.namespaces)), make([]error, len(plan.namespaces))
	var group errgroup.Group
	group.SetLimit(namespacesAtOnce)
	asker := t
	for i, namespace := range plan.namespaces {
		t := asker
		group.Go(func() error {
			answer := new(Answer)
			if errs[i] = t.putQuestion(ctx, ws, subject, namespace, question, answer); errs[i] == nil {
				answers[i] = answer
			} else if !apierrors.IsForbidden(errs[i]) {
				return errs[i]
			}
			return nil
		})
		// One namespace's progress stands for all.
		asker.ErrOut = io.Discard
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var given []Answer
	for _, answer := range slices.DeleteFunc(answers, func(answer *Answer) bool { return answer == nil }) {
		given = append(given, *answer)
	}
	if len(given) == 0 {
		return nil, errs[0]
	}
	if refused := len(plan.namespaces) - len(given); refused > 0 {
		t.warn("this leaves out %s in which you may not create StatusRequests.", counted(refused, "namespace"))
	}
	return given, nil
}

// namesFor gives the provider the paths of logical clusters. A tenant has only its own workspace.
func (p inquiry) namesFor(ctx context.Context, ws *workspace, clusters []string) workspaceNames {
	if p.isProvider {
		return ws.namesOf(ctx, clusters...)
	}
	names := workspaceNames{}
	for _, cluster := range clusters {
		names[cluster] = ws.path.String()
	}
	return names
}

// maxShownGaps keeps a hub that has often crashed from filling the screen.
const maxShownGaps = 3

func (t terminal) warnOfGaps(gaps []history.Gap) {
	if hidden := len(gaps) - maxShownGaps; hidden > 0 {
		t.warn("the history has %s before these, which -o json lists.", counted(hidden, "gap"))
		gaps = gaps[hidden:]
	}
	for _, gap := range gaps {
		t.warn("the history has a gap from %s to %s. %s", accounts.Time(gap.Since), accounts.Time(gap.Until), gap.Reason)
	}
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
)

func newDoctorCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find the first broken link between the clusters and the workspaces",
		Long: `Find the first broken link between the clusters and the workspaces.

In the compute workspace it checks the hub and its credential, each cluster's
heartbeat, permissions and imports, negotiation, the export, kcp's shards, every
workspace's binding and claims, the webhook, the logs endpoint, the addresses that
the hub publishes, the capacity reports, jobs that do not stop, the isolation of
tenants, the workspaces that the configuration names, and the history. In a tenant
workspace it checks that workspace's binding, claims, webhook and shard.

It changes no setting. It exits with 1 if a link is broken, but not for a warning, nor
for a link that it cannot check with your rights.`,
		Example: `  # Check everything, as the provider
  kubectl kcp workload doctor

  # Print the name of the first broken link
  kubectl kcp workload doctor -o json | jq -r .firstBroken`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML)
	var shards shardroute.Options
	shards.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			return env.doctor(ctx, ws, shards, format)
		})
	}
	return command
}

// health is the state of a link, or the weight of a finding.
type health string

const (
	healthOK      health = "ok"
	healthWarning health = "warning"
	healthBroken  health = "broken"
	healthSkipped health = "skipped"
)

// diagnosis is what doctor prints. Scripts read its JSON, so fields are only ever added.
type diagnosis struct {
	FirstBroken string       `json:"firstBroken,omitempty"`
	Links       []linkReport `json:"links"`
}

type linkReport struct {
	Name  string `json:"name"`
	State health `json:"state"`
	// Summary says what was seen of a link that has no findings, or why it was skipped.
	Summary  string        `json:"summary,omitempty"`
	Findings []linkFinding `json:"findings,omitempty"`

	// isUnchecked is for a link that was skipped for want of a right.
	isUnchecked bool
}

type linkFinding struct {
	State   health `json:"state"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

func (r *linkReport) broken(problem, fix string) { r.add(healthBroken, problem, fix) }
func (r *linkReport) warn(problem, fix string)   { r.add(healthWarning, problem, fix) }

// add keeps what is broken ahead of the warnings.
func (r *linkReport) add(state health, problem, fix string) {
	at := len(r.Findings)
	if i := slices.IndexFunc(r.Findings, func(f linkFinding) bool { return f.State == healthWarning }); i >= 0 && state == healthBroken {
		at = i
	}
	r.Findings = slices.Insert(r.Findings, at, linkFinding{State: state, Problem: problem, Fix: fix})
	r.State = r.Findings[0].State
}

func (r *linkReport) skip(why string) { r.State, r.Summary = healthSkipped, why }

// chainLink is one check. It is skipped unless the link that it needs holds.
type chainLink struct {
	name, needs string
	check       func(context.Context, *linkReport) error
}

// readsNothingOfWhatItNeeds is true of a tenant's webhook, which whoever may submit a job can try without reading the binding.
func (l chainLink) readsNothingOfWhatItNeeds() bool {
	return l.name == "webhook" && l.needs == "binding"
}

// examination holds what earlier links have read for later ones.
type examination struct {
	ws *workspace
	// shards reaches kcp's shards as the user.
	shards *rest.Config
	// namespace is where a job can be tried.
	namespace string

	// targets are those that are ready: what the others last reported may no longer hold.
	targets []workload.SyncTarget
	// unaccepted are the imports that exist, but whose clusters get no objects of the resource.
	unaccepted []apiresource.APIResourceImport
	negotiated []apiresource.NegotiatedAPIResource
	// export is nil in a tenant workspace, and its endpoints are empty.
	export    *apisv1alpha1.APIExport
	endpoints sets.Set[string]
	// bindings start with the workspace's own.
	bindings []apisv1alpha1.APIBinding
	// webhookURL lacks its path, which is secret.
	webhookURL, logsURL string
	webhookWarnings     warningList
	// names is nil until a finding needs one.
	names workspaceNames
}

// nameOf returns a workspace's path, if that can be found.
func (x *examination) nameOf(ctx context.Context, cluster string) string {
	if x.names == nil {
		clusters := []string{cluster}
		for i := range x.bindings {
			clusters = append(clusters, logicalcluster.From(&x.bindings[i]).String())
		}
		x.names = x.ws.namesOf(ctx, clusters...)
	}
	return x.names.of(cluster)
}

func (x *examination) providerChain() []chainLink {
	return []chainLink{
		{"hub", "", x.checkHub},
		{"heartbeat", "hub", x.checkHeartbeats},
		{"permissions", "hub", x.checkPermissions},
		{"import", "hub", x.checkImports},
		{"negotiation", "hub", x.checkNegotiation},
		{"export", "hub", x.checkExport},
		{"shards", "export", x.checkShards},
		{"binding", "export", x.checkBindings},
		{"claims", "export", x.checkClaims},
		{"webhook", "export", x.checkWebhook},
		{"logs", "hub", x.checkLogs},
		{"addresses", "hub", x.checkAddresses},
		{"credential", "hub", x.checkCredential},
		{"capacity", "hub", x.checkCapacity},
		{"stops", "hub", x.checkStops},
		{"isolation", "hub", x.checkIsolation},
		{"paths", "hub", x.checkPaths},
		{"history", "logs", x.checkHistory},
	}
}

func (x *examination) tenantChain() []chainLink {
	return []chainLink{
		{"binding", "", x.checkBindings},
		{"claims", "binding", x.checkClaims},
		{"webhook", "binding", x.tryWebhook},
		{"shards", "webhook", x.checkSeen},
	}
}

// examine checks the links in order, and shows each as it is done.
func (e *environment) examine(ctx context.Context, ws *workspace, routes shardroute.Options, show func(linkReport)) (result diagnosis, err error) {
	routes.PublishedCA = shardroute.PublishedIn(ws)
	shards, err := shardroute.Config(ws.config, routes)
	if err != nil {
		return result, err
	}
	x := &examination{ws: ws, shards: shards, namespace: protocol.HubNamespace}
	chain := x.providerChain()
	err = ws.requireCompute()
	if meta.IsNoMatchError(err) {
		e.note("%s is not a compute workspace, so only a tenant's links are checked.", ws.path)
		chain = x.tenantChain()
		x.namespace, _, err = e.connection.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return result, err
	}

	reports := map[string]linkReport{}
	for _, link := range chain {
		report := link.run(ctx, reports[link.needs])
		if ctx.Err() != nil {
			return result, fmt.Errorf("timed out checking the link %s", link.name)
		}
		reports[link.name] = report
		result.Links = append(result.Links, report)
		if report.State == healthBroken && result.FirstBroken == "" {
			result.FirstBroken = link.name
		}
		show(report)
	}
	return result, nil
}

func (e *environment) doctor(ctx context.Context, ws *workspace, routes shardroute.Options, format *reportFormat) error {
	result, err := e.examine(ctx, ws, routes, func(report linkReport) {
		if !format.forPrograms() {
			e.printLink(report)
		}
	})
	if err == nil && format.forPrograms() {
		err = encodeReport(e.Out, format, result)
	}
	if err != nil {
		return err
	}
	for _, link := range result.Links {
		if link.State == healthBroken {
			return fmt.Errorf("the first broken link is %s. %s\nFix: %s", link.Name, link.Findings[0].Problem, link.Findings[0].Fix)
		}
	}
	return nil
}

func (l chainLink) run(ctx context.Context, needed linkReport) linkReport {
	report := linkReport{Name: l.name, State: healthOK}
	switch {
	case needed.isUnchecked && l.readsNothingOfWhatItNeeds():
	case needed.isUnchecked:
		report.skip(fmt.Sprintf("It depends on the link %s, so doctor cannot check it either.", l.needs))
		report.isUnchecked = true
		return report
	case needed.State == healthBroken || needed.State == healthSkipped:
		report.skip(fmt.Sprintf("It depends on the link %s.", l.needs))
		return report
	}
	switch err := l.check(ctx, &report); {
	case apierrors.IsForbidden(err) && len(report.Findings) == 0:
		report.skip(fmt.Sprintf("You may not read what this needs, so doctor cannot check it: %s An admin of this workspace can.", asSentence(err.Error())))
		report.isUnchecked = true
	case apierrors.IsForbidden(err):
		report.warn("You may not read all that this needs, so doctor cannot check the rest: "+asSentence(err.Error()), "Ask an admin of this workspace to run doctor.")
	case err != nil:
		report.broken(fmt.Sprintf("It cannot be checked: %v.", err), "Check that kcp is up, and that you are an admin of this workspace.")
	}
	if len(report.Findings) > 0 {
		report.Summary = ""
	}
	return report
}

// maxShownFindings keeps a fault that every workspace shares from filling the screen.
const maxShownFindings = 5

func (t terminal) printLink(report linkReport) {
	line := func(state health, name, text string) {
		t.result("%-8s %-12s %s", state, name, strings.Join(strings.Fields(text), " "))
	}
	if len(report.Findings) == 0 {
		line(report.State, report.Name, report.Summary)
	}
	for i, finding := range report.Findings {
		if i == maxShownFindings {
			line("", "", fmt.Sprintf("%d more are listed by -o yaml.", len(report.Findings)-i))
			break
		}
		line(finding.State, report.Name, finding.Problem)
		line("", "", "Fix: "+finding.Fix)
	}
}

// counted returns a phrase such as "1 cluster" or "2 clusters".
func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// asSentence ends a message from elsewhere, so that another sentence can follow it.
func asSentence(message string) string {
	return strings.TrimRight(message, ". \n") + "."
}

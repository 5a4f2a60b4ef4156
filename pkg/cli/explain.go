package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

func newExplainCommand(env *environment) *cobra.Command {
	var format *reportFormat
	command := &cobra.Command{
		Use:   "explain TYPE/NAME",
		Short: "Say why a job is not running",
		Long: `Say why a job is not running: its place in the queue, its expected start, the quota that it lacks,
and each cluster's reason. For a job that is placed, it shows the latest warnings and failure.

Of other jobs it tells only how many are ahead. If the hub does not answer, it shows what the
job itself says.`,
		Example: `  # Why does this job wait?
  kubectl kcp workload explain job/train

  # The same, for a program
  kubectl kcp workload explain jobset/pretrain -n research -o json`,
		Args:              arguments(jobArgument),
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			return env.withJob(command.Context(), args[0], func(ctx context.Context, ws *workspace, name jobName, job *unstructured.Unstructured) error {
				summary := summarizeJob(name.kind, job)
				env.addExplanation(ctx, ws, name, &summary)
				if format.forPrograms() {
					return encodeReport(env.Out, format, summary)
				}
				return printExplanation(env.Out, name, summary)
			})
		},
	}
	format = addReportFormat(command, reportJSON, reportYAML)
	return command
}

func (t terminal) addExplanation(ctx context.Context, ws *workspace, name jobName, summary *jobSummary) {
	if summary.ended() {
		return
	}
	var explanation workload.Explanation
	if err := t.askHub(ctx, ws, relay.Explanation, name.namespace, name.reference(), &explanation); err != nil {
		t.warn("this is only what the job itself shows: %v", err)
		return
	}
	if explanation.Reason == "" {
		explanation.Reason, explanation.Message = summary.Reason, summary.Message
	} else if summary.State == protocol.JobPending {
		summary.State = protocol.JobWaiting
	}
	summary.Explanation = explanation
}

func printExplanation(out io.Writer, name jobName, job jobSummary) error {
	var facts [][]string
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, []string{label + ":", value})
		}
	}
	add("Name", name.String())
	add("Namespace", job.Namespace)
	add("State", job.State)
	add("Target", job.Target)
	add("Progress", job.progress())
	add("LocalQueue", job.Queue)
	if job.ClusterQueue != "" {
		add("ClusterQueue", job.ClusterQueue)
		add("Priority", strconv.Itoa(int(job.Priority)))
	}
	if job.Position > 0 {
		add("Position", strconv.Itoa(int(job.Position)))
	}
	add("Expected start", fleetlist.DescribeStart(job.ExpectedStart))
	add("Reason", job.Reason)
	if job.State == protocol.JobPending {
		job.Message = cmp.Or(job.Message, "The hub has not taken the job up yet. If this lasts, run '"+plugin+" doctor'.")
	}
	add("Message", job.Message)
	add("Last stop", job.LastStop)
	add("Last failure", job.LastFailure)
	for _, warning := range job.Warnings {
		add("Warning", warning)
	}

	quota := [][]string{{"POD SET", "FLAVOR", "RESOURCE", "REQUESTED", "LACKING"}}
	for _, need := range job.Quota {
		quota = append(quota, []string{need.PodSet, need.Flavor, string(need.Resource), need.Requested.String(), need.Lacking.String()})
	}
	targets := [][]string{{"TARGET", "VERDICT"}}
	for _, verdict := range job.Targets {
		targets = append(targets, []string{verdict.Name, verdict.Reason})
	}

	err := printRows(out, facts)
	for _, table := range [][][]string{quota, targets} {
		if err == nil && len(table) > 1 {
			fmt.Fprintln(out)
			err = printRows(out, table)
		}
	}
	return err
}

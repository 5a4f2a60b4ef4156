package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/podapi"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func newPodsCommand(env *environment) *cobra.Command {
	var (
		choice    podChoice
		noHeaders bool
		format    *reportFormat
	)
	command := &cobra.Command{
		Use:   "pods TYPE/NAME",
		Short: "List a job's pods",
		Long: `List the pods that a job has on its cluster, finished ones included.

The output for programs holds each pod's name, indexes, node, images and status, and not its whole spec.`,
		Example: `  # List a Job's pods
  kubectl kcp workload pods job/train

  # List a JobSet's workers, with their nodes
  kubectl kcp workload pods jobset/pretrain --replicated-job workers -o wide

  # List the workers of a PyTorchJob
  kubectl kcp workload pods pytorchjob/bert --role worker`,
		Args:              arguments(jobArgument),
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			query, err := choice.query()
			if err != nil {
				return err
			}
			return env.withJob(command.Context(), args[0], func(ctx context.Context, ws *workspace, name jobName, job *unstructured.Unstructured) error {
				if err := choice.check(name, job); err != nil {
					return err
				}
				pods, err := env.fetchPods(ctx, ws, name, query)
				summary := summarizeJob(name.kind, job)
				switch {
				case err != nil && !onNoCluster(err):
					return err
				case format.forPrograms():
					return encodeReport(env.Out, format, corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: pods})
				case err != nil:
					env.note("%s has no pods %s", name, summary.whyNoPods())
				case len(pods) == 0:
					env.note("No pods found for %s.", name)
				case noHeaders:
					return printRows(env.Out, podRows(name.kind, pods, format.name == reportWide)[1:])
				default:
					return printRows(env.Out, podRows(name.kind, pods, format.name == reportWide))
				}
				return nil
			})
		},
	}
	choice.addFlags(command.Flags())
	command.Flags().BoolVar(&noHeaders, "no-headers", false, "Leave out the table's header")
	format = addReportFormat(command, reportJSON, reportYAML, reportWide)
	return command
}

func (t terminal) fetchPods(ctx context.Context, ws *workspace, name jobName, query relay.Query) ([]corev1.Pod, error) {
	pods := []corev1.Pod{}
	stream, err := t.openStream(ctx, ws, relay.Pods, name, query)
	if err != nil {
		return pods, err
	}
	_, err = t.receiveAll(ctx, stream, func(frame relay.Frame) error {
		if pod := frame.Pod; pod != nil {
			pod.APIVersion, pod.Kind, pod.Namespace = "v1", "Pod", name.namespace
			pods = append(pods, *pod)
		}
		return nil
	})
	return pods, err
}

func podRows(kind jobType, pods []corev1.Pod, wide bool) [][]string {
	columns := []kinds.PodColumn{kinds.RoleColumn}
	if kind.builtIn != nil {
		columns = kind.builtIn.PodColumns()
	}
	row := func(name string, ofKind, always, ifWide []string) []string {
		if !wide {
			ifWide = nil
		}
		return slices.Concat([]string{name}, ofKind, always, ifWide)
	}
	var headers []string
	for _, column := range columns {
		headers = append(headers, column.Header)
	}
	rows := [][]string{row("NAME", headers, []string{"INDEX", "READY", "STATUS", "RESTARTS", "AGE"}, []string{"IP", "NODE"})}
	for _, pod := range pods {
		var ofKind []string
		for _, column := range columns {
			ofKind = append(ofKind, pod.Labels[column.Label])
		}
		rows = append(rows, row(pod.Name, ofKind,
			append([]string{protocol.PodIndex(&pod)}, podapi.Health(&pod)...),
			[]string{pod.Status.PodIP, pod.Spec.NodeName}))
	}
	return rows
}

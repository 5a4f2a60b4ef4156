package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func newQuotaCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "quota",
		Short: "Show this namespace's queues with their quota, and the flavors and priority classes",
		Long: `Show the queues that this namespace's jobs may use, and the flavors and priority classes that they may name.

LIMIT is the queue's own quota. USED counts every workspace that shares the queue, and may exceed
the limit by what is borrowed. FREE is what is left of the limit and is not lent out. BORROWABLE is
what other queues could lend now on top of that; they may take it back. Quota is not room:
explain says whether a cluster has that.`,
		Example: `  # See how many GPUs are left
  kubectl kcp workload quota`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML)
	command.RunE = func(command *cobra.Command, _ []string) error {
		namespace, err := env.namespace()
		if err != nil {
			return err
		}
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			var quota relay.Quota
			if err := env.putQuestion(ctx, ws, relay.Quotas, namespace, nil, &quota); err != nil {
				return err
			}
			if format.forPrograms() {
				return encodeReport(env.Out, format, quota)
			}
			return env.printQuota(quota, namespace)
		})
	}
	return command
}

func (t terminal) printQuota(quota relay.Quota, namespace string) error {
	tables := slices.DeleteFunc([][][]string{quotaRows(quota.Queues), flavorRows(quota.Flavors), priorityRows(quota.PriorityClasses)},
		func(rows [][]string) bool { return len(rows) == 1 })
	for i, rows := range tables {
		if i > 0 {
			t.result("")
		}
		if err := printRows(t.Out, rows); err != nil {
			return err
		}
	}
	if len(quota.Queues) == 0 {
		t.note("No queue is granted to this workspace. If the provider has turned queueing on, ask it for one.")
	}
	for _, q := range quota.Queues {
		if q.Problem != "" {
			t.warn("%s", q.Problem)
		} else if len(q.LocalQueues) == 0 {
			t.note("No LocalQueue of namespace %s points to ClusterQueue %s. Create one to use it, and name that in the label %s.", namespace, q.ClusterQueue, kinds.QueueNameLabel)
		}
	}
	return nil
}

func quotaRows(queues []relay.QueueQuota) [][]string {
	rows := [][]string{{"QUEUE", "CLUSTERQUEUE", "FLAVOR", "RESOURCE", "LIMIT", "USED", "FREE", "BORROWABLE"}}
	for _, q := range queues {
		local := strings.Join(q.LocalQueues, ",")
		for _, r := range q.Resources {
			rows = append(rows, []string{local, q.ClusterQueue, r.Flavor, string(r.Resource), r.Nominal.String(), r.Used.String(), r.Free.String(), r.Borrowable.String()})
		}
		if len(q.Resources) == 0 {
			rows = append(rows, []string{local, q.ClusterQueue, "", "", "", "", "", ""})
		}
	}
	return rows
}

func flavorRows(flavors []relay.Flavor) [][]string {
	rows := [][]string{{"FLAVOR", "NODE-SELECTOR"}}
	for _, flavor := range flavors {
		rows = append(rows, []string{flavor.Name, labels.Set(flavor.NodeLabels).String()})
	}
	return rows
}

func priorityRows(classes []relay.PriorityClass) [][]string {
	rows := [][]string{{"PRIORITY-CLASS", "VALUE", "DESCRIPTION"}}
	for _, class := range classes {
		rows = append(rows, []string{class.Name, strconv.Itoa(int(class.Value)), class.Description})
	}
	return rows
}

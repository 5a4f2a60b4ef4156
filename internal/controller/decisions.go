package controller

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// LogMove writes one line if a write of a job's Assignment has admitted, started, stopped or given up a run.
// The hub and the syncers use the same keys. Before is nil for a new Assignment.
func LogMove(ctx context.Context, before, after *workload.Assignment) {
	move := protocol.DescribeMove(before, after)
	if move.Action == "" {
		return
	}
	source := after.Spec.Source
	ctrl.LoggerFrom(ctx).Info(move.Action,
		"kind", source.Kind,
		"workspace", source.Workspace,
		"job", source.Namespace+"/"+source.Name,
		"cluster", after.Spec.Target,
		"attempt", after.Spec.Attempt,
		"run", after.Spec.Run,
		"cause", move.Cause,
		"detail", move.Detail,
	)
}

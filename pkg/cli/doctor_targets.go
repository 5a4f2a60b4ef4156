package cli

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

func (x *examination) checkCapacity(_ context.Context, r *linkReport) error {
	r.Summary = "Every cluster's report is stored."
	if len(x.targets) == 0 {
		r.skip(noReadyCluster)
	}
	for _, target := range x.targets {
		switch reported := meta.FindStatusCondition(target.Status.Conditions, workload.SyncTargetReported); {
		case reported == nil:
		case reported.Status == metav1.ConditionFalse:
			r.broken(target.Name+": "+asSentence(reported.Message), "Upgrade the hub, which installs the schema of the report. If it is current, read kcp's log.")
		case reported.Reason == workload.ReportCoarse:
			r.warn(target.Name+": "+asSentence(reported.Message), "Jobs run, but may wait although they would fit. To avoid that, give the cluster fewer kinds of node, or split it.")
		}
	}
	return nil
}

// checkStops finds the runs that should be over, and that something on their cluster holds up.
func (x *examination) checkStops(ctx context.Context, r *linkReport) error {
	r.Summary = "No stopped or deleted job is stuck."
	for options := (client.ListOptions{Limit: listPageSize}); ; {
		var page workload.AssignmentList
		if err := x.ws.List(ctx, &page, &options); err != nil {
			return err
		}
		for _, a := range page.Items {
			if source := a.Spec.Source; protocol.Holds(&a) && !protocol.Running(&a) && a.Status.Message != "" {
				r.warn(fmt.Sprintf("%s %s/%s of workspace %s has not stopped on %s: %s", source.Kind, source.Namespace, source.Name, x.nameOf(ctx, source.Workspace), a.Spec.Target, asSentence(a.Status.Message)),
					"Remove on the cluster what holds it. The job keeps that part of its quota until then.")
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}

func (x *examination) checkIsolation(_ context.Context, r *linkReport) error {
	r.Summary = "Every cluster limits volumes, and closes tenants' namespaces to each other."
	if len(x.targets) == 0 {
		r.skip(noReadyCluster)
	}
	const fix = `Run: kubectl patch synctarget %s --type=merge -p '{"spec":{%s}}'`
	for _, target := range x.targets {
		if target.Spec.Volumes == nil {
			r.warn(target.Name+" lets any tenant's pod mount NFS, iSCSI and CSI volumes, and bind any free PersistentVolume.", fmt.Sprintf(fix, target.Name, `"volumes":{}`))
		}
		if !target.Spec.NetworkIsolation {
			r.warn(target.Name+" lets one tenant's pods connect to another's, unless the cluster has its own policies.", fmt.Sprintf(fix, target.Name, `"networkIsolation":true`))
		}
	}
	return nil
}

package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/queue"
)

func describe(conditions []metav1.Condition) string {
	var reasons []string
	for _, condition := range conditions {
		reasons = append(reasons, fmt.Sprintf("%s=%s %s", condition.Type, condition.Status, condition.Reason))
	}
	return strings.Join(reasons, ", ")
}

func TestAClusterQueueSaysWhyNoJobCanUseIt(t *testing.T) {
	const granted = workload.GrantedWorkspacesAnnotation
	for want, c := range map[string]struct {
		annotations map[string]string
		status      queue.QueueStatus
		grants      settings.Grants
	}{
		"Open=True Open":                       {annotations: map[string]string{granted: "team", workload.FailoverAfterAnnotation: "soon"}},
		"Open=False NotGranted":                {},
		"Open=False NoNamespaceSelector":       {status: queue.QueueStatus{AdmitsNobody: true}},
		"Open=False InvalidTargetSelector":     {annotations: map[string]string{granted: "team", workload.TargetSelectorAnnotation: "region in"}},
		"Open=True Open, GrantsResolved=False": {annotations: map[string]string{granted: "a,root:b"}, grants: settings.Grants{Problems: "unresolved"}},
		"Open=False UnresolvedWorkspace":       {annotations: map[string]string{granted: "root:b"}, grants: settings.Grants{Problems: "unresolved", AllFail: true}},
		"Supported=False":                      {status: queue.QueueStatus{Unsupported: []string{"spec.admissionScope"}}},
	} {
		state := scheduler.QueueState{QueueStatus: c.status, Object: &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations}}}
		first := clusterQueueStatus(state, c.grants, nil, true, time.Unix(1, 0))
		if got := describe(first.Conditions); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		if diff := gocmp.Diff(first, clusterQueueStatus(state, c.grants, first.Conditions, true, time.Unix(2, 0))); diff != "" {
			t.Errorf("time alone has changed the status:\n%s", diff)
		}
	}
}

func TestALocalQueueShowsItsOwnTotals(t *testing.T) {
	s := &localQueueSnapshot{
		route: settings.Route{ClusterQueue: &settings.Queue{}, Granted: true, StopPolicy: kueue.None},
		totals: standing.Totals{Pending: 3, Admitted: 1, Usage: map[standing.FlavorResource]standing.Amount{
			{Flavor: "spot", Resource: "memory"}: {}, {Flavor: "reserved", Resource: "cpu"}: {}, {Flavor: "spot", Resource: "cpu"}: {},
		}},
	}
	status := localQueueStatus(s)
	var used []string
	for _, flavor := range status.FlavorsUsage {
		for _, resource := range flavor.Resources {
			used = append(used, fmt.Sprint(flavor.Name, "/", resource.Name))
		}
	}
	got := fmt.Sprint(describe(status.Conditions), " ", status.PendingWorkloads, status.AdmittedWorkloads, used)
	if want := "Active=False ClusterQueueIsInactive 3 1 [reserved/cpu spot/cpu spot/memory]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASyncTargetsFinalizerAndConditions(t *testing.T) {
	for name, c := range map[string]struct {
		health                  fleet.Health
		hasAssignments, settled bool
		want                    string
	}{
		"a new one":          {want: "finalizers: 1"},
		"no syncer yet":      {health: fleet.Health{Joined: true}, want: "Ready=False NoHeartbeat"},
		"a heartbeat":        {health: fleet.Health{Joined: true, EverHeard: true, Ready: true}, want: "Ready=True HeartbeatReceived"},
		"that shows already": {health: fleet.Health{Joined: true}, settled: true},
		"deleted, with jobs": {health: fleet.Health{Joined: true, EverHeard: true, Deleting: true}, hasAssignments: true, want: "Ready=False Unreachable, Removing=True AssignmentsRemain"},
		"deleted, and empty": {health: fleet.Health{Joined: true, Deleting: true}, want: "finalizers: 0"},
	} {
		s := targetSnapshot{
			now:            time.Unix(1, 0),
			target:         &fleet.Target{Offer: fleet.Offer{Namespace: protocol.TargetNamespace("", "")}, Health: c.health},
			object:         &workload.SyncTarget{},
			hasAssignments: c.hasAssignments,
		}
		if c.health.Joined {
			s.object.Finalizers = []string{ledger.Finalizer}
		}
		if c.health.Deleting {
			s.object.DeletionTimestamp = &metav1.Time{}
		}
		if c.settled {
			s.object = decideTarget(s).status
		}
		var got string
		if p := decideTarget(s); p.finalizers != nil {
			got = fmt.Sprint("finalizers: ", len(p.finalizers.Finalizers))
		} else if p.status != nil {
			got = describe(p.status.Status.Conditions)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASyncTargetIsGivenItsShareOfTheReports(t *testing.T) {
	s := targetSnapshot{
		target: &fleet.Target{Offer: fleet.Offer{Namespace: protocol.TargetNamespace("", "")}, Health: fleet.Health{Joined: true}},
		object: &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{ledger.Finalizer}}},
	}
	s.object = decideTarget(s).status
	for _, step := range []struct {
		fleetSize int
		isWritten bool
		want      int32
	}{{4, false, 0}, {100, true, 4 << 10}, {101, false, 4 << 10}, {2, true, 0}} {
		s.fleetSize = step.fleetSize
		written := decideTarget(s).status
		if written != nil {
			s.object = written
		}
		if got := s.object.Status.ReportBytesPerSecond; got != step.want || step.isWritten != (written != nil) {
			t.Errorf("among %d clusters it has %d bytes a second, and is written: %t; want %+v", step.fleetSize, got, written != nil, step)
		}
	}
}

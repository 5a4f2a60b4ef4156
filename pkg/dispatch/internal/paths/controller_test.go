package paths

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
)

func TestOnlyAFirstResolutionIsRecorded(t *testing.T) {
	s := &snapshot{
		paths: policy.NewPaths([]workload.WorkspacePath{*policy.NewWorkspacePath("root:same", "a"), *policy.NewWorkspacePath("root:recreated", "b")}),
		answers: map[string]answer{
			"root:same": {cluster: "a"}, "root:recreated": {cluster: "c"}, "root:new": {cluster: "d"}, "root:closed": {err: errors.New("forbidden")},
		},
	}
	s.Policies = []workload.WorkspacePolicy{{ObjectMeta: metav1.ObjectMeta{Name: "team-a"}}}
	s.Targets = []workload.SyncTarget{{Spec: workload.SyncTargetSpec{Storage: []workload.StorageOffer{{Workspaces: []string{"root:same", "root:closed"}}}}}}

	p := decide(s)
	if len(p.create) != 1 || p.create[0].Spec != (workload.WorkspacePathSpec{Path: "root:new", LogicalCluster: "d"}) {
		t.Errorf("it creates %v", p.create)
	}
	if len(p.updateStatus) != 1 || p.updateStatus[0].Spec.LogicalCluster != "b" || !strings.Contains(p.updateStatus[0].Status.Problem, "now leads to c") {
		t.Errorf("it updates %v", p.updateStatus)
	}
	if !strings.Contains(p.problems[0].text, "applies to no workspace") || !strings.HasPrefix(p.problems[1].text, "The path root:closed is not resolved") {
		t.Errorf("it reports %q and %q", p.problems[0].text, p.problems[1].text)
	}
}

package policy

import (
	"errors"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

const clusterA, clusterB = "1aaaaaaaaaaaaaaa", "2bbbbbbbbbbbbbbb"

// recorded takes a path, its logical cluster, and so on.
func recorded(pairs ...string) Paths {
	var records []workload.WorkspacePath
	for i := 0; i < len(pairs); i += 2 {
		records = append(records, *NewWorkspacePath(pairs[i], pairs[i+1]))
	}
	return NewPaths(records)
}

// says takes "" for no text at all.
func says(text, phrase string) bool {
	return strings.Contains(text, phrase) && (text == "") == (phrase == "")
}

func TestANameThatStandsForNoWorkspaceIsReported(t *testing.T) {
	paths := recorded("root:a", clusterA, "root:moved", clusterB, "user:maria", "amdqeeyfyvao")
	paths["root:moved"].Status.Problem = "It leads elsewhere."
	for name, want := range map[string]string{
		"*": "", "root": "", clusterB: "", "root:a": "", ":root:a": "", "0eky1yt7vr9n": "", "amdqeeyfyvao": "",
		"root:b":      "paths resolve",
		"root:moved":  "leads elsewhere",
		"team-a":      "did you mean root:team-a?",
		"engineering": "write root:engineering",
		"root/team-a": "is not a workspace",
		"Root:Team-A": "is not a workspace",
		"root:*":      "is not a workspace",
	} {
		if got := paths.Problem(name); !says(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAPathsChangeIsReportedOnlyOnEvidence(t *testing.T) {
	record := NewWorkspacePath("root:a", clusterA)
	record.Status.Problem = "As before."
	for _, c := range []struct {
		found string
		err   error
		want  string
	}{
		{clusterA, nil, ""},
		{clusterB, nil, "paths resolve --again root:a"},
		{"", workspacepath.ErrNoWorkspace, "was deleted"},
		{"", errors.New("forbidden"), "As before."},
	} {
		if got := ChangeOf(record, c.found, c.err); !says(got, c.want) {
			t.Errorf("%q, %v: got %q, want %q", c.found, c.err, got, c.want)
		}
	}
}

func newPolicy(name, workspace string, created int64) workload.WorkspacePolicy {
	return workload.WorkspacePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Unix(created, 0))},
		Spec:       workload.WorkspacePolicySpec{Workspace: workspace},
	}
}

func TestWhichPolicyApplies(t *testing.T) {
	paths := recorded("root:a", clusterA, "root:b", clusterB)
	policies := []workload.WorkspacePolicy{
		newPolicy("later", "root:a", 2), newPolicy(clusterA, "", 1), newPolicy("b", "root:b", 1),
		newPolicy("team-c", "", 1), newPolicy("d", "root:d", 1), newPolicy("all", "*", 1), newPolicy("3ccccccccccccccc", "root:e", 1),
	}
	inForce := paths.InForce(policies)
	if inForce[clusterA].Name != clusterA || inForce[clusterB].Name != "b" || inForce["3ccccccccccccccc"] != nil || inForce[""] != nil {
		t.Errorf("in force: %v", inForce)
	}
	problems := paths.PolicyProblems(policies)
	for name, want := range map[string]string{
		clusterA: "", "b": "", "later": "older WorkspacePolicy " + clusterA, "team-c": "such as root:team-c", "d": "not resolved", "all": "one workspace",
	} {
		if !says(problems[name], want) {
			t.Errorf("%s: got %q, want %q", name, problems[name], want)
		}
	}
}

func TestAConfigurationsPaths(t *testing.T) {
	c := Configuration{Queues: make([]kueue.ClusterQueue, 1), Policies: []workload.WorkspacePolicy{newPolicy("b", "root:b", 1)}, Targets: make([]workload.SyncTarget, 1)}
	SetGranted(&c.Queues[0], []string{":root:a", clusterA, "*", "not:a path!"})
	c.Targets[0].Spec.Storage = []workload.StorageOffer{{Workspaces: []string{"root:a", "root:c"}}}
	if diff := gocmp.Diff([]string{"not:a", "root:a", "root:b", "root:c"}, c.Paths()); diff != "" {
		t.Error(diff)
	}
}

func TestAnOfferByPathIsForTheRecordedWorkspace(t *testing.T) {
	offers := []workload.StorageOffer{{ClaimName: "data", Workspaces: []string{"root:a"}}}
	if StorageOffer(offers, clusterA, []string{"root:a"}, "data") == nil || StorageOffer(offers, clusterB, nil, "data") != nil {
		t.Error("the offer does not follow the record")
	}
	offers[0].Workspaces = []string{clusterB}
	if StorageOffer(offers, clusterB, nil, "data") == nil || StorageOffer(offers, clusterB, nil, "other") != nil {
		t.Error("an offer by logical cluster name does not work")
	}
}

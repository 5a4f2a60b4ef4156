package cli

import (
	"fmt"
	"testing"

	"github.com/kcp-dev/logicalcluster/v3"
)

// The names follow kcp's HomeClusterName. If they differed, a grant would go to no workspace.
func TestAHomeWorkspaceIsResolvedWithoutARequest(t *testing.T) {
	for user, want := range map[string]logicalcluster.Name{
		"maria": "amdqeeyfyvao",
		// Its hash starts with a zero byte.
		"dev-179": "0eky1yt7vr9n",
	} {
		if got, err := new(workspace).resolve(t.Context(), logicalcluster.NewPath("user:"+user)); got != want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", user, got, err, want)
		}
	}
}

func TestAHomeClustersNameIsTakenForAWorkspace(t *testing.T) {
	for i := range 5000 {
		if _, err := parseWorkspace(homeCluster(fmt.Sprint("dev-", i)).String()); err != nil {
			t.Fatal(err)
		}
	}
	for _, word := range []string{"research", "visualisation", "team-a-research"} {
		if _, err := parseWorkspace(word); err == nil {
			t.Errorf("took %s for a logical cluster", word)
		}
	}
}

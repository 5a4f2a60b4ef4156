package workspacepath

import (
	"fmt"
	"strings"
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
		if got, err := Lookup(t.Context(), nil, logicalcluster.NewPath("user:"+user)); got != want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", user, got, err, want)
		}
	}
}

func TestAHomeClustersNameIsTakenForAWorkspace(t *testing.T) {
	for i := range 5000 {
		if _, err := Parse(homeCluster(fmt.Sprint("dev-", i)).String()); err != nil {
			t.Fatal(err)
		}
	}
	for _, word := range []string{"research", "visualisation", "team-a-research"} {
		if _, err := Parse(word); err == nil {
			t.Errorf("took %s for a logical cluster", word)
		}
	}
}

// What Parse accepts becomes part of a URL.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"root:team-a", " :root:a ", "root:../x", "user:a", "*", "root:a?b", "2v8zq1d0r7c4k9xm"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(path.String()); again != path || err != nil || strings.ContainsAny(path.String(), "/?#%*, .") {
			t.Errorf("%q gave %q, and that %q and %v", text, path, again, err)
		}
	})
}

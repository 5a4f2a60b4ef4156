package e2e

import (
	"testing"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// A standby has the jobs cached already, so no event brings them to its notice.
func TestAStandbyTakesOverTheJobsThatHaveEnded(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t))
	tenant := compute.NewTenant(t, "cpu=1")
	kept, deleted := harness.Job("kept"), harness.Job("deleted")
	tenant.Create(t, kept, deleted)
	tenant.WaitForCondition(t, kept, "Complete")
	tenant.WaitForCondition(t, deleted, "Complete")
	left := tenant.Assignments(t, deleted)[0]

	standby, err := compute.Workspace.StartHub(t.Context(), sandbox.HubOptions{ProcessName: "hub-" + harness.UniqueName(t)})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, standby.Kill()) })
	harness.ShowLogOnFailure(t, standby.Process)
	// Its Lease lasts for some seconds more, in which no hub leads.
	harness.Must(t, compute.Hub.Kill())
	tenant.Delete(t, deleted)

	compute.In(left.Namespace).WaitUntilGone(t, &left)
	waitUntilPrints(t, compute.Session, "list --all-workspaces -A", "job/kept", "Complete")
}

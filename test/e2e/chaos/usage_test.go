package chaos

import (
	"encoding/json"
	"testing"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func (r *rig) checkUsage(t *testing.T) {
	var listed history.Jobs
	harness.Must(t, json.Unmarshal([]byte(r.compute.Plugin(t, "history", "-A", "--limit=5000", "-o", "json")), &listed))
	t.Log(r.compute.Plugin(t, "usage", "-A", "-o", "json"))
	lives := r.checker.Lives()
	var all float64
	for _, job := range listed.Items {
		var one history.Jobs
		harness.Must(t, json.Unmarshal([]byte(r.compute.Plugin(t, "history", job.Kind+"/"+job.Name, "-A", "-o", "json")), &one))
		var held, pods float64
		for _, run := range one.Items[0].Runs {
			for _, u := range run.Used {
				held += u.Held
			}
		}
		ab := false
		for _, l := range lives[job.Name] {
			pods += l.CoreSeconds()
			ab = ab || l.MayBeAbandoned
		}
		all += pods
		t.Logf("USAGE %s %-9s %-9s runs %d pods %d ran %.1f held %.1f pods %.1f diff %+.1f %v %s", job.Name, job.Kind, job.State, job.RunCount, len(lives[job.Name]), job.RunSeconds, held, pods, held-pods, ab, job.Submitter)
	}
	t.Log("USAGE", all, len(lives), len(listed.Items))
}

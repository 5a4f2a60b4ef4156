package kindreport

import (
	"strings"
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestWhatAClusterLacks(t *testing.T) {
	type status = workload.SyncTargetStatus
	for missing, change := range map[string]func(*status){
		"":                         func(*status) {},
		"has not read the JobKind": func(s *status) { s.JobKinds = nil },
		"may not create rayjobs":   func(s *status) { s.JobKinds[0].MissingRights = "create rayjobs" },
		"has not reported whether": func(s *status) { s.SyncedResources = nil },
		"install its operator there": func(s *status) {
			s.SyncedResources[0] = workload.SyncedResource{Group: "v1.ray.io", Resource: "rayjobs"}
		},
		"a schema that is not in use": func(s *status) { s.SyncedResources[0].State = workload.ResourcePending },
		"in v1alpha1, and not in v1":  func(s *status) { s.SyncedResources[0].Version = "v1alpha1" },
	} {
		target := workload.SyncTarget{Status: status{
			JobKinds:        []workload.JobKindSupport{{Name: "rayjobs.ray.io"}},
			SyncedResources: []workload.SyncedResource{{Group: "ray.io", Version: "v1", Resource: "rayjobs", Kind: "RayJob", State: workload.ResourceAccepted}},
		}}
		change(&target.Status)
		got := Declared(jobcases.Description("RayJob"), []workload.SyncTarget{target}).Clusters[0]
		if got.CanRun != (missing == "") || !strings.Contains(got.Missing, missing) {
			t.Errorf("want %q, got %+v", missing, got)
		}
	}
}

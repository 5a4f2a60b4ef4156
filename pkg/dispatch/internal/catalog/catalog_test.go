package catalog

import (
	"strings"
	"testing"
	"time"

	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
	"github.com/jobferry/jobferry/pkg/queue"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestWhatAJobKindMeansForProviderAndTenant(t *testing.T) {
	type (
		spec     = workload.JobKindSpec
		resource = object.Resource
	)
	for _, c := range []struct {
		edit                   func(*spec, *resource)
		reason, says, obstacle string
	}{
		{func(*spec, *resource) {}, workload.JobKindEnabled, "", ""},
		{func(s *spec, _ *resource) { s.Disabled = true }, workload.JobKindDisabled, "", "KindDisabled"},
		{func(s *spec, _ *resource) { s.Status.Failed = "(" }, workload.JobKindInvalid, "spec.status.failed", "KindInvalid"},
		{func(_ *spec, r *resource) { r.Version = "v2" }, workload.JobKindInvalid, "spec.version", "KindInvalid"},
		{func(_ *spec, r *resource) { r.Kind = "Other" }, workload.JobKindInvalid, "spec.kind", "KindInvalid"},
		{func(_ *spec, r *resource) { r.Namespaced = false }, workload.JobKindInvalid, "has no namespace", "KindInvalid"},
	} {
		description := jobcases.Description("TFJob")
		published := resource{GroupVersionResource: description.Resource(), Kind: "TFJob", Namespaced: true, HasStatus: true}
		c.edit(&description.Spec, &published)
		described := jobkinds.Describe(description)

		active := statusOf(described, &published, time.Now()).Conditions[0]
		if active.Reason != c.reason || !strings.Contains(active.Message, c.says) {
			t.Errorf("want %s with %q, got %+v", c.reason, c.says, active)
		}
		entry := newEntry(described, published)
		if obstacle := ptr.Deref(entry.Obstacle, queue.Wait{}); obstacle.Reason != c.obstacle || !entry.HoldsJobs {
			t.Errorf("%s: want the obstacle %q, got %+v", c.reason, c.obstacle, entry)
		}
	}
}

func TestAResourceChangesHandsWithItsJobKind(t *testing.T) {
	var c Catalog
	described := jobkinds.Describe(jobcases.Description("TFJob"))
	resource := described.Resource().GroupResource()
	if !c.Update(described.Name, described) || c.Update(described.Name, described) || !c.IsDeclared(nil, resource) {
		t.Error("it changes hands once, as it is declared")
	}
	if !c.Update(described.Name, nil) || c.IsDeclared(nil, resource) || !c.WasDeclared(resource) {
		t.Error("it changes hands as its JobKind goes, and is remembered for the jobs that run")
	}

	described.Name = "deployments.apps"
	if c.Update(described.Name, described) || c.IsDeclared(nil, described.Resource().GroupResource()) {
		t.Error("a JobKind has taken over a built-in resource")
	}
}

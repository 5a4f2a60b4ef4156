package resources

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestResolve(t *testing.T) {
	for want, spellings := range map[schema.GroupVersionResource][]string{
		{Group: "batch", Resource: "jobs"}:                          {"jobs", "job", "Job", "JOBS", "jobs.batch", "Job.batch"},
		{Group: "batch", Version: "v1", Resource: "jobs"}:           {"jobs.v1.batch", "Job.v1.batch"},
		{Group: "jobset.x-k8s.io", Resource: "jobsets"}:             {"jobsets", "JobSet", "jobset.jobset.x-k8s.io"},
		{Group: "batch", Resource: "cronjobs"}:                      {"cj", "cj.batch", "CronJob"},
		{Group: "apps", Resource: "deployments"}:                    {"deploy", "deployments"},
		{Group: "networking.k8s.io", Resource: "ingresses"}:         {"ing", "Ingress", "ingress.networking.k8s.io"},
		{Group: "networking.k8s.io", Resource: "networkpolicies"}:   {"netpol", "NetworkPolicy"},
		{Resource: "endpoints"}:                                     {"ep", "Endpoints"},
		{Resource: "events"}:                                        {"events", "events.", "events.core"},
		{Group: "events.k8s.io", Resource: "events"}:                {"events.events.k8s.io"},
		{Version: "v1", Resource: "services"}:                       {"services.v1", "svc.v1."},
		{Group: "ray.io", Resource: "rayjobs"}:                      {"rayjobs.ray.io"},
		{Group: "ray.io", Version: "v1alpha1", Resource: "rayjobs"}: {"rayjobs.v1alpha1.ray.io"},
		{Group: "batch.volcano.sh", Resource: "jobs"}:               {"jobs.batch.volcano.sh"},
	} {
		for _, spelling := range spellings {
			if got, err := resolve(spelling); got != want || err != nil {
				t.Errorf("%s is %v (%v), want %v", spelling, got, err, want)
			}
		}
	}
}

func TestEveryShortNameResolves(t *testing.T) {
	for short, plural := range shortNames {
		if got, err := resolve(short); got.Resource != plural {
			t.Errorf("%s is %v (%v), want %s", short, got, err, plural)
		}
	}
}

func TestWithDefaults(t *testing.T) {
	claimTemplates := schema.GroupVersionResource{Group: "resource.k8s.io", Version: "v1", Resource: "resourceclaimtemplates"}
	got, err := WithDefaults([]string{"cj, Job,,\tcronjobs ", "", "jobs.v1.batch jobs"})
	want := []schema.GroupVersionResource{jobs.WithVersion("v1"), jobSets.WithVersion(""), {Group: "batch", Resource: "cronjobs"}, claimTemplates}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestRefusals(t *testing.T) {
	for list, want := range map[string]string{
		"rayjobs":                                "give it as plural.group",
		"RayJob.ray.io":                          "looks like a kind",
		"jbos":                                   "did you mean jobs.batch?",
		"jobs.bacth":                             "did you mean jobs.batch?",
		"deployments.extensions":                 "did you mean deployments.apps?",
		"jobsetz.jobset.x-k8s.io":                "did you mean jobsets.jobset.x-k8s.io?",
		"*":                                      "not a resource's name",
		"*.apps":                                 "not a resource's name",
		"pods/exec":                              "not a resource's name",
		"$(HOME)":                                "not a resource's name",
		"hpa.v1.autoscaling, hpa.v2.autoscaling": "both v1 and v2",
	} {
		if _, err := WithDefaults([]string{list}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", list, err, want)
		}
	}
}

// FuzzWithDefaults checks that no name can widen an RBAC rule.
func FuzzWithDefaults(f *testing.F) {
	f.Add("cj, Job,rayjobs.v1.ray.io svc.v1.")
	f.Fuzz(func(t *testing.T, list string) {
		resources, _ := WithDefaults([]string{list})
		for _, resource := range resources {
			if problems := validation.IsDNS1123Subdomain(resource.GroupResource().String()); len(problems) > 0 {
				t.Errorf("%q gave %v: %s", list, resource, problems)
			}
		}
	})
}

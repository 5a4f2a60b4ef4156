package importer

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
)

// testCatalog takes resources as "group/version plural Kind shortName...".
func testCatalog(resources ...string) *catalog {
	c := &catalog{}
	for _, resource := range resources {
		words := strings.Fields(resource)
		c.add(&metav1.APIResourceList{GroupVersion: words[0], APIResources: []metav1.APIResource{
			{Name: words[1], Kind: words[2], ShortNames: words[3:]},
			{Name: words[1] + "/status", Kind: words[2]},
		}})
	}
	return c
}

var plainCluster = []string{
	"v1 services Service svc", "v1 endpoints Endpoints ep", "batch/v1 jobs Job", "batch/v1 cronjobs CronJob cj",
	"autoscaling/v2 horizontalpodautoscalers HorizontalPodAutoscaler hpa", "autoscaling/v1 horizontalpodautoscalers HorizontalPodAutoscaler hpa",
	"jobset.x-k8s.io/v1alpha2 jobsets JobSet js",
}

// resolved returns the versions that a name means, or the error.
func resolved(c *catalog, name string, known ...runtimeschema.GroupResource) string {
	entries, err := c.resolve(name, known...)
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, e := range entries {
		names = append(names, versionedName(e.GroupVersionResource()))
	}
	return strings.Join(names, " ")
}

func TestNamesWorkAsForKubectl(t *testing.T) {
	c := testCatalog(plainCluster...)
	for want, names := range map[string]string{
		"jobs.v1.batch":                    "jobs, job,Job ,JOBS jobs.batch job.batch Job.batch jobs.v1.batch Job.v1.batch",
		"services.v1":                      "services svc Service services. services.v1 services.v1. services.core services.v1.core",
		"endpoints.v1":                     "endpoints Endpoints ep",
		"jobsets.v1alpha2.jobset.x-k8s.io": "jobset js JobSet js.jobset.x-k8s.io jobsets.jobset jobsets.v1alpha2.jobset.x-k8s.io",
		"horizontalpodautoscalers.v2.autoscaling horizontalpodautoscalers.v1.autoscaling": "hpa",
		"horizontalpodautoscalers.v1.autoscaling":                                         "hpa.v1.autoscaling",
	} {
		for _, name := range splitNames([]string{names}) {
			if got := resolved(c, name); got != want {
				t.Errorf("%q: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestUnknownNamesGetCandidates(t *testing.T) {
	c := testCatalog(plainCluster...)
	for name, want := range map[string]string{
		"jbos":           "name one of jobs.batch",
		"jobests":        "name one of jobsets.jobset.x-k8s.io",
		"jobs.v2.batch":  "name one of jobs.v1.batch",
		"jobs.apps":      "name one of jobs.v1.batch",
		"jobs/status":    "correct the name",
		"rayjobs.ray.io": "correct the name",
		".":              "correct the name",
	} {
		if _, err := c.resolve(name); !errors.Is(err, errNotServed) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q: got %v, want …%s", name, err, want)
		}
	}
}

func TestAmbiguousNames(t *testing.T) {
	c := testCatalog(append([]string{"batch.volcano.sh/v1alpha1 jobs Job vj", "serving.knative.dev/v1 services Service"}, plainCluster...)...)
	for name, want := range map[string]string{
		"jobs":       `"jobs" is ambiguous: name one of jobs.batch, jobs.batch.volcano.sh`,
		"jobs.batch": "jobs.v1.batch",
		"vj":         "jobs.v1alpha1.batch.volcano.sh",
		"services":   "services.v1",
	} {
		if got := resolved(c, name); got != want {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
	if got := resolved(c, "jobs", runtimeschema.GroupResource{Group: "batch", Resource: "jobs"}); got != "jobs.v1.batch" {
		t.Errorf("a name that was imported before: got %s", got)
	}
}

func TestAFailingGroupIsNotAMissingKind(t *testing.T) {
	c := testCatalog(plainCluster...)
	metrics := runtimeschema.GroupVersion{Group: "metrics.k8s.io", Version: "v1beta1"}
	c.failed = map[runtimeschema.GroupVersion]error{metrics: errors.New("unavailable")}
	if _, err := c.resolve("pods.metrics.k8s.io"); err == nil || errors.Is(err, errNotServed) || !strings.Contains(err.Error(), "unavailable") {
		t.Errorf("got %v", err)
	}
	if got := resolved(c, "jobs"); got != "jobs.v1.batch" {
		t.Errorf("another group: got %s", got)
	}
	if s := (&survey{failed: c.failed}); s.rulesOut(metrics.WithResource("pods")) || !s.rulesOut(runtimeschema.GroupVersionResource{Version: "v1", Resource: "pods"}) {
		t.Error("a survey must rule out only what a healthy group lacks")
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("jobs.v1.batch")
	f.Add("svc.")
	c := testCatalog(plainCluster...)
	f.Fuzz(func(t *testing.T, name string) {
		if entries, err := c.resolve(name); (err == nil) != (len(groupResources(entries)) == 1) {
			t.Errorf("got %v, %v", entries, err)
		}
	})
}

package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/e2e/chaos/checker"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/e2e/internal/toy"
)

// The jobs are created straight on the clusters, as a faulty product would.
func TestTheCheckerCatchesWhatIsPlantedOnRealClusters(t *testing.T) {
	east, west := harness.As(harness.East(t).Admin).NewNamespace(t), harness.As(harness.West(t).Admin).NewNamespace(t)
	toy.Install(t, harness.East(t))
	toy.Install(t, harness.West(t))
	clusters := map[string]dynamic.Interface{"east": dynamicClient(t, east.Access), "west": dynamicClient(t, west.Access)}
	place, err := checker.NewPlace(t.Context(), "west", clusters["west"], checker.JobSets)
	harness.Must(t, err)
	c, err := checker.Watch(t.Context(), clusters, []checker.Limit{{Queues: []string{"small"}, MilliCPU: 3000}}, func(string, string) {})
	harness.Must(t, err)

	plant := func(cluster harness.Session, job plannedJob, queue string) client.Object {
		object := job.build(queue)
		c.Submitted(job.name)
		cluster.Create(t, object)
		return object
	}
	expect := func(kind checker.Kind, job string) {
		t.Helper()
		harness.Eventually(t, "the checker to find "+string(kind), func() error {
			if found, _ := c.Verdict(); !slices.ContainsFunc(found, func(v checker.Violation) bool { return v.Kind == kind && v.Job == job }) {
				return fmt.Errorf("it found %v", found)
			}
			return nil
		})
	}

	twice := plannedJob{name: "twice", isSet: true, runFor: time.Hour}
	plant(east, twice, "large")
	plant(west, twice, "large")
	expect(checker.Overlap, "twice")

	plant(east, plannedJob{name: "fits", isSet: true, runFor: time.Hour}, "small")
	plant(west, plannedJob{name: "too-many", pods: 1, runFor: time.Hour}, "small")
	expect(checker.Overrun, "")

	again := plannedJob{name: "again", pods: 1}
	east.WaitForCondition(t, plant(east, again, "large"), "Complete")
	plant(west, again, "large")
	expect(checker.Rerun, "again")
	expect(checker.Lost, "again")

	encore := plannedJob{name: "encore", isDeclared: true, pods: 1}
	first := plant(east, encore, "large").(*unstructured.Unstructured)
	east.WaitFor(t, first, "be done", func() bool { return toy.Phase(first) == toy.Done })
	plant(west, encore, "large")
	expect(checker.Rerun, "encore")

	calm := plant(east, plannedJob{name: "calm", pods: 1, runFor: time.Hour, calm: true}, "large")
	east.Kubectl(t, "patch", "job", calm.GetName(), `--patch={"spec":{"suspend":true}}`)
	expect(checker.Needless, "calm")

	if left, err := place.Leftovers(t.Context()); err != nil || len(left) != 1 || left[0].Job != "twice" {
		t.Errorf("the leftovers are %v, %v", left, err)
	}
	for _, cluster := range []harness.Session{east, west} {
		cluster.Kubectl(t, "delete", "namespace", cluster.Namespace)
	}
}

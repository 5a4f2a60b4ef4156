package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// threePods builds a job of three pods, so that one test can cover both kinds.
type threePods struct {
	kind string
	// completed is the condition of a job that has succeeded.
	completed string
	build     func(name string, options ...harness.Option) client.Object
}

// forBothKinds runs a test with a Job and with a JobSet, side by side.
func forBothKinds(t *testing.T, test func(*testing.T, threePods)) {
	t.Helper()
	for _, kind := range []threePods{
		{"Job", "Complete", func(name string, options ...harness.Option) client.Object {
			return harness.Job(name, append([]harness.Option{harness.Pods(3), harness.Indexed}, options...)...)
		}},
		{"JobSet", "Completed", func(name string, options ...harness.Option) client.Object { return harness.JobSet(name, options...) }},
	} {
		t.Run(kind.kind, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

func podUIDs(pods []harness.Pod) []types.UID {
	var uids []types.UID
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	slices.Sort(uids)
	return uids
}

// requireSamePods fails unless the job runs these very pods.
func requireSamePods(t *testing.T, tenant *harness.Tenant, job client.Object, pods []harness.Pod) {
	t.Helper()
	if diff := cmp.Diff(podUIDs(pods), podUIDs(tenant.RunningPods(t, job))); diff != "" {
		t.Fatalf("the pods of %s changed (-before +after):\n%s", job.GetName(), diff)
	}
}

func requireNotPlaced(t *testing.T, tenant *harness.Tenant, job client.Object) {
	t.Helper()
	if assignments, pods := tenant.Assignments(t, job), tenant.Pods(t, job); len(assignments)+len(pods) > 0 {
		t.Fatalf("%s has %d Assignments and %d pods, want none", job.GetName(), len(assignments), len(pods))
	}
}

// waitUntilSays waits for a condition, such as "Suspended" or "InSync=False", whose message has all the texts.
func waitUntilSays(t *testing.T, session harness.Session, object client.Object, condition string, texts ...string) (found metav1.Condition) {
	t.Helper()
	conditionType, status, negated := strings.Cut(condition, "=")
	if !negated {
		status = string(metav1.ConditionTrue)
	}
	session.WaitFor(t, object, fmt.Sprintf("be %s and say %q", condition, texts), func() bool {
		found = harness.Condition(object, conditionType)
		return string(found.Status) == status && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(found.Message, text) })
	})
	return found
}

func editQueue(t *testing.T, tenant *harness.Tenant, change func(*kueue.ClusterQueue)) {
	t.Helper()
	queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: tenant.ClusterQueue}}
	tenant.Compute.Edit(t, queue, func() { change(queue) })
}

func preemptsLowerPriority(queue *kueue.ClusterQueue) {
	queue.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority}
}

// newPriorityClass creates a WorkloadPriorityClass and returns its name.
func newPriorityClass(t *testing.T, compute *harness.Compute, value int32) string {
	t.Helper()
	class := &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: harness.UniqueName(t)}, Value: value}
	compute.Create(t, class)
	return class.Name
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name}
}

// requireLogged waits until a program has logged exactly these moves of a job, each as its action and its cause.
func requireLogged(t *testing.T, program *sandbox.Process, job string, want ...string) {
	t.Helper()
	move := regexp.MustCompile(`\] "(\w+)" .* job="` + job + `" cluster="\w+" .* cause="(\w+)"`)
	harness.Eventually(t, program.Name()+" to log the moves of "+job, func() error {
		log, err := os.ReadFile(program.LogFile())
		harness.Must(t, err)
		var got []string
		for _, match := range move.FindAllStringSubmatch(string(log), -1) {
			got = append(got, match[1]+" "+match[2])
		}
		return trueOr(slices.Equal(got, want), fmt.Sprintf("it has logged %q", got))
	})
}

package e2e

import (
	"fmt"
	"math"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// kcp stores its own kinds and an export's under different keys, so there are ConfigMaps and LocalQueues.
func TestANewHubReadsListsThatAreLongerThanAPage(t *testing.T) {
	t.Parallel()
	// A page has 500 objects, and so ends within the second workspace's.
	const each = 260
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t))
	tenants := []*harness.Tenant{compute.NewTenant(t, "cpu=1"), compute.NewTenant(t, "cpu=1")}
	harness.Must(t, compute.Hub.Stop())

	name := func(i int) string { return fmt.Sprintf("item-%03d", i) }
	for _, tenant := range tenants {
		var objects []client.Object
		for i := range each {
			objects = append(objects, harness.LocalQueue(name(i), tenant.ClusterQueue), &corev1.ConfigMap{ObjectMeta: named(name(i))})
		}
		harness.Must(t, controller.Each(objects, func(object client.Object) error {
			object.SetNamespace(tenant.Namespace)
			return tenant.Client.Create(t.Context(), object)
		}))
	}
	harness.Must(t, compute.Hub.Start(t.Context()))

	needsFirstAndLast := harness.PodSpec(func(spec *corev1.PodSpec) {
		for _, i := range []int{0, each - 1} {
			source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name(i)}}
			spec.Containers[0].EnvFrom = append(spec.Containers[0].EnvFrom, corev1.EnvFromSource{ConfigMapRef: source})
		}
	})
	for _, tenant := range tenants {
		job := harness.Job("job", harness.Queue(name(each-1)), needsFirstAndLast)
		tenant.Create(t, job)
		tenant.WaitForCondition(t, job, "Complete")
	}
	for _, tenant := range tenants {
		waitForEveryLocalQueue(t, tenant)
	}
}

// waitForEveryLocalQueue fails only when no more get a status. On a busy kcp, all of them can take minutes.
func waitForEveryLocalQueue(t *testing.T, tenant *harness.Tenant) {
	t.Helper()
	const step = 20
	for left := math.MaxInt; left > 0; {
		before := left
		harness.Eventually(t, "more LocalQueues to have a status", func() error {
			var queues kueue.LocalQueueList
			if err := tenant.Client.List(t.Context(), &queues); err != nil {
				return err
			}
			left = len(slices.DeleteFunc(queues.Items, func(q kueue.LocalQueue) bool { return len(q.Status.Conditions) > 0 }))
			return trueOr(left == 0 || left <= before-step, fmt.Sprint(left, " have none"))
		})
	}
}

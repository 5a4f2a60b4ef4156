// Package operators tests the shipped JobKinds against the real KubeRay, Training Operator and MPI Operator.
// Building those takes too long for make test, so they have make test-operators.
package operators

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

var flavorLabels = map[string]string{corev1.LabelOSStable: "linux"}

// newTeam returns a namespace with a queue that preempts, in a workspace that serves the operator's kinds.
func newTeam(t *testing.T, operator sandbox.Operator, quota string) *harness.Tenant {
	t.Helper()
	flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "linux"}, Spec: kueue.ResourceFlavorSpec{NodeLabels: flavorLabels}}
	harness.Must(t, client.IgnoreAlreadyExists(harness.FleetWith(t, operator).Client.Create(t.Context(), flavor)))
	tenant := harness.Team(t, quota, func(queue *kueue.ClusterQueue) {
		queue.Spec.ResourceGroups[0].Flavors[0].Name = kueue.ResourceFlavorReference(flavor.Name)
		queue.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority}
	})
	for _, name := range operator.Kinds {
		tenant.WaitForKind(t, name)
	}
	return tenant
}

// compareWithCharge says how the pods that an operator has made differ from a Workload's pod sets. Those of a job
// that autoscales are charged at their maximum, so it may have fewer.
func compareWithCharge(charged *kueue.Workload, pods []corev1.Pod, autoscales bool) error {
	made := map[string][]corev1.Pod{}
	for _, pod := range pods {
		made[pod.Labels[workload.PodSetLabel]] = append(made[pod.Labels[workload.PodSetLabel]], pod)
	}
	for _, podSet := range charged.Spec.PodSets {
		pods, want := made[string(podSet.Name)], kinds.PodRequests(&podSet.Template.Spec)
		delete(made, string(podSet.Name))
		mayBeFewer := autoscales && podSet.Name != "head" && podSet.Name != "submitter"
		if count := int32(len(pods)); count > podSet.Count || count < podSet.Count && !mayBeFewer {
			return fmt.Errorf("%s has %d pods, and is charged for %d", podSet.Name, count, podSet.Count)
		}
		for _, pod := range pods {
			if got := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}); !equality.Semantic.DeepEqual(got, want) {
				return fmt.Errorf("%s requests %s, and is charged %s", pod.Name, describe(got), describe(want))
			}
		}
	}
	for _, pods := range made {
		return fmt.Errorf("%s is in no pod set", pods[0].Name)
	}
	return nil
}

func describe(requests corev1.ResourceList) (text string) {
	for name, amount := range requests {
		text += fmt.Sprintf("%s=%s ", name, &amount)
	}
	return text
}

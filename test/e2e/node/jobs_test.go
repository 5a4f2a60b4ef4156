package node

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (in *installation) printDependencies(t *testing.T) {
	team, colour, password := teamA(t), rand.String(8), rand.String(8)
	team.Kubectl(t, "create", "configmap", "settings", "--from-literal=colour="+colour)
	team.Kubectl(t, "create", "secret", "generic", "login", "--from-literal=password="+password)
	team.Kubectl(t, "apply", "--filename=testdata/print.yaml")
	team.WaitForCondition(t, &batchv1.Job{ObjectMeta: named("print")}, "Complete")

	// Once from the volumes, and once from the environment.
	want := fmt.Sprintf("%s %s %[1]s %[2]s\n", colour, password)
	if got := team.Plugin(t, "logs", "job/print"); got != want {
		t.Errorf("the job printed %q, want %q", got, want)
	}
}

// The second round needs the new hub and the new syncer to carry a change to the pods, and their logs back.
func (in *installation) replacePodsUnderAJobSet(t *testing.T) {
	team := teamA(t)
	rounds := &corev1.ConfigMap{ObjectMeta: named("rounds"), Data: map[string]string{"current": "first"}}
	team.Create(t, rounds)
	team.Kubectl(t, "apply", "--filename=testdata/exchange.yaml")
	peers := in.waitForPeers(t)
	waitForRound(t, team, peers, "first")

	in.expireHubsFirstToken(t)
	in.replacePods(t, hubComponent, syncerComponent)

	team.Edit(t, rounds, func() { rounds.Data["current"] = "second" })
	waitForRound(t, team, peers, "second")
	team.Edit(t, rounds, func() { rounds.Data["current"] = "none" })
	team.WaitForCondition(t, &jobset.JobSet{ObjectMeta: named("exchange")}, "Completed")
	for i, after := range in.waitForPeers(t) {
		if after.UID != peers[i].UID || after.Status.Phase != corev1.PodSucceeded {
			t.Errorf("the pod %s became %s, which is %s", peers[i].Name, after.Name, after.Status.Phase)
		}
	}
}

// waitForPeers returns the JobSet's two pods. Their names, and so the list, are in the order of their indexes.
func (in *installation) waitForPeers(t *testing.T) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	harness.Eventually(t, "the JobSet to have two pods", func() error {
		err := in.east.Admin.Client.List(t.Context(), &pods, client.MatchingLabels{jobset.JobSetNameKey: "exchange"})
		if err == nil && len(pods.Items) != 2 {
			err = fmt.Errorf("it has %d", len(pods.Items))
		}
		return err
	})
	return pods.Items
}

// waitForRound waits until the log of either pod, as the team reads it, has the other's UID.
func waitForRound(t *testing.T, team harness.Session, peers []corev1.Pod, round string) {
	t.Helper()
	for i := range peers {
		want := fmt.Sprintf("%s from %s\n", round, peers[1-i].UID)
		harness.Eventually(t, fmt.Sprintf("%s to log %q", peers[i].Name, want), func() error {
			result := team.TryPlugin(t, "logs", "jobset/exchange", "--index="+strconv.Itoa(i))
			if !strings.Contains(result.Stdout, want) {
				return fmt.Errorf("it has: %s%s", result.Stdout, result.Stderr)
			}
			return nil
		})
	}
}

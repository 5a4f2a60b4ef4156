package node

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The values of the label app.kubernetes.io/name.
const (
	hubComponent    = "jobferry-hub"
	syncerComponent = "jobferry-syncer"
)

func (in *installation) pods(t *testing.T, component string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	harness.Must(t, in.east.Admin.Client.List(t.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/name": component}))
	return pods.Items
}

// replacePods deletes the components' pods, and waits until each has a new one that is ready and never crashed.
func (in *installation) replacePods(t *testing.T, components ...string) {
	t.Helper()
	var old []string
	for _, component := range components {
		for _, pod := range in.pods(t, component) {
			harness.Must(t, client.IgnoreNotFound(in.east.Admin.Client.Delete(t.Context(), &pod)))
			old = append(old, pod.Name)
		}
	}
	for _, component := range components {
		var pods []corev1.Pod
		harness.Eventually(t, "a new pod of "+component, func() error {
			pods = in.pods(t, component)
			if len(pods) != 1 || slices.Contains(old, pods[0].Name) {
				return fmt.Errorf("it has %d pods, and %v may be among them", len(pods), old)
			}
			return nil
		})
		pod := &pods[0]
		harness.As(in.east.Admin).In(pod.Namespace).WaitForCondition(t, pod, "Ready")
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount > 0 {
			t.Errorf("%s has restarted after %v", pod.Name, status.LastTerminationState)
		}
	}
}

// expireHubsFirstToken leaves the hub's next pod only the token that the present one has saved.
func (in *installation) expireHubsFirstToken(t *testing.T) {
	t.Helper()
	east := harness.As(in.east.Admin).In(sandbox.HubNamespace)
	secret := &corev1.Secret{ObjectMeta: named(sandbox.HubRelease)}
	east.Get(t, secret)
	config, err := clientcmd.Load(secret.Data["kubeconfig"])
	harness.Must(t, err)
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	user.Token, err = in.kcp.Backdate(user.Token, 48*time.Hour)
	harness.Must(t, err)

	direct := in.kcp.Anonymous()
	direct.Host += "/clusters/root:compute"
	direct.BearerToken = user.Token
	if _, err := discovery.NewDiscoveryClientForConfigOrDie(direct).ServerVersion(); !apierrors.IsUnauthorized(err) {
		t.Fatalf("kcp should refuse the expired token, and answers: %v", err)
	}
	kubeconfig, err := clientcmd.Write(*config)
	harness.Must(t, err)
	east.Edit(t, secret, func() { secret.Data["kubeconfig"] = kubeconfig })
}

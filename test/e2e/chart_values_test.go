package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// applyChart installs or upgrades a release that has no replicas, and returns its pod's template.
func applyChart(t *testing.T, cluster harness.Session, flags ...string) corev1.PodTemplateSpec {
	t.Helper()
	helm := helmCommand(t, "upgrade", "--install", chartRelease, "charts/jobferry-hub",
		"--kubeconfig="+cluster.Kubeconfig, "--namespace="+cluster.Namespace,
		"--set=image.repository=jobferry,replicas=0,logs.url=https://logs.example.com,kubeconfig.contents=unused")
	helm.Args = append(helm.Args, flags...)
	_, err := sandbox.Output(helm)
	harness.Must(t, err)
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: chartRelease}}
	cluster.Get(t, deployment)
	return deployment.Spec.Template
}

func TestChartGivesTheHubOneSecretForItsToken(t *testing.T) {
	t.Parallel()
	east := harness.East(t)
	cluster := harness.As(east.Admin).NewNamespace(t)
	// An upgrade with --reuse-values from a chart that had neither value lacks them, as this does.
	pod := applyChart(t, cluster, "--set=kubeconfig.renewToken=null,shards=null").Spec
	flag := "--token-secret=" + cluster.Namespace + "/hub-token"
	if !slices.Contains(pod.Containers[0].Args, flag) || !*pod.AutomountServiceAccountToken {
		t.Fatalf("the pod lacks %s, or a credential for its cluster: %+v", flag, pod)
	}

	hub, err := east.ServiceAccount(t.Context(), cluster.Namespace, pod.ServiceAccountName)
	harness.Must(t, err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "hub-token"}}
	harness.Eventually(t, "the hub to read its Secret", func() error {
		return hub.Client.Get(t.Context(), client.ObjectKeyFromObject(secret), secret)
	})
	secret.Data = map[string][]byte{"token": []byte("renewed")}
	harness.Must(t, hub.Client.Update(t.Context(), secret))
	another := client.ObjectKey{Namespace: cluster.Namespace, Name: chartRelease}
	if err := hub.Client.Get(t.Context(), another, &corev1.Secret{}); !apierrors.IsForbidden(err) {
		t.Errorf("reading another Secret as the hub: got %v, want Forbidden", err)
	}

	applyChart(t, cluster, "--set=image.tag=next")
	cluster.Get(t, secret)
	if token := string(secret.Data["token"]); token != "renewed" {
		t.Errorf("after an upgrade the saved token is %q", token)
	}

	pod = applyChart(t, cluster, "--set=kubeconfig.renewToken=false").Spec
	cluster.WaitUntilGone(t, secret)
	hasCredential := *pod.AutomountServiceAccountToken || pod.ServiceAccountName != "default"
	if hasCredential || slices.Contains(pod.Containers[0].Args, flag) {
		t.Errorf("without renewToken the pod keeps %s, or a credential for its cluster: %+v", flag, pod)
	}
}

func TestChartLeadsTheHubToShards(t *testing.T) {
	t.Parallel()
	cluster := harness.As(harness.East(t).Admin).NewNamespace(t)
	authority, file := cluster.Config.CAData, filepath.Join(t.TempDir(), "ca.crt")
	harness.Must(t, os.WriteFile(file, authority, 0o600))
	urls := []string{"https://root:6443=https://root.kcp.svc:6443", "https://beta:6443=https://beta.example.com"}
	pod := applyChart(t, cluster, "--set=shards.urls={"+strings.Join(urls, ",")+"}", "--set-file=shards.ca="+file).Spec

	container := pod.Containers[0]
	mount, volume := container.VolumeMounts[1], pod.Volumes[1]
	for _, flag := range []string{"--shard-url=" + urls[0], "--shard-url=" + urls[1], "--shard-ca-file=" + mount.MountPath + "/ca.crt"} {
		if !slices.Contains(container.Args, flag) {
			t.Errorf("no %s in %q", flag, container.Args)
		}
	}
	mounted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: volume.ConfigMap.Name}}
	cluster.Get(t, mounted)
	if mount.Name != volume.Name || mounted.Data["ca.crt"] != string(authority) {
		t.Errorf("the hub mounts %s, and the volume %s holds %q", mount.Name, volume.Name, mounted.Data)
	}
}

func TestChartKeepsTheHistoryWhereItIsTold(t *testing.T) {
	t.Parallel()
	cluster := harness.As(harness.East(t).Admin).NewNamespace(t)
	const inSQLite, temporary = "--history-url=sqlite:/history/history.db", "--history-is-temporary"
	// An upgrade with --reuse-values from a chart that had no history lacks the values, as this does.
	pod := applyChart(t, cluster, "--set=history=null").Spec
	if args := pod.Containers[0].Args; !slices.Contains(args, inSQLite) || !slices.Contains(args, temporary) || pod.Volumes[1].EmptyDir == nil {
		t.Errorf("by default the pod is %+v", pod)
	}

	pod = applyChart(t, cluster, "--set=history.persistence.enabled=true", "--set=history.keepLogs=false").Spec
	if !slices.Contains(pod.Containers[0].Args, "--keep-logs=false") {
		t.Errorf("with keepLogs off the arguments are %v", pod.Containers[0].Args)
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: pod.Volumes[1].PersistentVolumeClaim.ClaimName}}
	cluster.Get(t, claim)
	if args := pod.Containers[0].Args; !slices.Contains(args, inSQLite) || slices.Contains(args, temporary) || pod.SecurityContext.FSGroup == nil {
		t.Errorf("with a volume the pod is %+v", pod)
	}

	container := applyChart(t, cluster, "--set=history.postgres.existingSecret=database").Spec.Containers[0]
	hasFlag := slices.ContainsFunc(container.Args, func(arg string) bool {
		return strings.HasPrefix(arg, "--history-url") || strings.HasPrefix(arg, "--keep-logs")
	})
	if variable := container.Env[0]; variable.Name != "JOBFERRY_HISTORY_URL" || variable.ValueFrom.SecretKeyRef.Name != "database" || hasFlag {
		t.Errorf("with PostgreSQL the container is %+v", container)
	}
	if cluster.Get(t, claim); claim.DeletionTimestamp != nil {
		t.Error("the earlier history's claim is being deleted")
	}
}

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// Sessions need a real kubelet, and are tested in the package node.
func TestProxy(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	proxy := tenant.Proxy(t)
	clients := kubernetes.NewForConfigOrDie(proxy.Config)

	// These two begin while the namespace has nothing on any cluster.
	known, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(clients.CoreV1().RESTClient(), "pods", tenant.Namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{}, Handler: cache.ResourceEventHandlerFuncs{},
	})
	go informer.RunWithContext(t.Context())
	watching := proxy.Begin(t, "get", "pods", "--watch", "--output-watch-events", "--selector=side=west")

	onSide := func(name, side string) *harness.Pod {
		job := harness.Job(name, harness.UntilFinished, harness.TargetSelector("region="+side), harness.PodSpec(func(pod *corev1.PodSpec) {
			pod.Containers[0].Env = []corev1.EnvVar{{Name: "WRITTEN", Value: "by the tenant"}}
		}))
		job.Spec.Template.Labels = map[string]string{"side": side}
		tenant.Create(t, job)
		pod := tenant.WaitForRunningPods(t, job, 1)[0]
		scriptLog(t, pod, "on "+side+"\n")
		return &pod
	}
	east, west := onSide("left", "east"), onSide("right", "west")
	informerHas := func(want ...string) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint("an informer to have ", want), func() error {
			got := slices.Sorted(slices.Values(known.ListKeys()))
			return trueOr(informer.HasSynced() && slices.Equal(got, want), fmt.Sprint("it has ", got))
		})
	}
	informerHas(tenant.Namespace+"/"+east.Name, tenant.Namespace+"/"+west.Name)
	watching.WaitFor(t, west.Name+" 1/1 Running")

	t.Run("kubectl", func(t *testing.T) {
		requireOutput(t, "on east\n", proxy.Kubectl(t, "logs", "job/left"))
		requireOutput(t, "on", proxy.Kubectl(t, "logs", "job/right", "--limit-bytes=2"))
		harness.RequireMentions(t, proxy.Kubectl(t, "get", "pods", "--output=wide", "--field-selector=spec.nodeName="+west.Spec.NodeName), "CLUSTER", west.Name, "west")
		requireOutput(t, "pod/"+east.Name+"\n", proxy.Kubectl(t, "get", "pods", "--selector=job-name=left", "--output=name"))
		harness.RequireMentions(t, proxy.Kubectl(t, "get", "pods", "--all-namespaces"), tenant.Namespace+" "+east.Name)
		harness.RequireMentions(t, proxy.TryKubectl(t, "", "run", "bare", "--image=busybox").Stderr, "no bare Pod", "kubectl create job")
		harness.RequireMentions(t, proxy.TryKubectl(t, "", "delete", "pod", east.Name).Stderr, "not changed or deleted")
	})
	t.Run("only what the tenant may see", func(t *testing.T) { checkPodView(t, tenant, proxy, east) })
	t.Run("a Job is written back as it was read", func(t *testing.T) {
		jobs := clients.BatchV1().Jobs(tenant.Namespace)
		harness.Eventually(t, "the update to be taken", func() error {
			job, err := jobs.Get(t.Context(), "left", metav1.GetOptions{})
			harness.Must(t, err)
			metav1.SetMetaDataAnnotation(&job.ObjectMeta, "note", "edited")
			_, err = jobs.Update(t.Context(), job, metav1.UpdateOptions{})
			return err
		})
		stored := harness.Job("left")
		if tenant.Get(t, stored); stored.Spec.Selector != nil || len(stored.Spec.Template.Labels) != 1 || stored.Annotations["note"] != "edited" {
			t.Errorf("the workspace has %v", stored)
		}
	})
	t.Run("others get nothing", func(t *testing.T) { checkProxyGuards(t, tenant, proxy, east.Name) })

	tenant.Delete(t, harness.Job("right"))
	informerHas(tenant.Namespace + "/" + east.Name)
	watching.WaitFor(t, "DELETED "+west.Name)
	if strings.Contains(watching.Describe(), east.Name) {
		t.Errorf("the watch has gone past its selector:\n%s", watching.Describe())
	}
}

func checkPodView(t *testing.T, tenant *harness.Tenant, proxy harness.Session, pod *harness.Pod) {
	cluster := tenant.On("east")
	const hidden = "providers-secret"
	cluster.Edit(t, &pod.Pod, func() {
		pod.Labels["provider.example.com/cost"], pod.Annotations["provider.example.com/key"] = hidden, hidden
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: hidden, Operator: corev1.TolerationOpExists})
	})
	// The provider's own pod in the namespace is of no job.
	own := &corev1.Pod{ObjectMeta: named(hidden), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: "agent"}}}}
	cluster.Create(t, own)
	defer cluster.Delete(t, own)
	cluster.Create(t, kubeletWarning(own, ".1", "Unhealthy", hidden), kubeletWarning(&pod.Pod, ".1", "Unhealthy", "the last change"))

	harness.Eventually(t, "describe to show the events", func() error {
		described := proxy.Kubectl(t, "describe", "pod", pod.Name)
		return trueOr(strings.Contains(described, "the last change") && strings.Contains(described, "Successfully assigned"), described)
	})
	job := harness.Job("left")
	tenant.Get(t, job)
	tenant.WaitForEvent(t, job, "Started", "east")
	shown := proxy.Kubectl(t, "get", "pods,events", "--output=yaml")
	harness.RequireMentions(t, shown, "by the tenant", "Successfully assigned "+tenant.Namespace+"/"+pod.Name, "reason: Started")
	for _, secret := range []string{hidden, cluster.Namespace, workload.AssignmentLabel, "kube-api-access"} {
		if strings.Contains(shown, secret) {
			t.Errorf("the tenant sees %s in:\n%s", secret, shown)
		}
	}
}

func checkProxyGuards(t *testing.T, tenant *harness.Tenant, proxy harness.Session, pod string) {
	file, err := os.Stat(proxy.Kubeconfig)
	harness.Must(t, err)
	if file.Mode() != 0o600 || !strings.HasPrefix(proxy.Config.Host, "https://127.0.0.1:") {
		t.Errorf("the kubeconfig has the mode %s, and the server %s", file.Mode(), proxy.Config.Host)
	}
	neighbour := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(proxy.Config))
	_, podsErr := neighbour.CoreV1().Pods(tenant.Namespace).List(t.Context(), metav1.ListOptions{})
	_, secretsErr := neighbour.CoreV1().Secrets(tenant.Namespace).List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsUnauthorized(podsErr) || !apierrors.IsUnauthorized(secretsErr) {
		t.Errorf("without the token: %v", errors.Join(podsErr, secretsErr))
	}

	_, stranger := harness.Teams(t)
	stranger.Create(t, &corev1.Namespace{ObjectMeta: named(tenant.Namespace)})
	namesake := stranger.In(tenant.Namespace).Proxy(t)
	requireOutput(t, "", namesake.Kubectl(t, "get", "pods", "--output=name"))
	harness.RequireMentions(t, namesake.TryKubectl(t, "", "logs", pod).Stderr, "NotFound")

	// A session is recorded under the name that kcp knows, whatever its request says.
	forged := &workload.ExecRequest{ObjectMeta: named("forged"), Spec: workload.ExecRequestSpec{RequestSpec: requestSpec("left", "token"), User: "someone else"}}
	tenant.Create(t, forged)
	tenant.WaitFor(t, forged, "be answered", func() bool { return forged.Status.URL != "" || forged.Status.Refusal != "" })
	if forged.Spec.User == "someone else" && forged.Status.URL != "" {
		t.Error("the hub has taken the creator's word for its name")
	}
	if err := tenant.TryEdit(t, forged, func() { forged.Spec.User = "a third" }); !apierrors.IsInvalid(err) {
		t.Errorf("changing the user gave %v", err)
	}
}

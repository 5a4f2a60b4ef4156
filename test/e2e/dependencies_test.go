package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func pullSecret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(name), Type: corev1.SecretTypeDockerConfigJson, StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths":{}}`}}
}

func usesConfigMap(name string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}})
	})
}

func TestDependenciesTravelWithTheirJob(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	const password = "correct-horse-battery"
	tenant.Apply(t, `{apiVersion: v1, kind: Secret, metadata: {name: env}, stringData: {password: `+password+`}}`)
	shared := &corev1.ConfigMap{ObjectMeta: named("shared"), Data: map[string]string{"text": "é"}, BinaryData: map[string][]byte{"blob": {0xff, 0}}}
	projected := &corev1.Secret{ObjectMeta: named("projected"), StringData: map[string]string{"key": "value"}}
	account := &corev1.ServiceAccount{ObjectMeta: named("runner"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}}
	tenant.Create(t, shared, projected, account, pullSecret("registry"), &corev1.ConfigMap{ObjectMeta: named("unused")})

	job := harness.JobSet("job", harness.TargetSelector("region=east"), harness.UntilFinished, usesConfigMap("shared"), harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.ServiceAccountName = "runner"
		pod.Containers[0].EnvFrom = []corev1.EnvFromSource{
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "env"}}},
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "optional"}, Optional: new(true)}},
		}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "projected", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "projected"}}}},
		}}})
	}))
	other := harness.Job("other", harness.TargetSelector("region=east"), usesConfigMap("shared"))
	tenant.Create(t, job, other)
	pod := tenant.WaitForRunningPods(t, job, 3)[0]
	if diff := cmp.Diff(account.ImagePullSecrets, pod.Spec.ImagePullSecrets); diff != "" {
		t.Errorf("the pod's pull secrets (-want +got):\n%s", diff)
	}

	east := tenant.On("east")
	copied, secret, registry := &corev1.ConfigMap{ObjectMeta: named("shared")}, &corev1.Secret{ObjectMeta: named("env")}, &corev1.Secret{ObjectMeta: named("registry")}
	for _, object := range []client.Object{copied, secret, registry, &corev1.Secret{ObjectMeta: named("projected")}, &corev1.ServiceAccount{ObjectMeta: named("runner")}} {
		east.Get(t, object)
	}
	if !cmp.Equal(shared.Data, copied.Data) || !cmp.Equal(shared.BinaryData, copied.BinaryData) || string(secret.Data["password"]) != password || registry.Type != corev1.SecretTypeDockerConfigJson {
		t.Errorf("the copies differ from their sources: %v, %v, %v", copied, secret, registry)
	}
	requireAbsent(t, east, &corev1.ConfigMap{ObjectMeta: named("unused")})
	requireAbsent(t, tenant.On("west"), &corev1.Secret{ObjectMeta: named("env")})
	requireNoLeak(t, tenant, job, password, secret.ObjectMeta)

	tenant.Edit(t, shared, func() { shared.Data["text"] = "edited" })
	east.WaitFor(t, copied, "follow the edit", func() bool { return copied.Data["text"] == "edited" })
	optional := &corev1.ConfigMap{ObjectMeta: named("optional")}
	tenant.Create(t, optional.DeepCopy())
	east.WaitFor(t, optional, "arrive", func() bool { return true })

	tenant.WaitForCondition(t, other, "Complete")
	tenant.Delete(t, job)
	east.WaitUntilGone(t, secret)
	east.WaitUntilGone(t, optional)
	east.Get(t, copied)
	tenant.Delete(t, other)
	east.WaitUntilGone(t, copied)
	harness.Eventually(t, "the envelopes to be removed", func() error {
		var envelopes corev1.SecretList
		harness.Must(t, tenant.Compute.Client.List(t.Context(), &envelopes, client.MatchingLabels{workload.NamespaceLabel: tenant.Namespace}))
		if len(envelopes.Items) > 0 {
			return fmt.Errorf("%d are left", len(envelopes.Items))
		}
		return nil
	})
}

func requireAbsent(t *testing.T, session harness.Session, object client.Object) {
	t.Helper()
	if err := session.Client.Get(t.Context(), client.ObjectKey{Namespace: session.Namespace, Name: object.GetName()}, object); !apierrors.IsNotFound(err) {
		t.Errorf("reading %s in %s gave %v, want NotFound", object.GetName(), session.Namespace, err)
	}
}

// requireNoLeak looks for a secret wherever it does not belong, the metadata of Secrets included.
func requireNoLeak(t *testing.T, tenant *harness.Tenant, job client.Object, secret string, copied metav1.ObjectMeta) {
	t.Helper()
	var envelopes corev1.SecretList
	harness.Must(t, tenant.Compute.Client.List(t.Context(), &envelopes, client.MatchingLabels{workload.NamespaceLabel: tenant.Namespace}))
	for i := range envelopes.Items {
		envelopes.Items[i].Data = nil
	}
	seen, err := json.Marshal([]any{tenant.Assignments(t, job), tenant.Events(t, job), envelopes, copied})
	harness.Must(t, err)
	for _, file := range []string{tenant.Compute.Hub.LogFile(), tenant.Compute.Syncers["east"].LogFile()} {
		log, err := os.ReadFile(file)
		harness.Must(t, err)
		seen = append(seen, log...)
	}
	for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
		if strings.Contains(string(seen), form) {
			t.Errorf("%q shows in an Assignment, an event, a log or a Secret's metadata", form)
		}
	}
}

func TestDefaultAccountActsWithoutTravelling(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	tenant.Create(t, pullSecret("registry"))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "default"}}
	harness.Eventually(t, "the default account to have a pull secret", func() error {
		_, err := controllerutil.CreateOrUpdate(t.Context(), tenant.Client, account, func() error {
			account.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
			return nil
		})
		return err
	})

	job := harness.Job("job", harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}}}
	}))
	tenant.Create(t, job)
	if secrets := tenant.WaitForRunningPods(t, job, 1)[0].Spec.ImagePullSecrets; !cmp.Equal(account.ImagePullSecrets, secrets) {
		t.Errorf("the pod has the pull secrets %v", secrets)
	}
	cluster := tenant.On(tenant.WaitForTarget(t, job))
	cluster.Get(t, &corev1.Secret{ObjectMeta: named("registry")})
	theirs, authority := &corev1.ServiceAccount{ObjectMeta: named("default")}, &corev1.ConfigMap{ObjectMeta: named("kube-root-ca.crt")}
	cluster.Get(t, theirs)
	cluster.WaitFor(t, authority, "be published", func() bool { return true })
	if len(theirs.ImagePullSecrets)+len(theirs.Labels)+len(authority.Labels) > 0 {
		t.Errorf("the cluster's own objects were changed: %v, %v", theirs, authority.ObjectMeta)
	}

	// The running job's template names the old secret, which must stay.
	tenant.Create(t, pullSecret("rotated"))
	tenant.Edit(t, account, func() { account.ImagePullSecrets[0].Name = "rotated" })
	cluster.WaitFor(t, &corev1.Secret{ObjectMeta: named("rotated")}, "arrive", func() bool { return true })
	if dependencies := tenant.Assignments(t, job)[0].Spec.Dependencies; len(dependencies) != 2 {
		t.Errorf("the job's dependencies are %v, want both pull secrets", dependencies)
	}

	tenant.Create(t, &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, ObjectMeta: metav1.ObjectMeta{
		Name: "token", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"},
	}})
	leaky := harness.Job("leaky", harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "token", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "token"}}}}
	}))
	tenant.Create(t, leaky)
	tenant.WaitUntilPending(t, leaky, "service account token")
	requireNotPlaced(t, tenant, leaky)
}

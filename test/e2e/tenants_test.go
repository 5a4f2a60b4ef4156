package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// The minor versions of kcp from which each behaviour holds.
const (
	kcpNarrowsClaims       = 28
	kcpKnowsGlobalAccounts = 31
	kcpLeavesEventsAlone   = 31
)

// TestTenantsAsKCPMakesThem has one workspace in all its steps, since binding is what takes time.
func TestTenantsAsKCPMakesThem(t *testing.T) {
	t.Parallel()
	compute, user := harness.Fleet(t), harness.UniqueName(t)
	home, err := harness.KCP(t).HomeWorkspace(t.Context(), user)
	harness.Must(t, err)
	owner, err := home.User(user)
	harness.Must(t, err)
	tenant := &harness.Tenant{Session: harness.As(owner), Workspace: home, Compute: compute, ClusterQueue: compute.NewQueue(t, "cpu=1")}

	if !t.Run("a ServiceAccount binds", func(t *testing.T) { bindAsServiceAccount(t, tenant) }) {
		return
	}
	t.Run("a home workspace is granted a queue by either name", func(t *testing.T) { grantToHome(t, tenant) })
	t.Run("Events come to rest", func(t *testing.T) { settleEvents(t, tenant) })
	t.Run("a narrowed claim is kept and explained", func(t *testing.T) { narrowClaim(t, tenant) })
}

var shareAdvice = regexp.MustCompile(`workload (share --(user|group) \S+)`)

func bindAsServiceAccount(t *testing.T, tenant *harness.Tenant) {
	account := &corev1.ServiceAccount{ObjectMeta: named("pipeline")}
	tenant.Create(t, account, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("pipeline"),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: tenant.Namespace, Name: account.Name}},
	})
	request := &authenticationv1.TokenRequest{}
	harness.Must(t, tenant.Client.SubResource("token").Create(t.Context(), account, request))
	access, err := tenant.Workspace.TokenUser(account.Name, request.Status.Token)
	harness.Must(t, err)
	pipeline, compute := harness.As(access), tenant.Compute
	harness.Eventually(t, "the ServiceAccount to be let in", func() error { return access.Client.List(t.Context(), &corev1.NamespaceList{}) })

	refusal := pipeline.TryPlugin(t, "bind", compute.Workspace.Path)
	want := "--group system:authenticated"
	if harness.KCPMinor(t) >= kcpKnowsGlobalAccounts {
		want = fmt.Sprintf("--user system:kcp:serviceaccount:%s:default:pipeline", tenant.Workspace.Cluster)
	}
	requirePluginFails(t, refusal, "not shared with you", "share "+want)

	compute.Plugin(t, strings.Fields(shareAdvice.FindStringSubmatch(refusal.Stderr)[1])...)
	pipeline.Plugin(t, "bind", compute.Workspace.Path, "--queue="+tenant.ClusterQueue)
	harness.Must(t, compute.Workspace.WaitPublished(t.Context(), tenant.Workspace))
}

func grantToHome(t *testing.T, tenant *harness.Tenant) {
	home, compute := tenant.Workspace, tenant.Compute
	compute.Plugin(t, "grant", tenant.ClusterQueue, home.Cluster)
	compute.Plugin(t, "revoke", tenant.ClusterQueue, home.Path)
	job := harness.Job("at-home")
	tenant.Create(t, job)
	tenant.WaitUntilPending(t, job, "grant")

	compute.Plugin(t, "grant", tenant.ClusterQueue, home.Path)
	tenant.WaitForCondition(t, job, "Complete")
}

// settleEvents checks both sides of a workaround: an old kcp rewrites a claimed Event without end unless the hub
// marks it, and on a recent one the hub has no business with other people's Events.
func settleEvents(t *testing.T, tenant *harness.Tenant) {
	event := &corev1.Event{
		ObjectMeta:     named("someone-elses"),
		InvolvedObject: corev1.ObjectReference{Kind: "ConfigMap", Namespace: tenant.Namespace, Name: "anything"},
	}
	tenant.Create(t, event)
	harness.Eventually(t, "the Event to come to rest", func() error {
		before := event.ResourceVersion
		time.Sleep(3 * time.Second)
		tenant.Get(t, event)
		return trueOr(event.ResourceVersion == before, "it is still being written")
	})
	isMarked := func() bool { return event.Labels["workload.kcp.io/settled"] != "" }
	if harness.KCPMinor(t) < kcpLeavesEventsAlone {
		tenant.WaitFor(t, event, "be marked", isMarked)
	} else if isMarked() {
		t.Errorf("the hub wrote to the Event: %+v", event.ObjectMeta)
	}
}

func narrowClaim(t *testing.T, tenant *harness.Tenant) {
	if harness.KCPMinor(t) < kcpNarrowsClaims {
		t.Skip("This kcp cannot narrow a claim")
	}
	binding := &unstructured.Unstructured{}
	binding.SetAPIVersion("apis.kcp.io/v1alpha2")
	binding.SetKind("APIBinding")
	binding.SetName(protocol.Export)
	// kcp refuses a change of selector, so the claim is taken out and put back.
	var secrets map[string]any
	editClaims(t, tenant, binding, func(claims []any) []any {
		i := slices.IndexFunc(claims, func(claim any) bool { return claim.(map[string]any)["resource"] == "secrets" })
		secrets = claims[i].(map[string]any)
		return slices.Delete(claims, i, i+1)
	})
	secrets["selector"] = map[string]any{"matchLabels": map[string]any{"for": "jobs"}}
	editClaims(t, tenant, binding, func(claims []any) []any { return append(claims, secrets) })

	result := tenant.TryPlugin(t, "bind", tenant.Compute.Workspace.Path)
	harness.Must(t, result.Err)
	requirePluginSays(t, result.Stderr, "only the secrets with the labels for=jobs")
	waitForDoctor(t, tenant.Session, "", "warning  claims", "for=jobs")

	secret := &corev1.Secret{ObjectMeta: named("password")}
	job := harness.Job("needs-a-secret", harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}}}
	}))
	tenant.Create(t, secret, job)
	tenant.WaitUntilPending(t, job, "lacks the labels for=jobs")
	tenant.Edit(t, secret, func() { metav1.SetMetaDataLabel(&secret.ObjectMeta, "for", "jobs") })
	tenant.WaitForCondition(t, job, "Complete")
}

func editClaims(t *testing.T, tenant *harness.Tenant, binding *unstructured.Unstructured, change func([]any) []any) {
	t.Helper()
	tenant.Edit(t, binding, func() {
		claims, _, err := unstructured.NestedSlice(binding.Object, "spec", "permissionClaims")
		harness.Must(t, err)
		harness.Must(t, unstructured.SetNestedSlice(binding.Object, change(claims), "spec", "permissionClaims"))
	})
}

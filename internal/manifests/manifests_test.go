package manifests

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

func east() Syncer {
	return Syncer{
		Target:    &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "east", UID: "1234"}},
		Image:     "syncer",
		Resources: []schema.GroupVersionResource{{Group: "batch", Version: "v1", Resource: "jobs"}, {Resource: "services"}},
	}
}

// writtenDeployment reads the Deployment back from the manifest.
func writtenDeployment(t *testing.T, syncer Syncer) *appsv1.Deployment {
	t.Helper()
	manifest, err := YAML(syncer.Objects())
	if err != nil {
		t.Fatal(err)
	}
	documents := strings.Split(string(manifest), "\n---\n")
	if len(documents) != len(syncer.Objects()) {
		t.Fatalf("%d objects became %d documents", len(syncer.Objects()), len(documents))
	}
	deployment := &appsv1.Deployment{}
	if err := yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), deployment); err != nil {
		t.Fatal(err)
	}
	return deployment
}

func TestSyncerPassesPodSecurityRestricted(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	pod := writtenDeployment(t, east()).Spec.Template
	restricted := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
		t.Error(result.ForbiddenDetail())
	}
}

func TestSyncerInAChosenNamespace(t *testing.T) {
	syncer := east()
	syncer.Namespace, syncer.Image, syncer.ExtraArgs = "true", "a\n---\nkind: {{ .Pod }}", []string{"--qps=5"}

	if namespace := syncer.Objects()[0]; namespace.GetName() != "true" || len(namespace.GetLabels()) > 0 {
		t.Errorf("the namespace is %v, want it unlabelled", namespace)
	}
	deployment := writtenDeployment(t, syncer)
	container := deployment.Spec.Template.Spec.Containers[0]
	if deployment.Namespace != "true" || container.Image != syncer.Image {
		t.Errorf("got namespace %q and image %q", deployment.Namespace, container.Image)
	}
	want := []string{
		"--from-kubeconfig=/kcp/kubeconfig", "--sync-target-name=east", "--sync-target-uid=1234", "--leader-election-namespace=true",
		"--health-probe-bind-address=:8081", "--metrics-bind-address=:8080", "--resources=jobs.v1.batch", "--resources=services", "--qps=5",
	}
	if diff := cmp.Diff(want, container.Args); diff != "" {
		t.Error(diff)
	}
}

func TestPlacementReachesTheSyncersPod(t *testing.T) {
	chosen := Placement{
		Tolerations:   []corev1.Toleration{{Key: "pool", Operator: corev1.TolerationOpEqual, Value: "system", Effect: corev1.TaintEffectNoSchedule}},
		NodeSelector:  map[string]string{"pool": "system"},
		PriorityClass: "system-cluster-critical",
		PullSecrets:   []corev1.LocalObjectReference{{Name: "mirror"}},
	}
	onLinux := chosen
	onLinux.NodeSelector = map[string]string{"pool": "system", corev1.LabelOSStable: "linux"}
	for name, test := range map[string]struct{ given, want Placement }{
		"none": {Placement{}, Placement{NodeSelector: map[string]string{corev1.LabelOSStable: "linux"}}},
		"all":  {chosen, onLinux},
	} {
		syncer := east()
		syncer.Placement = test.given
		pod := writtenDeployment(t, syncer).Spec.Template.Spec
		got := Placement{Tolerations: pod.Tolerations, NodeSelector: pod.NodeSelector, PriorityClass: pod.PriorityClassName, PullSecrets: pod.ImagePullSecrets}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyTheSyncersReadinessDependsOnKCP(t *testing.T) {
	container := writtenDeployment(t, east()).Spec.Template.Spec.Containers[0]
	if ready, alive := container.ReadinessProbe.HTTPGet.Path, container.LivenessProbe.HTTPGet.Path; ready != "/readyz" || alive != "/healthz" {
		t.Errorf("the readiness probe asks for %s, and the liveness probe for %s", ready, alive)
	}
	// The kubelet's default of one second would cut off the syncer's read from kcp, which may take four.
	if seconds := container.ReadinessProbe.TimeoutSeconds; seconds < 5 {
		t.Errorf("the readiness probe waits for %d seconds", seconds)
	}
}

// subjectsOf returns the subjects of each binding, as one text for each.
func subjectsOf(objects []client.Object) []string {
	var found []string
	for _, object := range objects {
		var subjects []rbacv1.Subject
		switch binding := object.(type) {
		case *rbacv1.ClusterRoleBinding:
			subjects = binding.Subjects
		case *rbacv1.RoleBinding:
			subjects = binding.Subjects
		default:
			continue
		}
		var words []string
		for _, subject := range subjects {
			words = append(words, subject.Kind+"/"+subject.Name)
		}
		found = append(found, strings.Join(words, " "))
	}
	return found
}

// One binding that kept an earlier name would leave a revoked token its rights.
func TestEveryBindingNamesOnlyThePresentIdentity(t *testing.T) {
	revoked := east().Target
	revoked.Annotations = map[string]string{workload.AccountAnnotation: "syncer-2"}
	for want, objects := range map[string][]client.Object{
		"ServiceAccount/syncer":            TargetAccess(east().Target),
		"ServiceAccount/syncer-2":          TargetAccess(revoked),
		"ServiceAccount/hub-2":             HubAccess(HubIdentity{Account: "hub-2"}),
		"ServiceAccount/hub User/jobferry": HubAccess(HubIdentity{Account: "hub", User: "jobferry"}),
	} {
		if got := slices.Compact(subjectsOf(objects)); !slices.Equal(got, []string{want}) {
			t.Errorf("got the subjects %q, want only %s", got, want)
		}
	}
}

func TestTheHubsIdentityIsReadBack(t *testing.T) {
	if got := HubIdentityOf(&corev1.Namespace{}, &rbacv1.ClusterRoleBinding{}); got != (HubIdentity{Account: protocol.HubServiceAccount}) {
		t.Errorf("a new compute workspace has %+v", got)
	}
	want := HubIdentity{Account: "hub-2", User: "jobferry"}
	namespace := HubNamespace()
	namespace.Annotations = map[string]string{workload.AccountAnnotation: want.Account}
	var got HubIdentity
	for _, object := range HubAccess(want) {
		if binding, ok := object.(*rbacv1.ClusterRoleBinding); ok {
			got = HubIdentityOf(namespace, binding)
		}
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestANewKubeconfigRestartsTheSyncer(t *testing.T) {
	renewed := east()
	renewed.Kubeconfig = []byte("new")
	if cmp.Equal(writtenDeployment(t, east()).Spec.Template, writtenDeployment(t, renewed).Spec.Template) {
		t.Error("the pod template did not change")
	}
}

func TestNoRoleHasAWildcardOrReachesRBAC(t *testing.T) {
	for _, object := range slices.Concat(HubAccess(HubIdentity{Account: "hub"}), TargetAccess(east().Target), east().Objects(), TenantRoles(nil)) {
		var rules []rbacv1.PolicyRule
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			rules = role.Rules
		case *rbacv1.Role:
			rules = role.Rules
		}
		for _, rule := range rules {
			words := slices.Concat(rule.Verbs, rule.APIGroups, rule.Resources)
			if slices.Contains(words, "*") || slices.Contains(words, rbacv1.GroupName) {
				t.Errorf("%s has the rule %v", object.GetName(), rule)
			}
		}
	}
}

func TestTheTargetOwnsAllButWhatIsShared(t *testing.T) {
	for _, object := range TargetAccess(east().Target) {
		shared := object.GetName() == SyncerPolicy || object.GetName() == protocol.HubNamespace
		if owned := len(object.GetOwnerReferences()) > 0; owned == shared {
			t.Errorf("%T %s: owned is %t", object, object.GetName(), owned)
		}
	}
}

func TestASyncerHasNoRightToExecUntilItIsAllowed(t *testing.T) {
	for _, isAllowed := range []bool{false, true} {
		syncer := east()
		syncer.AllowExec = isAllowed
		manifest, err := YAML(syncer.Objects())
		if err != nil {
			t.Fatal(err)
		}
		for _, word := range []string{"pods/exec", "pods/attach", "pods/portforward", "--allow-exec"} {
			if strings.Contains(string(manifest), word) != isAllowed {
				t.Errorf("with AllowExec %t, whether it has %s is wrong", isAllowed, word)
			}
		}
	}
}

func TestWhatTheTenantsRolesCover(t *testing.T) {
	roles := TenantRoles([]schema.GroupResource{
		{Group: "ray.io", Resource: "rayjobs"}, {Group: "kueue.x-k8s.io", Resource: "localqueues"}, {Group: "workload.kcp.io", Resource: "execrequests"},
	})
	for right, want := range map[[3]string][2]bool{
		{"list", "ray.io", "rayjobs"}:                       {true, true},
		{"create", "ray.io", "rayjobs"}:                     {false, true},
		{"create", "workload.kcp.io", "logrequests"}:        {true, true},
		{"create", "workload.kcp.io", "execrequests"}:       {false, true},
		{"get", "", "secrets"}:                              {false, true},
		{"create", "kueue.x-k8s.io", "localqueues"}:         {false, false},
		{"patch", "workload.kcp.io", "execrequests/status"}: {false, false},
	} {
		for i, role := range roles {
			if got, _ := validation.Covers(role.(*rbacv1.ClusterRole).Rules, []rbacv1.PolicyRule{allow(right[:1], right[1], right[2])}); got != want[i] {
				t.Errorf("%s, for %v: got %t", role.GetName(), right, got)
			}
		}
	}
}

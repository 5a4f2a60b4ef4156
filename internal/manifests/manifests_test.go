package manifests

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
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

func TestANewKubeconfigRestartsTheSyncer(t *testing.T) {
	renewed := east()
	renewed.Kubeconfig = []byte("new")
	if cmp.Equal(writtenDeployment(t, east()).Spec.Template, writtenDeployment(t, renewed).Spec.Template) {
		t.Error("the pod template did not change")
	}
}

func TestNoRoleHasAWildcardOrReachesRBAC(t *testing.T) {
	for _, object := range slices.Concat(HubAccess(HubIdentity{Account: "hub"}), TargetAccess(east().Target), east().Objects()) {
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
		shared := object.GetName() == SyncerPolicy || object.GetName() == names.HubNamespace
		if owned := len(object.GetOwnerReferences()) > 0; owned == shared {
			t.Errorf("%T %s: owned is %t", object, object.GetName(), owned)
		}
	}
}

package operators

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// documentedRefusals are those of docs/shipped-kinds.md that an example meets. A cluster has none of them.
var documentedRefusals = []string{
	"the pods of another RayCluster cannot be counted",
	"KubeRay does not suspend a job that waits for its submission",
	"KubeRay would clean up Redis",
	"violates PodSecurity",
	"in spec.volumes.",
}

// Each example waits in a workspace, for its charge. Many fit no node of the sandbox, so the copy that a cluster
// would get is created on east directly, and its pods are bound to a node whatever they ask for.
func TestExamples(t *testing.T) {
	directories := map[string]string{sandbox.KubeRay.Name: "config/samples", sandbox.TrainingOperator.Name: "examples", sandbox.MPIOperator.Name: "examples"}
	for _, operator := range sandbox.Operators() {
		t.Run(operator.Name, func(t *testing.T) {
			team := newTeam(t, operator, "cpu=0")
			module, err := harness.Sandbox().ModuleDir(t.Context(), operator.Name, operator.Module)
			harness.Must(t, err)
			var found int
			for _, description := range shipped.Shipped() {
				if !slices.Contains(operator.Kinds, description.Name) {
					continue
				}
				if rule := description.Spec.Autoscaling; rule != nil {
					rule.Allowed = true
					allowAutoscaling(t, team.Compute, description.Name)
				}
				kind, errs := kinds.Declare(&description)
				harness.Must(t, errs.ToAggregate())
				for name, job := range readExamples(t, filepath.Join(module, directories[operator.Name]), kind) {
					found++
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						tryExample(t, team.NewNamespace(t), kind, job)
					})
				}
			}
			if found == 0 {
				t.Errorf("%s has no examples", module)
			}
		})
	}
}

// readExamples returns the jobs of a kind, by file and name.
func readExamples(t *testing.T, directory string, kind kinds.Kind) map[string]*unstructured.Unstructured {
	examples := map[string]*unstructured.Unstructured{}
	files := os.DirFS(directory)
	harness.Must(t, fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		data, err := fs.ReadFile(files, path)
		// Some files are templates, or no manifests at all.
		objects, _ := sandbox.DecodeManifests(data)
		for _, object := range objects {
			if object.GroupVersionKind() == kind.Resource().GroupVersion().WithKind(kind.Name()) {
				object.SetNamespace("")
				examples[path+"/"+object.GetName()] = object
			}
		}
		return err
	}))
	return examples
}

func tryExample(t *testing.T, tenant *harness.Tenant, kind kinds.Kind, example *unstructured.Unstructured) {
	cluster := harness.As(harness.East(t).Admin).NewNamespace(t)
	onCluster := example.DeepCopy()
	onCluster.SetNamespace(cluster.Namespace)
	clusterErr := cluster.Client.Create(t.Context(), onCluster, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	job := example.DeepCopy()
	job.SetNamespace(tenant.Namespace)
	workspaceErr := tenant.Client.Create(t.Context(), job, client.FieldValidation(metav1.FieldValidationStrict))
	isDocumented := func(refusal string) bool { return strings.Contains(workspaceErr.Error(), refusal) }
	switch {
	case clusterErr != nil && workspaceErr != nil:
		t.Logf("both refuse it: %v", clusterErr)
		return
	case workspaceErr != nil && slices.ContainsFunc(documentedRefusals, isDocumented):
		t.Logf("only the workspace refuses it: %v", workspaceErr)
		return
	case clusterErr != nil || workspaceErr != nil:
		t.Fatalf("the cluster says %v, and the workspace says %v", clusterErr, workspaceErr)
	}

	if queue := job.GetLabels()["kueue.x-k8s.io/queue-name"]; queue != "" {
		tenant.Create(t, harness.LocalQueue(queue, tenant.ClusterQueue))
	}
	charged := tenant.Workload(t, job)
	tenant.Delete(t, job)
	copied := copyForCluster(t, kind, job)
	for _, pod := range tree.PodSpecs(copied.Object) {
		if name, _ := pod["serviceAccountName"].(string); name != "" {
			harness.Must(t, client.IgnoreAlreadyExists(cluster.TryCreate(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}})))
		}
	}
	cluster.Create(t, copied)
	defer cluster.Delete(t, copied)
	harness.Eventually(t, "the pods to request what was charged", func() error {
		return compareWithCharge(charged, bindPods(t, cluster), autoscales(job))
	}, func() string { return cluster.Kubectl(t, "get", "events") })
	t.Log("its pods request what was charged")
}

func copyForCluster(t *testing.T, kind kinds.Kind, job *unstructured.Unstructured) *unstructured.Unstructured {
	copied := &unstructured.Unstructured{Object: map[string]any{"spec": job.DeepCopy().Object["spec"]}}
	copied.SetGroupVersionKind(job.GroupVersionKind())
	copied.SetName(job.GetName())
	harness.Must(t, kind.Prepare(copied).ToAggregate())
	kind.SetSuspended(copied, false)
	for _, part := range kind.Parts(copied) {
		part.SetPodLabel(workload.PodSetLabel, part.Name)
		part.SetPodAnnotation(sandbox.RunForAnnotation, "1h")
	}
	return copied
}

func autoscales(job *unstructured.Unstructured) bool {
	spec := tree.Object(job.Object, "spec")
	return spec["enableInTreeAutoscaling"] == true || tree.Object(spec, "rayClusterSpec")["enableInTreeAutoscaling"] == true ||
		tree.Object(spec, "elasticPolicy")["metrics"] != nil
}

// bindPods lets the pods run, since some are created only once others are ready.
func bindPods(t *testing.T, cluster harness.Session) []corev1.Pod {
	var nodes corev1.NodeList
	var pods corev1.PodList
	cluster.In(metav1.NamespaceAll).List(t, &nodes)
	cluster.List(t, &pods)
	for _, pod := range pods.Items {
		if pod.Spec.NodeName == "" {
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodes.Items[0].Name}}
			// The scheduler may be first.
			_ = cluster.Client.SubResource("binding").Create(t.Context(), &pod, binding)
		}
	}
	return pods.Items
}

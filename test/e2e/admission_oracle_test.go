package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	sigsyaml "sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/jobcases"
)

// TestAdmissionMatchesACluster sends the same requests to a workspace, and to a real API server with
// JobSet's webhook.
func TestAdmissionMatchesACluster(t *testing.T) {
	t.Parallel()
	// With no queue, a cordoned target, any volumes and no Pod Security, only admission touches the jobs.
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t))
	compute.Plugin(t, "cordon", "east")
	editTarget(t, compute, "east", func(spec *workload.SyncTargetSpec) { spec.Volumes = nil })
	tenant := compute.NewTenantOf(t, "")
	compute.Create(t, workspacePolicy(tenant, workload.PodSecurityPrivileged))
	workspace, cluster := tenant.Session, harness.As(harness.East(t).Admin).NewNamespace(t)
	waitForWebhooks(t, workspace)

	for i, c := range jobcases.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			name := fmt.Sprint("case-", i)
			got, err := submitCase(t, workspace, c, name)
			if diff := cmp.Diff(c.Want(), verdictOf(t, err)); diff != "" || !strings.Contains(fmt.Sprint(err), c.Message) {
				t.Errorf("the workspace said %v; want %q (-want +got):\n%s", err, c.Message, diff)
			}
			want, clusterErr := submitCase(t, cluster, c, name)
			if diff := cmp.Diff(c.WantOfCluster(), verdictOf(t, clusterErr)); diff != "" {
				t.Errorf("the cluster said %v (-want +got):\n%s", clusterErr, diff)
			}
			if err == nil && clusterErr == nil {
				requireSameJob(t, want, got)
			}
		})
	}
	t.Run("forms of a manifest", func(t *testing.T) { compareManifestForms(t, workspace, cluster) })
}

func workspacePolicy(tenant *harness.Tenant, level workload.PodSecurityLevel) *workload.WorkspacePolicy {
	return &workload.WorkspacePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: tenant.Workspace.Cluster},
		Spec:       workload.WorkspacePolicySpec{PodSecurity: level},
	}
}

// waitForWebhooks waits until kcp calls both webhooks, which it does a moment after a change.
func waitForWebhooks(t *testing.T, workspace harness.Session) {
	t.Helper()
	harness.Eventually(t, "the webhooks to answer", func() error {
		valid, invalid := jobcases.Build(t, "Job", ""), jobcases.Build(t, "Job", "pod: {nodeName: n1}")
		if err := dryRun(t, workspace, valid); err != nil {
			return err
		}
		if _, defaulted, _ := unstructured.NestedInt64(valid.Object, "spec", "parallelism"); !defaulted {
			return errors.New("a job got no defaults")
		}
		if err := dryRun(t, workspace, invalid); !apierrors.IsInvalid(err) {
			return fmt.Errorf("an invalid job got the answer %w", err)
		}
		return nil
	})
}

func dryRun(t *testing.T, session harness.Session, object client.Object) error {
	object.SetNamespace(session.Namespace)
	return session.Client.Create(t.Context(), object, client.DryRunAll)
}

// submitCase returns the job as the server would store it. Only a job that is to be updated is stored.
func submitCase(t *testing.T, session harness.Session, c jobcases.Case, name string) (*unstructured.Unstructured, error) {
	t.Helper()
	job := c.Job(t)
	if c.Then == nil {
		return job, dryRun(t, session, job)
	}
	before, err := json.Marshal(job)
	harness.Must(t, err)
	after, err := json.Marshal(c.Updated(t))
	harness.Must(t, err)
	patch, err := jsonpatch.CreateMergePatch(before, after)
	harness.Must(t, err)

	job.SetName(name)
	session.Create(t, job)
	defer session.Delete(t, job.DeepCopy())
	return job, session.Client.Patch(t.Context(), job, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
}

func verdictOf(t *testing.T, err error) jobcases.Verdict {
	t.Helper()
	if err == nil {
		return jobcases.Verdict{}
	}
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Code >= 500 {
		t.Fatalf("no verdict: %v", err)
	}
	var fields []string
	for _, cause := range ptr.Deref(status.ErrStatus.Details, metav1.StatusDetails{}).Causes {
		fields = append(fields, cause.Field)
	}
	return jobcases.Refusal(fields...)
}

// requireSameJob compares labels and specs, quantities by their text, without what belongs to one cluster.
func requireSameJob(t *testing.T, onCluster, inWorkspace *unstructured.Unstructured) {
	t.Helper()
	dropGenerated := func(labels map[string]string) map[string]string {
		maps.DeleteFunc(labels, func(key, _ string) bool {
			return strings.HasSuffix(key, "job-name") || strings.HasSuffix(key, "controller-uid")
		})
		return labels
	}
	dropMultiKueue := func(managedBy **string) {
		if ptr.Deref(*managedBy, "") == "kueue.x-k8s.io/multikueue" {
			*managedBy = nil
		}
	}
	essence := func(object *unstructured.Unstructured, isCluster bool) []any {
		var job batchv1.Job
		var set jobset.JobSet
		if object.GetKind() == "JobSet" {
			harness.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set))
		} else {
			harness.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job))
		}
		if isCluster {
			dropMultiKueue(&job.Spec.ManagedBy)
			dropMultiKueue(&set.Spec.ManagedBy)
			if !ptr.Deref(job.Spec.ManualSelector, false) {
				job.Spec.Selector = nil
			}
		}
		dropGenerated(job.Spec.Template.Labels)
		return []any{dropGenerated(object.GetLabels()), job.Spec, set.Spec}
	}
	sameText := cmp.Comparer(func(a, b resource.Quantity) bool { return a.String() == b.String() })
	if diff := cmp.Diff(essence(onCluster, true), essence(inWorkspace, false), sameText, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s %s (-cluster +workspace):\n%s", onCluster.GetKind(), onCluster.GetName(), diff)
	}
}

const (
	plainJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: NAME
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.36
        args:
        - |
          echo one
          echo twö
        resources:
          requests: {cpu: 0.5, memory: 1e9}
          limits: {cpu: 1, memory: 1073741824}
      - name: helper
        image: busybox:1.36
`
	plainJobSet = `apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: NAME
spec:
  suspend: true
  replicatedJobs:
  - name: workers
    template:
      spec:
        template:
          spec:
            containers:
            - name: main
              image: busybox:1.36
              resources:
                requests: {cpu: .25, memory: 1.5e+9}
                limits: {nvidia.com/gpu: 1}
`
	byteOrderMark = "\ufeff"
)

// compareManifestForms applies a Job and a JobSet with kubectl, as editors and tools save them.
func compareManifestForms(t *testing.T, workspace, cluster harness.Session) {
	documents := "---\n# Two jobs.\n" + plainJob + "---\n---\n" + plainJobSet + "...\n"
	job, err := sigsyaml.YAMLToJSON([]byte(plainJob))
	harness.Must(t, err)
	set, err := sigsyaml.YAMLToJSON([]byte(plainJobSet))
	harness.Must(t, err)

	for name, form := range map[string]struct {
		manifest string
		flags    []string
	}{
		"documents":   {documents, nil},
		"server-side": {documents, []string{"--server-side"}},
		"crlf":        {strings.ReplaceAll(documents, "\n", "\r\n"), nil},
		"bom":         {byteOrderMark + documents, nil},
		"json":        {fmt.Sprintf("%s\n%s\n", job, set), nil},
		"json-list":   {fmt.Sprintf(byteOrderMark+`{"apiVersion": "v1", "kind": "List",`+"\r\n"+`"items": [%s, %s]}`, job, set), nil},
	} {
		t.Run(name, func(t *testing.T) {
			apply := func(session harness.Session) []unstructured.Unstructured {
				result := session.TryKubectl(t, strings.ReplaceAll(form.manifest, "NAME", name), append([]string{"apply", "-f", "-", "-o", "json"}, form.flags...)...)
				var list unstructured.UnstructuredList
				if result.Err != nil || result.Stderr != "" || yaml.Unmarshal([]byte(result.Stdout), &list) != nil || len(list.Items) != 2 {
					t.Fatalf("kubectl apply: %+v", result)
				}
				return list.Items
			}
			want, got := apply(cluster), apply(workspace)
			for i := range want {
				requireSameJob(t, &want[i], &got[i])
			}
			if name != "documents" && name != "server-side" {
				return
			}
			if name == "documents" {
				// kcp v0.32 takes kubectl's patch for a merge patch. This has the same effect on any version.
				workspace.Kubectl(t, "patch", "job", name, "--type=merge",
					`--patch={"spec": {"template": {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 0.5}}}]}}}}`)
			}
			for i, again := range apply(workspace) {
				if again.GetGeneration() != got[i].GetGeneration() {
					t.Errorf("applying the %s again changed it:\n%s", again.GetKind(), cmp.Diff(got[i], again))
				}
			}
		})
	}
}

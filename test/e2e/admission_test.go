package e2e

import (
	_ "embed"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

//go:embed testdata/selector-jobset.yaml
var selectorJobSet string

func TestSelectors(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=2")
	waysOut := []string{"Remove it", "manualSelector: true", workload.OnePodPerAnnotation}

	t.Run("in a JobSet", func(t *testing.T) {
		harness.RequireMentions(t, tenant.TryApply(t, selectorJobSet).Stderr, append(waysOut, `The JobSet "training" is invalid`,
			"spec.replicatedJobs[0].template.spec.selector", "spec.replicatedJobs[1].template.spec.selector")...)

		tenant.Apply(t, regexp.MustCompile(`(?m)^ *selector:.*\n`).ReplaceAllString(selectorJobSet, ""))
		set := &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Name: "training"}}
		tenant.WaitForCondition(t, set, "Completed")
		onCluster := &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Name: set.Name}}
		cluster := tenant.On(tenant.WaitForTarget(t, set))
		cluster.Get(t, onCluster)
		for i, replicated := range set.Spec.ReplicatedJobs {
			if diff := cmp.Diff(replicated.Template.Spec.Template.Spec.Affinity, onCluster.Spec.ReplicatedJobs[i].Template.Spec.Template.Spec.Affinity); diff != "" {
				t.Errorf("affinity (-workspace +cluster):\n%s", diff)
			}
		}
	})

	t.Run("copied from a cluster", func(t *testing.T) {
		cluster := harness.As(harness.East(t).Admin).NewNamespace(t)
		cluster.Create(t, harness.Job("copied", harness.Pods(0)))
		exported := strings.ReplaceAll(cluster.Kubectl(t, "get", "job", "copied", "-o", "yaml"), cluster.Namespace, tenant.Namespace)
		harness.RequireMentions(t, tenant.TryApply(t, exported).Stderr, append(waysOut, "spec.selector", "labels[batch.kubernetes.io/controller-uid]")...)
	})

	t.Run("manual", func(t *testing.T) {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"run": "manual"}}
		job := harness.Job("manual", harness.Spec(func(spec *batchv1.JobSpec) {
			spec.ManualSelector, spec.Selector, spec.Template.Labels = new(true), selector.DeepCopy(), selector.DeepCopy().MatchLabels
		}))
		tenant.Create(t, job)
		tenant.WaitForCondition(t, job, "Complete")
		onCluster := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: job.Name}}
		tenant.On(tenant.WaitForTarget(t, job)).Get(t, onCluster)
		if diff := cmp.Diff(selector, onCluster.Spec.Selector); diff != "" {
			t.Errorf("selector (-sent +on the cluster):\n%s", diff)
		}
	})
}

func nodesOf(pods []harness.Pod) int {
	nodes := sets.New[string]()
	for _, pod := range pods {
		nodes.Insert(pod.Spec.NodeName)
	}
	return nodes.Len()
}

func TestSpreadAnnotations(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=4")
	onePerNode := harness.Annotation(workload.OnePodPerAnnotation, corev1.LabelHostname)

	five := harness.Job("five", harness.Pods(5), onePerNode)
	tenant.Create(t, five)
	tenant.WaitUntilPending(t, five, "No cluster")
	tenant.Delete(t, five)

	apart := harness.Job("apart", harness.Pods(4), harness.UntilFinished, onePerNode)
	together := harness.JobSet("together", harness.UntilFinished, harness.Annotation(workload.ColocateOnAnnotation, corev1.LabelHostname))
	tenant.Create(t, apart, together)
	if nodes := nodesOf(tenant.WaitForRunningPods(t, apart, 4)); nodes != 4 {
		t.Errorf("one-pod-per put 4 pods on %d nodes", nodes)
	}
	if nodes := nodesOf(tenant.WaitForRunningPods(t, together, 3)); nodes != 1 {
		t.Errorf("colocate-on put the pods on %d nodes", nodes)
	}
	tenant.Delete(t, apart, together)
}

// It is not parallel, because exclusive pods and those of every other JobSet keep each other off a node.
func TestExclusivePlacement(t *testing.T) {
	tenant := harness.Team(t, "cpu=1")
	exclusive := harness.JobSet("exclusive", harness.UntilFinished, harness.Annotation(jobset.ExclusiveKey, corev1.LabelHostname))
	tenant.Create(t, exclusive)
	// JobSet's own webhook adds the affinity.
	if pods := tenant.WaitForRunningPods(t, exclusive, 3); nodesOf(pods) != 3 || pods[0].Spec.Affinity == nil {
		t.Errorf("exclusive placement put 3 Jobs on %d nodes, with the affinity %v", nodesOf(pods), pods[0].Spec.Affinity)
	}
	tenant.Delete(t, exclusive)
	tenant.WaitForNoPods(t, exclusive)
}

func TestMissingObjectsAreWarnedOfAndAwaited(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	const manifest = `
apiVersion: batch/v1
kind: Job
metadata:
  name: needy
  labels: {kueue.x-k8s.io/queue-name: later}
  annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}
spec:
  template:
    metadata: {annotations: {sandbox.workload.kcp.io/run-for: 100ms}}
    spec:
      restartPolicy: Never
      serviceAccountName: runner
      containers:
      - name: main
        image: busybox:1.36
        resources: {requests: {cpu: 1}}
        envFrom:
        - configMapRef: {name: settings}
        - configMapRef: {name: extras, optional: true}
        - secretRef: {name: token}`

	created := tenant.TryKubectl(t, manifest, "create", "-f", "-", "-o", "jsonpath={.spec.suspend}")
	harness.Must(t, created.Err)
	harness.RequireMentions(t, created.Stderr, `LocalQueue "later" does not exist`, `ConfigMap "settings" does not exist`,
		`Secret "token" does not exist`, `ServiceAccount "runner" does not exist`, "admits a job whole")
	if strings.Contains(created.Stderr, "extras") || created.Stdout != "true" {
		t.Errorf("want a suspended job, and no word of the optional ConfigMap: %+v", created)
	}

	// While it waits, another job gets the whole quota.
	needy, other := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "needy"}}, harness.Job("other", harness.Requests("cpu=1"))
	tenant.Create(t, harness.LocalQueue("later", tenant.ClusterQueue), other)
	tenant.WaitForCondition(t, other, "Complete")

	tenant.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "token"}}, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "runner"}})
	tenant.WaitForCondition(t, needy, "Complete")
	again := tenant.TryKubectl(t, strings.Replace(manifest, "needy", "again", 1), "create", "-f", "-", "--dry-run=server")
	if again.Err != nil || strings.Contains(again.Stderr, "does not exist") {
		t.Errorf("with nothing missing: %+v", again)
	}
}

func TestQueueOfARunningJobIsFixed(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("running", harness.UntilFinished)
	tenant.Create(t, job)
	tenant.WaitForTarget(t, job)
	harness.RequireMentions(t, tenant.TryKubectl(t, "", "label", "job", job.Name, "kueue.x-k8s.io/queue-name=other").Stderr, "while the job is admitted")
	tenant.Delete(t, job)
}

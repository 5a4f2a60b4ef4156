package assignment

import (
	"context"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
)

func at(resourceVersion string) *workload.Assignment {
	a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: "job-1", ResourceVersion: resourceVersion}}
	a.Spec.Source = workload.Source{Workspace: "team", Namespace: "default", Name: "job"}
	return a
}

// kcp stores every status at resourceVersion 5.
type kcp struct{ client.Client }

func (kcp) Status() client.SubResourceWriter { return statusWriter{} }

type statusWriter struct{ client.SubResourceWriter }

func (statusWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	object.SetResourceVersion("5")
	return nil
}

func TestTheStoreNeverGoesBackBehindItsOwnWrite(t *testing.T) {
	s := NewStore(kcp{}, "")
	s.Observe("job-1", at("3"))
	if _, err := s.Report(t.Context(), at("3"), workload.AssignmentStatus{StartedRun: 1}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ watched, want string }{{"4", "5"}, {"6", "6"}} {
		if s.Observe("job-1", at(c.watched)); s.Get("job-1").ResourceVersion != c.want {
			t.Errorf("with the watch at %s: got %s, want %s", c.watched, s.Get("job-1").ResourceVersion, c.want)
		}
	}
	if s.Observe("job-1", nil); s.Get("job-1") != nil {
		t.Error("it outlives its deletion")
	}
}

func TestAStartedJobKeepsItsNamespace(t *testing.T) {
	hashed := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   protocol.ClusterNamespace("team", "default"),
		Labels: map[string]string{workload.WorkspaceLabel: "team", workload.NamespaceLabel: "default"},
	}}
	waiting, started := at("1"), at("2")
	started.Status.Namespace = hashed.Name
	for name, c := range map[string]struct {
		a          *workload.Assignment
		keepNames  bool
		usesHashed bool
	}{
		"a new job":                      {waiting, false, true},
		"a new job, once names are kept": {waiting, true, false},
		"a started job":                  {started, true, true},
	} {
		s := NewStore(nil, "")
		s.KeepNames(c.keepNames)
		s.Observe(c.a.Name, c.a)
		if s.Uses(hashed) != c.usesHashed || (s.NamespaceOf(c.a) == hashed.Name) != c.usesHashed {
			t.Errorf("%s: it is in %s. Uses = %t", name, s.NamespaceOf(c.a), s.Uses(hashed))
		}
		if s.Observe(c.a.Name, nil); s.Uses(hashed) {
			t.Errorf("%s: the namespace stays in use", name)
		}
	}
}

func TestAffinitySelectsOnlyTheWorkspacesOwnNamespaces(t *testing.T) {
	a := at("1")
	a.Spec.Manifest.Raw = []byte(`{"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": {"containers": [{}], "affinity": {"podAntiAffinity": {
		"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": {"namespaces": ["a"], "namespaceSelector": {
			"matchLabels": {"kubernetes.io/metadata.name": "b"}, "matchExpressions": [{"key": "kubernetes.io/metadata.name"}]}}}]}}}}}}`)
	var want map[string]any
	err := yaml.Unmarshal([]byte(`
namespaces: [`+protocol.ClusterNamespace("team", "a")+`]
namespaceSelector:
  matchLabels: {workload.kcp.io/workspace: team, workload.kcp.io/namespace: b}
  matchExpressions: [{key: workload.kcp.io/namespace}]`), &want)
	job, obstacle := Manifest(a, protocol.ClusterNamespace("team", "default"), "this")
	if err != nil || obstacle != nil {
		t.Fatal(err, obstacle)
	}
	if diff := gocmp.Diff(want, affinityTerms(tree.PodSpecs(job.Object)[0])[0]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

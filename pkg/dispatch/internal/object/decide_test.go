package object

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// edit changes a snapshot, which starts as that of a new Service in a namespace that is not pinned.
type edit func(*snapshot)

func newSnapshot(edits ...edit) *snapshot {
	services := corev1.SchemeGroupVersion.WithResource("services")
	s := &snapshot{
		key:       tenant.SourceKey{Resource: services.GroupResource(), Key: kcp.Key{Workspace: "team", Namespace: "default", Name: "store"}},
		resource:  Resource{GroupVersionResource: services, Namespaced: true, HasStatus: true},
		published: true,
		shard:     "https://shard",
		namespace: &metav1.ObjectMeta{},
		targets:   map[string]*fleet.Target{},
	}
	for _, name := range []string{"east", "west"} {
		t := &fleet.Target{
			Offer:  fleet.Offer{Name: name, Namespace: name + "-1", Labels: map[string]string{"region": name}},
			Health: fleet.Health{EverHeard: true, Ready: true, Joined: true},
		}
		s.targets[t.Namespace] = t
		s.candidates = append(s.candidates, candidate{Target: t})
	}
	withSpec(`{}`)(s)
	for _, change := range edits {
		change(s)
	}
	return s
}

func withSpec(spec string) edit {
	return func(s *snapshot) {
		s.object = &unstructured.Unstructured{}
		utilruntime.Must(yaml.Unmarshal([]byte(`{apiVersion: v1, kind: Service, metadata: {name: store, uid: uid, generation: 1}, spec: `+spec+`}`), &s.object.Object))
		s.request = readRequest(s.object)
	}
}

func pinned(s *snapshot) {
	s.pin = pins.Pin{Target: pins.Target{Name: "east", Namespace: "east-1"}, By: "services/store"}
	s.candidates = s.candidates[:1]
}

func synced(s *snapshot) {
	s.assignments = []*workload.Assignment{decide(s).write}
	s.assignments[0].Status.UID = "on-cluster"
	pinned(s)
}

func summarize(p plan) string {
	var clauses []string
	for _, a := range p.retire {
		clauses = append(clauses, string(a.Spec.State))
	}
	for range p.erase {
		clauses = append(clauses, "erase")
	}
	if p.write != nil {
		clauses = append(clauses, "write on "+p.write.Spec.Target)
	}
	switch {
	case p.pins != nil:
		clauses = append(clauses, "pin "+p.pins.Name)
	case p.wait != nil:
		clauses = append(clauses, "hold back jobs: "+p.wait.Reason)
	case p.undecided:
		clauses = append(clauses, "undecided")
	}
	return strings.Join(clauses, ", ")
}

func TestOnlyWhatIsSyncedPins(t *testing.T) {
	const pods = `{template: {spec: {containers: [{name: main, image: busybox}], %s}}}`
	selecting := func(selector string) edit {
		return func(s *snapshot) {
			s.namespace.Annotations = map[string]string{workload.TargetSelectorAnnotation: selector}
		}
	}
	cronJob := func(s *snapshot) { s.key.Resource = cronjob.Resource.GroupResource() }
	queueing, deleted := func(s *snapshot) { s.queueingOn = true }, func(s *snapshot) { s.object = nil }
	for name, c := range map[string]struct {
		given         []edit
		want, problem string
	}{
		"the first object":                {nil, "write on east, pin east", ""},
		"the namespace's selector":        {[]edit{selecting("region=west")}, "write on west, pin west", ""},
		"where its jobs are":              {[]edit{func(s *snapshot) { s.held = map[string]int{"west": 1} }}, "write on west, pin west", ""},
		"where fewer namespaces are":      {[]edit{func(s *snapshot) { s.pinned = map[string]int{"east": 1} }}, "write on west, pin west", ""},
		"where its neighbours can go too": {[]edit{func(s *snapshot) { s.candidates[0].lacks = "does not offer gadgets" }}, "write on west, pin west", ""},
		"where it fits":                   {[]edit{func(s *snapshot) { s.candidates[0].schema.Objection = "does not know it" }}, "write on west, pin west", ""},
		"no cluster will do for now":      {[]edit{selecting("region=north")}, "hold back jobs: NamespaceNotPinned", "holds services/store"},
		"a malformed selector":            {[]edit{selecting("region in")}, "hold back jobs: InvalidTargetSelector", "not a label selector"},
		"its caches are filling":          {[]edit{func(s *snapshot) { s.shard = "" }}, "undecided", ""},
		"it would seize addresses":        {[]edit{withSpec(`{externalIPs: [192.0.2.1]}`)}, "", "spec.externalIPs"},
		"it is cluster-scoped":            {[]edit{func(s *snapshot) { s.resource.Namespaced = false }}, "", "Cluster-scoped"},
		"its pods name a node":            {[]edit{withSpec(fmt.Sprintf(pods, "nodeName: any"))}, "", "nodeName"},
		"no cluster allows its pods":      {[]edit{withSpec(fmt.Sprintf(pods, "hostPID: true"))}, "", "hostPID"},
		"its pods would evade quota":      {[]edit{withSpec(fmt.Sprintf(pods, "")), queueing}, "", "spec.outsideQuota"},
		"its pods ran before queueing":    {[]edit{withSpec(fmt.Sprintf(pods, "")), synced, queueing}, "pin east", ""},
		"its pods mount NFS":              {[]edit{pinned, withSpec(fmt.Sprintf(pods, "volumes: [{name: v, nfs: {}}]")), func(s *snapshot) { s.candidates[0].Volumes = &workload.VolumePolicy{} }}, "", "spec.volumes.types"},
		"its pods choose a profile": {
			[]edit{withSpec(`{template: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/main: unconfined}}, spec: {containers: [{name: main, image: busybox}]}}}`)},
			"", "AppArmor",
		},
		"nobody would check its pods": {
			[]edit{func(s *snapshot) {
				s.resource.CreatesPods, s.policy.AllowedCapabilities = true, []corev1.Capability{"IPC_LOCK"}
			}}, "", "single capabilities",
		},
		"it travels with jobs":             {[]edit{func(s *snapshot) { s.travelsWithJobs = true }}, "", ""},
		"it was synced before it did":      {[]edit{synced, func(s *snapshot) { s.travelsWithJobs = true }}, "pin east", ""},
		"a new CronJob":                    {[]edit{cronJob}, "", ""},
		"a CronJob that is synced":         {[]edit{synced, cronJob}, "pin east", ""},
		"its successor":                    {[]edit{synced, cronJob, func(s *snapshot) { s.object.SetUID("another") }}, "Removed, pin east", "Its schedule starts once"},
		"a second object":                  {[]edit{pinned}, "write on east, pin east", ""},
		"the pinned cluster objects to it": {[]edit{pinned, withSpec(fmt.Sprintf(pods, "hostPID: true"))}, "", "is pinned to east, which does not allow"},
		"it is synced":                     {[]edit{synced}, "pin east", ""},
		"it has changed":                   {[]edit{synced, withSpec(`{type: NodePort}`)}, "write on east, pin east", ""},
		"its last change is refused":       {[]edit{synced, withSpec(`{externalIPs: [192.0.2.1]}`)}, "pin east", "spec.externalIPs"},
		"its cluster has refused it": {
			[]edit{synced, func(s *snapshot) { s.assignments[0].Status = workload.AssignmentStatus{Refusal: &workload.Refusal{}} }}, "", "",
		},
		"it is deleted":   {[]edit{synced, deleted}, "Removed, pin east", ""},
		"it was replaced": {[]edit{synced, func(s *snapshot) { s.object.SetUID("another") }}, "Removed, pin east", "An earlier Service"},
		"it has left its cluster": {
			[]edit{synced, deleted, func(s *snapshot) {
				s.assignments[0].Spec.State, s.assignments[0].Status.Phase = workload.StateRemoved, workload.PhaseRemoved
			}},
			"erase", "",
		},
		"its target is leaving": {
			[]edit{synced, func(s *snapshot) {
				s.targets["east-1"].Deleting = true
				s.candidates = append(s.candidates, candidate{Target: s.targets["west-1"]})
			}},
			"Abandoned, write on west, pin west", "",
		},
	} {
		p := decide(newSnapshot(c.given...))
		if got := summarize(p); got != c.want || !strings.Contains(p.problem, c.problem) || c.problem == "" && p.problem != "" {
			t.Errorf("%s: got %q and the problem %q, want %q and %q", name, got, p.problem, c.want, c.problem)
		}
	}
}

func TestWhatAnObjectShows(t *testing.T) {
	s := newSnapshot(synced)
	a := s.assignments[0]
	a.Status.Message, a.Status.ObjectStatus = "it is stuck", &runtime.RawExtension{Raw: []byte(`{"replicas": 1}`)}
	v := describe(s, a, "")
	want := map[string]any{workload.TargetAnnotation: "east", workload.ProblemAnnotation: "Cluster east: it is stuck"}
	if !maps.Equal(v.patch.Annotations, want) || v.event == nil || v.status["replicas"] != int64(1) {
		t.Fatalf("got %+v", v)
	}

	tree.Ensure(s.object.Object, "metadata")["annotations"], s.object.Object["status"] = want, v.status
	if again := describe(s, a, ""); len(again.patch.Annotations) > 0 || again.event != nil || again.status != nil {
		t.Errorf("it is written again: %+v", again)
	}
}

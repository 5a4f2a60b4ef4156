package namespace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestWhenANamespaceIsRemoved(t *testing.T) {
	now := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	ours, long := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "mapped"}}, now.Add(-time.Minute)
	kept := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{workload.NamespaceLabel: "own", isolatedLabel: "true"}}}
	terminating := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}
	for name, c := range map[string]struct {
		given snapshot
		want  plan
	}{
		"not ours":               {snapshot{idleSince: long}, plan{}},
		"used again":             {snapshot{namespace: ours, used: true, idleSince: long}, plan{}},
		"just fallen idle":       {snapshot{namespace: ours}, plan{idleSince: now, wakeIn: time.Minute}},
		"idle for long enough":   {snapshot{namespace: ours, idleSince: long}, plan{idleSince: long, remove: true}},
		"it has its own name":    {snapshot{namespace: kept, idleSince: long, wantsIsolation: true}, plan{}},
		"isolation is turned on": {snapshot{namespace: ours, used: true, wantsIsolation: true}, plan{isolate: true}},
		"and off":                {snapshot{namespace: kept}, plan{open: true}},
		"already going":          {snapshot{namespace: terminating, idleSince: long}, plan{}},
	} {
		c.given.now, c.given.cleanDelay = now, time.Minute
		if got := decide(c.given); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhichNamespaceAJobMayUse(t *testing.T) {
	serving := func(workspace string) map[string]string {
		return map[string]string{workload.OwnerLabel: "any", workload.WorkspaceLabel: workspace, workload.NamespaceLabel: "default"}
	}
	for name, c := range map[string]struct {
		metadata metav1.ObjectMeta
		says     string
		refusal  bool
	}{
		"its workspace's":   {metadata: metav1.ObjectMeta{Labels: serving("team")}},
		"the cluster's own": {says: "not created by a syncer", refusal: true},
		"another team's":    {metadata: metav1.ObjectMeta{Labels: serving("other")}, says: "serves another workspace", refusal: true},
		"one that is going": {metadata: metav1.ObjectMeta{Labels: serving("team"), DeletionTimestamp: &metav1.Time{}}, says: "still being deleted"},
	} {
		got := check(&corev1.Namespace{ObjectMeta: c.metadata}, workload.Source{Workspace: "team", Namespace: "default"})
		if (got == nil) != (c.says == "") || got != nil && (got.Refusal != c.refusal || !strings.Contains(got.Message, c.says)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestACopyOfAVolumeNeverDeletesTheData(t *testing.T) {
	original := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete}}
	key := client.ObjectKey{Namespace: "there", Name: "data"}
	volume, claim := copyVolume(original, key, "first", "this")
	if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("its policy is %s", volume.Spec.PersistentVolumeReclaimPolicy)
	}
	if claim.Spec.VolumeName != volume.Name || volume.Spec.ClaimRef.Name != claim.Name {
		t.Errorf("%v and %v are not bound to each other", volume, claim)
	}
	if later, _ := copyVolume(original, key, "second", "this"); later.Name == volume.Name {
		t.Error("a later claim of the name would get a released volume")
	}
}

package crds

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachCRDHasOneVersion(t *testing.T) {
	for _, crd := range append(load("compute"), Exported()...) {
		if len(crd.Spec.Versions) != 1 {
			t.Errorf("%s has %d versions, but kcp has no conversion webhooks", crd.Name, len(crd.Spec.Versions))
		}
	}
}

func TestExported(t *testing.T) {
	Exported()[0].Name = "changed by a caller"
	var got []string
	for _, crd := range Exported() {
		got = append(got, crd.Name+"/"+crd.Spec.Versions[0].Name)
	}
	want := []string{
		"localqueues.kueue.x-k8s.io/v1beta2", "workloads.kueue.x-k8s.io/v1beta2",
		"execrequests.workload.kcp.io/v1alpha1", "logrequests.workload.kcp.io/v1alpha1", "statusrequests.workload.kcp.io/v1alpha1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

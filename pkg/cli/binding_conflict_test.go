package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyNamesThatCRDsHoldAreReleased(t *testing.T) {
	for conflict, want := range map[string]string{
		"Unable to bind APIs because they are bound by other APIBindings or CRDs: map[workloads.kueue.x-k8s.io:{ true}]": "[workloads.kueue.x-k8s.io]",
		"map[jobs.batch:{other false} jobsets.jobset.x-k8s.io:{ true} workloads.kueue.x-k8s.io:{ true}]":                 "[jobsets.jobset.x-k8s.io workloads.kueue.x-k8s.io]",
		"Unable to bind APIs: naming conflict with a CustomResourceDefinition":                                           "[]",
	} {
		if got := fmt.Sprint(resourcesHeldByCRDs(conflict)); got != want {
			t.Errorf("%q: got %s, want %s", conflict, got, want)
		}
	}
}

func FuzzResourcesHeldByCRDs(f *testing.F) {
	f.Add("map[workloads.kueue.x-k8s.io:{ true}]")
	f.Fuzz(func(t *testing.T, conflict string) {
		for _, resource := range resourcesHeldByCRDs(conflict) {
			if !strings.Contains(conflict, resource.String()+":{ true}") {
				t.Errorf("%q does not name %s", conflict, resource)
			}
		}
	})
}

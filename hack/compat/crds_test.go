package main

import (
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestCRDBreaks(t *testing.T) {
	const name = "compute/clusterqueues.kueue.x-k8s.io"
	all, err := readCRDs("../..")
	if err != nil {
		t.Fatal(err)
	}
	released := all[name]
	released.Spec.Names.ShortNames = []string{"cq"}
	released.Spec.Names.Categories = []string{"queues"}
	released.Spec.Versions[0].SelectableFields = []apiextensionsv1.SelectableField{{JSONPath: ".spec.cohortName"}}

	for _, c := range []struct {
		name   string
		change func(*crd)
		want   []string
	}{
		{"nothing", func(*crd) {}, nil},
		{"new short name", func(c *crd) { c.Spec.Names.ShortNames = []string{"q", "cq"} }, nil},
		{"new version", func(c *crd) { c.Spec.Versions = append(c.Spec.Versions, crdVersion{Name: "v1", Served: true}) }, nil},
		{"kind", func(c *crd) { c.Spec.Names.Kind = "Queue" }, []string{"the kind ClusterQueue was removed"}},
		{"singular", func(c *crd) { c.Spec.Names.Singular = "queue" }, []string{"the singular name clusterqueue was removed"}},
		{"short name", func(c *crd) { c.Spec.Names.ShortNames = nil }, []string{"the short name cq was removed"}},
		{"category", func(c *crd) { c.Spec.Names.Categories = nil }, []string{"the category queues was removed"}},
		{"scope", func(c *crd) { c.Spec.Scope = apiextensionsv1.NamespaceScoped }, []string{"the scope changed from Cluster to Namespaced"}},
		{"version", func(c *crd) { c.Spec.Versions[0].Name = "v1" }, []string{"the version v1beta2 is no longer served"}},
		{"served", func(c *crd) { c.Spec.Versions[0].Served = false }, []string{"the version v1beta2 is no longer served"}},
		{"status", func(c *crd) { c.Spec.Versions[0].Subresources = nil }, []string{"v1beta2: the subresource status was removed"}},
		{"selectable field", func(c *crd) { c.Spec.Versions[0].SelectableFields = nil }, []string{"v1beta2: the selectable field .spec.cohortName was removed"}},
		{"field", func(c *crd) { delete(schemaOf(c.Spec.Versions[0]).Properties, "spec") }, []string{"v1beta2: the field .spec was removed"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			current := released.DeepCopy()
			c.change(current)
			requireBreaks(t, compareCRDs(crds{name: released}, crds{name: current}), prefixed(name, c.want)...)
		})
	}

	requireBreaks(t, compareCRDs(crds{name: released}, crds{}), name+": the CRD was removed")
	requireBreaks(t, compareCRDs(crds{}, crds{name: released}))
}

func TestATreeWithoutCRDsIsAnError(t *testing.T) {
	if breaks, err := findCRDBreaks(t.TempDir(), "../.."); err == nil {
		t.Errorf("got no error, and the breaks %q", breaks)
	}
}

package negotiation

import (
	"cmp"
	"slices"

	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/jobferry/jobferry/pkg/schema"
)

// byPreference puts the published version first, because kcp converts stored objects by dropping
// fields. Only a version that supersedes it goes ahead. After it come the pinned, the most widely
// served, and the most mature.
func (p *pass) byPreference() []*version {
	ranks := map[*version]int{}
	for _, v := range p.versions {
		switch {
		case v.negotiated == nil:
		case versionOfSchema(p.listed) == v.name && v.negotiated.Status.SchemaName != "":
			ranks[v] = 2
			for _, other := range p.versions {
				if other.supersedes(v) {
					ranks[other] = 3
				}
			}
		case v.negotiated.Spec.Pinned:
			ranks[v] = max(ranks[v], 1)
		}
	}
	return slices.SortedFunc(slices.Values(p.versions), func(a, b *version) int {
		return cmp.Or(ranks[b]-ranks[a], b.supporters()-a.supporters(), kubeversion.CompareKubeAwareVersionStrings(b.name, a.name))
	})
}

// supersedes reports whether the fleet has moved from old up to v, and v takes all that old does.
func (v *version) supersedes(old *version) bool {
	if len(old.imports) > 0 || old.negotiated.Spec.Pinned || v.negotiated == nil || v.supporters() == 0 ||
		kubeversion.CompareKubeAwareVersionStrings(v.name, old.name) <= 0 {
		return false
	}
	union, conflicts, err := schema.MergeResources(&v.negotiated.Spec.Resource, &old.negotiated.Spec.Resource)
	if err != nil || len(conflicts) > 0 {
		return false
	}
	missing, err := schema.DiffResources(&v.negotiated.Spec.Resource, union)
	return err == nil && len(missing) == 0
}

func (v *version) supporters() int {
	count := 0
	for _, verdict := range v.compatible {
		if verdict.ok {
			count++
		}
	}
	return count
}

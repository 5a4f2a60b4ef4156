package queue

import (
	"fmt"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

func (t Topology) isAsked() bool { return t.Level != "" || t.IsUnconstrained }

// objectionToTopology says why pods cannot use a flavor, worded to follow its name. The rules are Kueue's, except that
// a mere preference does not keep pods out of a queue that has no topology at all.
func (q *clusterQueue) objectionToTopology(f *flavor, asked Topology) string {
	hasLevels := f.levels != nil
	switch {
	case !asked.isAsked() && hasLevels && q.hasFlavorWhere(func(f *flavor) bool { return f.levels == nil }):
		return "is only for pods that ask for a topology"
	case !asked.isAsked():
		return ""
	case hasLevels && asked.Level != "" && !slices.Contains(f.levels, asked.Level):
		return fmt.Sprintf("has no level %s in its Topology %s", asked.Level, *f.spec.TopologyName)
	case hasLevels:
		return ""
	case !asked.IsRequired && !q.hasFlavorWhere(func(f *flavor) bool { return f.levels != nil }):
		return ""
	case f.spec.TopologyName != nil:
		return fmt.Sprintf("names the Topology %s, which does not exist", *f.spec.TopologyName)
	default:
		return "has no topologyName, and the pods ask for a topology"
	}
}

// hasFlavorWhere takes a queue that is active, so that all its flavors exist.
func (q *clusterQueue) hasFlavorWhere(test func(*flavor) bool) bool {
	return slices.ContainsFunc(q.spec.ResourceGroups, func(group kueue.ResourceGroup) bool {
		return slices.ContainsFunc(group.Flavors, func(quotas kueue.FlavorQuotas) bool { return test(q.flavors[string(quotas.Name)]) })
	})
}

// topologyOf returns what pods ask of the nodes of some flavors. Pods that have no flavor with a topology, as an
// unqueued job's, know only of the level that they require.
func topologyOf(asked Topology, flavors []*flavor) nodes.Topology {
	t := nodes.Topology{Group: asked.Group}
	if i := slices.IndexFunc(flavors, func(f *flavor) bool { return f.levels != nil }); i >= 0 {
		t.Levels = flavors[i].levels
	} else if asked.IsRequired {
		t.Levels = []string{asked.Level}
	} else {
		return nodes.Topology{}
	}
	t.Level = slices.Index(t.Levels, asked.Level)
	switch {
	case t.Level < 0:
		return nodes.Topology{Mode: nodes.Unconstrained, Levels: t.Levels}
	case asked.IsRequired:
		t.Mode = nodes.Required
	default:
		t.Mode = nodes.Preferred
	}
	return t
}

package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// choice is the flavor to pick for one pod set's resources in one resource group.
type choice struct {
	podSet    int
	resources []corev1.ResourceName
	// options is the flavors that could ever serve, in the queue's order.
	options []option
	// endsSet is true for a pod set's last choice.
	endsSet bool
}

// option is one flavor, with a charge for each of the choice's resources. A pod set that needs no
// quota has one option with neither.
type option struct {
	flavor  *flavor
	charges charges
}

// reviewClasses finds out what each class could do if it were alone. That depends on the
// configuration and the nodes, but not on their use.
func (e *Engine) reviewClasses(r *round) {
	if !e.reviewAll {
		for _, c := range e.unreviewed {
			if c.members > 0 {
				r.budget()
				e.review(c)
			}
		}
		e.unreviewed = nil
		return
	}
	e.reviewAll, e.unreviewed = false, nil
	for _, name := range slices.Sorted(maps.Keys(e.queues)) {
		q := e.queues[name]
		for _, c := range q.classes {
			r.budget()
			before := c.obstacle
			if e.review(c); c.obstacle != before {
				e.unexplained = append(e.unexplained, c.jobs...)
			}
			e.wake(c)
		}
		q.firstAwake, q.firstFiller = 0, 0
		e.askForBid(q)
		e.reordered.Insert(q)
	}
}

func (e *Engine) review(c *class) {
	q := c.queue
	c.choices, c.obstacle = nil, Wait{}
	c.outsider = !q.namespaces.Matches(c.namespace)
	var problem string
	switch {
	case !q.active():
		c.obstacle = Wait{ReasonQueueInactive, q.inactive.Message}
		return
	case c.outsider && q.spec.NamespaceSelector == nil:
		problem = "admits nobody, because it has no namespaceSelector; the provider can set it to {} to admit all"
	case c.outsider:
		problem = fmt.Sprintf("admits only namespaces with the labels %s; label the namespace, or use another queue", q.namespaces)
	default:
		c.choices, problem = choicesFor(q, c.shape.podSets)
	}
	if problem != "" {
		c.obstacle = Wait{ReasonInadmissible, fmt.Sprintf("ClusterQueue %s %s.", q.name, problem)}
		return
	}

	switch fits, misfits := e.fitsAlone(c); {
	case fits:
	case len(misfits) > 0:
		c.obstacle = Wait{ReasonNoTarget, e.fleet.describe("fits", misfits, never)}
	default:
		c.obstacle = Wait{ReasonInadmissible, fmt.Sprintf("ClusterQueue %s has too little quota for all the job's pods together; request less, or ask the provider for more.", q.name)}
	}
}

// choicesFor returns a job's choices, or a problem worded to follow the queue's name.
func choicesFor(q *clusterQueue, podSets []PodSet) (choices []choice, problem string) {
	var groups []kueue.ResourceGroup
	if !q.unqueued() {
		groups = q.spec.ResourceGroups
	}
	for i := range podSets {
		set := &podSets[i]
		if name := uncovered(set, groups); name != "" && !q.unqueued() {
			return nil, fmt.Sprintf("has no quota for %s; drop the request, or ask the provider to cover it", name)
		}
		first := len(choices)
		for _, group := range groups {
			c, problem := choiceIn(q, group, set)
			if problem != "" {
				return nil, problem
			}
			if len(c.resources) > 0 {
				c.podSet = i
				choices = append(choices, c)
			}
		}
		if len(choices) == first {
			choices = append(choices, choice{podSet: i, options: []option{{}}})
		}
		choices[len(choices)-1].endsSet = true
	}
	return choices, ""
}

// uncovered returns the first resource that the pods request and no group covers.
func uncovered(set *PodSet, groups []kueue.ResourceGroup) corev1.ResourceName {
	var first corev1.ResourceName
	for name := range set.charged() {
		covered := slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
		if !covered && name != corev1.ResourcePods && total(name, set.charged(), set.Count) > 0 {
			first = min(cmp.Or(first, name), name)
		}
	}
	return first
}

func choiceIn(q *clusterQueue, group kueue.ResourceGroup, set *PodSet) (c choice, problem string) {
	for _, name := range group.CoveredResources {
		if _, requested := set.charged()[name]; requested || name == corev1.ResourcePods {
			c.resources = append(c.resources, name)
		}
	}
	if len(c.resources) == 0 {
		return c, ""
	}
	var objections []string
	for _, quotas := range group.Flavors {
		o := option{flavor: q.flavors[string(quotas.Name)], charges: make(charges, len(c.resources))}
		objection := cmp.Or(o.flavor.objectionTo(set), q.objectionToTopology(o.flavor, set.Topology))
		for i, name := range c.resources {
			o.charges[i] = charge{q.tree.slots[flavorResource{o.flavor.name, name}], total(name, set.charged(), set.Count)}
			if most := q.account.potential(o.charges[i].slot); o.charges[i].amount > most && objection == "" {
				objection = fmt.Sprintf("allows at most %s %s, and the job needs %s", format(name, most), name, format(name, o.charges[i].amount))
			}
		}
		if objection == "" {
			c.options = append(c.options, o)
		} else {
			objections = append(objections, "flavor "+o.flavor.name+" "+objection)
		}
	}
	if len(c.options) == 0 {
		return c, fmt.Sprintf("can never admit this job: %s. Change the job, or use another queue", strings.Join(abridge(objections), "; "))
	}
	return c, ""
}

func format(name corev1.ResourceName, n int64) string {
	if n > amount.Max {
		return "more than can be counted"
	}
	quantity := amount.Quantity(name, n)
	return quantity.String()
}

// objectionTo says why the pods cannot use the flavor, worded to follow its name. What the pods ask
// of labels that the flavor does not set is left to placement.
func (f *flavor) objectionTo(set *PodSet) string {
	labels := f.spec.NodeLabels
	filter := nodes.Filter{Tolerations: slices.Concat(set.Tolerations, f.spec.Tolerations), Affinity: affinityAbout(labels, set.NodeAffinity)}
	if taint, repelled := filter.Untolerated(f.spec.NodeTaints); repelled {
		return fmt.Sprintf("has the taint %s, which the pods do not tolerate", taint.ToString())
	}
	for key, want := range set.NodeSelector {
		if got, labelled := labels[key]; labelled && got != want {
			return "contradicts the pods' node selector"
		}
	}
	if filter.Affinity != nil && !filter.MatchesLabels(labels) {
		return "contradicts the pods' node affinity"
	}
	return ""
}

// affinityAbout keeps the requirements on the given labels. It returns nil if a term has none, since
// one term is enough to match.
func affinityAbout(labels map[string]string, affinity *corev1.NodeSelector) *corev1.NodeSelector {
	if affinity == nil || len(affinity.NodeSelectorTerms) == 0 {
		return nil
	}
	kept := &corev1.NodeSelector{}
	for _, term := range affinity.NodeSelectorTerms {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool {
			_, labelled := labels[r.Key]
			return !labelled
		})
		if len(expressions) == 0 {
			return nil
		}
		kept.NodeSelectorTerms = append(kept.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	return kept
}

package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// These keep a message readable in a large fleet.
const maxItemsShown = 8

func abridge(items []string) []string {
	if len(items) <= maxItemsShown {
		return items
	}
	return append(items[:maxItemsShown-1:maxItemsShown-1], fmt.Sprintf("%d more are not shown", len(items)-maxItemsShown+1))
}

// describe says that no cluster does something for any of the layouts of a job that ends at some time. It gives each
// target one reason, beginning with those that are only full.
func (f *fleet) describe(verb string, layouts []*layout, ends moment) string {
	layouts = layouts[:min(len(layouts), maxLayoutsAsked)]
	flavors := layouts[0].withFlavors()
	if slices.ContainsFunc(layouts, func(l *layout) bool { return l.withFlavors() != flavors }) {
		flavors = ""
	}
	var full, unfit []string
	for i, candidate := range layouts[0].shape.candidates {
		switch l, obstacle := f.nearest(i, layouts); {
		case obstacle.Text == "" && f.targets[candidate.Target].drainsBefore(ends):
			full = append(full, candidate.Target+" "+f.targets[candidate.Target].describeDrain())
		case obstacle.Text == "":
			full = append(full, candidate.Target+" is too full")
		case flavors == "":
			unfit = append(unfit, candidate.Target+" "+l.qualify(obstacle))
		default:
			unfit = append(unfit, candidate.Target+" "+obstacle.Text)
		}
	}
	verdicts := strings.Join(abridge(append(full, unfit...)), "; ")
	if verdicts == "" {
		verdicts = "there is no SyncTarget to run on; the provider must add one"
	}
	return "No cluster " + verb + flavors + ": " + verdicts + "."
}

// nearest returns the layout that comes closest to running on one of its shape's candidates if that were empty,
// and what stands in its way. That has no text if it would run.
func (f *fleet) nearest(candidate int, layouts []*layout) (nearest *layout, obstacle nodes.Obstacle) {
	for _, l := range layouts {
		next := f.obstacles(l)[candidate]
		if next.Text == "" {
			return l, next
		}
		if nearest == nil || next.Passed > obstacle.Passed {
			nearest, obstacle = l, next
		}
	}
	return nearest, obstacle
}

// obstacles has one for each of the layout's candidates.
func (f *fleet) obstacles(l *layout) []nodes.Obstacle {
	if f.possible(l); l.obstacles == nil {
		for _, candidate := range l.shape.candidates {
			l.obstacles = append(l.obstacles, f.obstacle(candidate, l))
		}
	}
	return l.obstacles
}

// obstacle says why a target could not run a layout even if it were empty.
func (f *fleet) obstacle(candidate Candidate, l *layout) nodes.Obstacle {
	t := f.targets[candidate.Target]
	switch {
	case candidate.Objection != "":
		return nodes.Obstacle{Text: candidate.Objection}
	case t == nil || t.pool == nil:
		return nodes.Obstacle{Text: "is not a known SyncTarget"}
	case t.Unavailable != "":
		return nodes.Obstacle{Text: t.Unavailable}
	case t.Silent:
		return nodes.Obstacle{Text: "does not answer"}
	case t.pool.FitsEmpty(&l.demand):
		return nodes.Obstacle{}
	case t.Capacity == nil && len(t.Declared) == 0:
		return nodes.Obstacle{Text: "has not reported its capacity yet"}
	default:
		return t.pool.Obstacle(&l.demand)
	}
}

// qualify names the flavors if the obstacle lies among the nodes that they select.
func (l *layout) qualify(obstacle nodes.Obstacle) string {
	if flavors := l.withFlavors(); obstacle.Passed > 0 && flavors != "" {
		return obstacle.Text + " (" + strings.TrimSpace(flavors) + ")"
	}
	return obstacle.Text
}

// withFlavors names the flavors that bear on placement, if there are any.
func (l *layout) withFlavors() string {
	var names []string
	for _, flavor := range slices.Concat(l.flavors...) {
		if len(flavor.spec.NodeLabels) > 0 && !slices.Contains(names, flavor.name) {
			names = append(names, flavor.name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " with flavor " + strings.Join(names, " and ")
}

// describeDrain is worded to follow the target's name.
func (t *target) describeDrain() string {
	return fmt.Sprintf("is drained at %s, and takes only jobs whose %s ends by then", t.EvictAfter.UTC().Format(time.RFC3339), timeLimitLabel)
}

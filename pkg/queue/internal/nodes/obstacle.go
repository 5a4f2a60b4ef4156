package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Obstacle is why pods do not fit on empty nodes.
type Obstacle struct {
	// Text is worded to follow the cluster's name. It leaves out the number of nodes, which changes often.
	Text string
	// Passed counts the checks that the pods passed first, and so ranks two obstacles.
	Passed int
}

// The checks of one set, in order.
const (
	checkFilter = iota
	checkLabels
	checkResources
	checksPerSet
)

// Obstacle says why FitsEmpty is false.
func (p *Pool) Obstacle(d *Demand) Obstacle {
	if p.size == 0 {
		return Obstacle{Text: "has no ready nodes"}
	}
	for i, set := range d.Sets {
		if set.Count <= 0 {
			continue
		}
		if text, failed := p.setObstacle(set, d.Spread); text != "" {
			return Obstacle{text, i*checksPerSet + failed}
		}
	}
	var conditions []string
	var pods int64
	spreads := []Spread{d.Spread}
	for _, set := range d.Sets {
		pods += int64(max(set.Count, 0))
		spreads = append(spreads, set.Spread)
		if key := set.Exclusion.TopologyKey; key != "" {
			conditions = append(conditions, " with a "+key+" for each Job alone")
		}
		if t := set.Topology; t.Mode == Required {
			conditions = append(conditions, " within one "+t.Levels[t.Level])
		}
	}
	for _, spread := range spreads {
		if spread.OnePodPer != "" {
			conditions = append(conditions, " with one pod per "+spread.OnePodPer)
		}
		if spread.ColocateOn != "" {
			conditions = append(conditions, " within one "+spread.ColocateOn)
		}
	}
	slices.Sort(conditions)
	text := fmt.Sprintf("has too few suitable nodes for %d pods%s", pods, strings.Join(slices.Compact(conditions), " and"))
	return Obstacle{text, len(d.Sets) * checksPerSet}
}

// setObstacle says why not even one pod of the set fits, if that is so, and which check it failed.
func (p *Pool) setObstacle(set Set, job Spread) (text string, failed int) {
	filter := p.onCluster(set.Filter)
	spreadKeys := []string{job.OnePodPer, job.ColocateOn, set.Spread.OnePodPer, set.Spread.ColocateOn, set.Exclusion.TopologyKey}
	if t := set.Topology; t.Mode == Required {
		spreadKeys = append(spreadKeys, t.Levels[:t.Level+1]...)
	}
	if key := p.firstOmitted(append(filter.labelKeys(), spreadKeys...)); key != "" {
		return fmt.Sprintf("does not report the node label %s, which has too many values", key), checkFilter
	}
	nodes := p.match(set.Filter).nodes
	if len(nodes) == 0 {
		return p.filterObstacle(filter), checkFilter
	}
	for _, key := range append(spreadKeys, p.reportedLevels(set.Topology.Levels)...) {
		if t := p.topology(key); t != nil && !slices.ContainsFunc(nodes, func(n int32) bool { return t.domainOf[n] != noDomain }) {
			return "has no suitable node with the label " + key, checkLabels
		}
	}
	var wanted []string
	for _, request := range set.Requests {
		column, offered := p.columns[request.Resource]
		enough := func(node int32) bool { return offered && p.empty[int(node)*len(p.columns)+column] >= request.Amount }
		if !slices.ContainsFunc(nodes, enough) {
			return "has no suitable node with " + request.String(), checkResources
		}
		wanted = append(wanted, request.String())
	}
	set.Count = 1
	if !p.FitsEmpty(&Demand{Sets: []Set{set}}) {
		// The last is the pod's place.
		return "has no suitable node with all of " + strings.Join(wanted[:len(wanted)-1], ", "), checkResources
	}
	return "", 0
}

// Shortage says in figures why pods that fit on the empty nodes do not fit now. It is empty if no one thing is short.
func (p *Pool) Shortage(d *Demand) string {
	for i, set := range d.Sets {
		evictable := p.evictableFor(&d.Sets[i]).room
		for _, request := range set.Requests {
			var total, most, pods int64
			for _, node := range p.match(set.Filter).nodes {
				cell := int(node)*len(p.columns) + p.columns[request.Resource]
				room := max(0, p.free[cell]+at(evictable, cell))
				total, most, pods = total+room, max(most, room), pods+room/request.Amount
			}
			free, largest := amount.Quantity(request.Resource, total), amount.Quantity(request.Resource, most)
			switch {
			case pods >= int64(set.Count):
			case total == 0:
				return fmt.Sprintf("no %s is free", request.Resource)
			case total == most && pods == 0:
				return fmt.Sprintf("%s %s free, and a pod needs %s", &free, request.Resource, request)
			case pods == 0:
				return fmt.Sprintf("%s %s free, but at most %s on one node, and a pod needs %s", &free, request.Resource, &largest, request)
			default:
				return fmt.Sprintf("%s %s free, which is room for %d of %d pods", &free, request.Resource, pods, set.Count)
			}
		}
	}
	if s := p.newSeating(d, p.asItIs()); slices.ContainsFunc(s.sets, s.isExcluded) {
		return "exclusive placement leaves too few domains to it"
	}
	for _, set := range d.Sets {
		if t := set.Topology; t.Mode == Required {
			return fmt.Sprintf("no one %s has room for %d pods", t.Levels[t.Level], set.Count)
		}
	}
	return ""
}

func (s *seating) isExcluded(set seatedSet) bool {
	return set.exclusion.TopologyKey != "" || s.barredFor(&set) != nil
}

func (p *Pool) filterObstacle(f *Filter) string {
	keys, matches := f.labelKeys(), f.labelMatcher()
	for _, g := range p.groups {
		var found bool
		g.eachMatch(keys, matches, func(int32) { found = true })
		if taint, repelled := f.Untolerated(g.taints); found && repelled {
			return fmt.Sprintf("has the taint %s, which the pods do not tolerate", taint.ToString())
		}
	}
	var wanted []string
	for _, selector := range f.Selectors {
		for _, key := range slices.Sorted(maps.Keys(selector)) {
			wanted = append(wanted, key+"="+selector[key])
		}
	}
	if f.Affinity != nil {
		wanted = append(wanted, "the node affinity")
	}
	return "has no node that matches " + strings.Join(wanted, " and ")
}

func (r Request) String() string {
	if r.Amount > maxPerNode {
		return "that much " + string(r.Resource)
	}
	quantity := amount.Quantity(r.Resource, r.Amount)
	return quantity.String() + " " + string(r.Resource)
}

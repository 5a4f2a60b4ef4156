package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Obstacle says why FitsEmpty is false, worded to follow the cluster's name. It leaves out the
// number of nodes, which changes often.
func (p *Pool) Obstacle(d *Demand) string {
	if p.size == 0 {
		return "has no ready nodes"
	}
	for _, set := range d.Sets {
		if set.Count <= 0 {
			continue
		}
		if obstacle := p.setObstacle(set, d.Spread); obstacle != "" {
			return obstacle
		}
	}
	var pods int64
	spreads := []Spread{d.Spread}
	for _, set := range d.Sets {
		pods += int64(max(set.Count, 0))
		spreads = append(spreads, set.Spread)
	}
	var conditions []string
	for _, spread := range spreads {
		if spread.OnePodPer != "" {
			conditions = append(conditions, " with one pod per "+spread.OnePodPer)
		}
		if spread.ColocateOn != "" {
			conditions = append(conditions, " within one "+spread.ColocateOn)
		}
	}
	slices.Sort(conditions)
	return fmt.Sprintf("has too few suitable nodes for %d pods%s", pods, strings.Join(slices.Compact(conditions), " and"))
}

// setObstacle says why not even one pod of the set fits, if that is so.
func (p *Pool) setObstacle(set Set, job Spread) string {
	spreadKeys := []string{job.OnePodPer, job.ColocateOn, set.Spread.OnePodPer, set.Spread.ColocateOn}
	if key := p.firstOmitted(append(set.Filter.labelKeys(), spreadKeys...)); key != "" {
		return fmt.Sprintf("does not report the node label %s, which has too many values", key)
	}
	nodes := p.match(set.Filter).nodes
	if len(nodes) == 0 {
		return p.filterObstacle(set.Filter)
	}
	for _, key := range spreadKeys {
		if t := p.topology(key); t != nil && !slices.ContainsFunc(nodes, func(n int32) bool { return t.domainOf[n] != noDomain }) {
			return "has no suitable node with the label " + key
		}
	}
	var wanted []string
	for _, request := range set.Requests {
		column, offered := p.columns[request.Resource]
		enough := func(node int32) bool { return offered && p.empty[int(node)*len(p.columns)+column] >= request.Amount }
		if !slices.ContainsFunc(nodes, enough) {
			return "has no suitable node with " + request.String()
		}
		wanted = append(wanted, request.String())
	}
	set.Count = 1
	if !p.FitsEmpty(&Demand{Sets: []Set{set}}) {
		return "has no suitable node with all of " + strings.Join(wanted[:len(wanted)-1], ", ") // The last is the pod's place.
	}
	return ""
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

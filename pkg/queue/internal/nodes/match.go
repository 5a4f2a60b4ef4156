package nodes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxCached bounds each of a pool's caches, whose keys come from tenants' jobs.
const maxCached = 256

// match is the nodes that a filter accepts, as a list and as a table.
type match struct {
	nodes   []int32
	accepts []bool
}

func (p *Pool) match(f *Filter) *match {
	key := f.key()
	if m := p.matches[key]; m != nil {
		return m
	}
	f = p.onCluster(f)
	m := &match{accepts: make([]bool, p.size)}
	if keys := f.labelKeys(); p.firstOmitted(keys) == "" {
		matches := f.labelMatcher()
		for _, g := range p.groups {
			if _, repelled := f.Untolerated(g.taints); !repelled {
				g.eachMatch(keys, matches, func(node int32) {
					m.nodes = append(m.nodes, node)
					m.accepts[node] = true
				})
			}
		}
	}
	if len(p.matches) == maxCached {
		clear(p.matches)
	}
	p.matches[key] = m
	return m
}

func (p *Pool) firstOmitted(keys []string) string {
	for _, key := range keys {
		if slices.Contains(p.omitted, key) {
			return key
		}
	}
	return ""
}

// eachMatch calls found for each node whose labels pass a test that reads only the given keys.
func (g *group) eachMatch(keys []string, test func(labels map[string]string) bool, found func(node int32)) {
	if !slices.ContainsFunc(keys, func(key string) bool { return g.perNode[key] != nil }) {
		if test(g.labels) {
			for i := range g.count {
				found(g.first + i)
			}
		}
		return
	}
	labels := map[string]string{}
	maps.Copy(labels, g.labels)
	for i := range g.count {
		for key, values := range g.perNode {
			labels[key] = values[i]
		}
		if test(labels) {
			found(g.first + i)
		}
	}
}

// noDomain is the domain of a node that lacks the label.
const noDomain = -1

// topology divides the nodes into domains by the value of one label.
type topology struct {
	domainOf []int32
	members  [][]int32
}

// topology returns nil for the empty key.
func (p *Pool) topology(key string) *topology {
	if key == "" {
		return nil
	}
	if t := p.topologies[key]; t != nil {
		return t
	}
	t := &topology{domainOf: slices.Repeat([]int32{noDomain}, int(p.size))}
	domains := map[string]int32{}
	for _, g := range p.groups {
		// A node that does not exist yet will have a host name of its own.
		unnamed := g.declared && key == corev1.LabelHostname
		value, labelled := g.labels[key]
		values := g.perNode[key]
		if !unnamed && !labelled && values == nil {
			continue
		}
		for i := range g.count {
			if values != nil {
				value = values[i]
			}
			domain, seen := domains[value]
			if unnamed || !seen {
				domain = int32(len(t.members))
				t.members = append(t.members, nil)
				domains[value] = domain
			}
			t.domainOf[g.first+i] = domain
			t.members[domain] = append(t.members[domain], g.first+i)
		}
	}
	if len(p.topologies) == maxCached {
		clear(p.topologies)
	}
	p.topologies[key] = t
	return t
}

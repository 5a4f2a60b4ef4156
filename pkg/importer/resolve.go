package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
)

// errNotServed is wrapped by the error for a name that matches nothing on a healthy cluster.
var errNotServed = errors.New("the cluster does not serve")

const maxCandidates = 5

// splitNames separates lists of resource names at commas and spaces, and removes repeats.
func splitNames(lists []string) []string {
	var names []string
	for name := range strings.FieldsFuncSeq(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// resolve returns the versions of the resource that a name means, as kubectl reads it: a plural,
// singular, kind or short name, then optionally a version and a group. Of several resources it takes
// the one in known, so that installing a CRD does not unsettle a name that has been working.
func (c *catalog) resolve(name string, known ...runtimeschema.GroupResource) ([]entry, error) {
	matches := c.match(name)
	candidates := groupResources(matches)
	if len(candidates) > 1 {
		// A core resource has no longer name, so the bare one is its own.
		i := slices.IndexFunc(candidates, func(r runtimeschema.GroupResource) bool { return r.Group == "" || slices.Contains(known, r) })
		if i < 0 {
			return nil, fmt.Errorf("%q is ambiguous: name one of %s", name, join(candidates))
		}
		matches = slices.DeleteFunc(matches, func(e entry) bool { return e.GroupVersionResource().GroupResource() != candidates[i] })
	}
	if len(matches) > 0 {
		return matches, nil
	}
	return nil, c.explainAbsence(name)
}

func (c *catalog) match(name string) []entry {
	word, qualifier, qualified := strings.Cut(strings.ToLower(name), ".")
	if word == "" {
		return nil
	}
	// jobs.v1.batch may be version v1 of batch, or the group v1.batch.
	readings := []runtimeschema.GroupVersion{{Group: qualifier}}
	if version, group, _ := strings.Cut(qualifier, "."); version != "" {
		readings = append(readings, runtimeschema.GroupVersion{Group: group, Version: version})
	}
	for _, sameGroup := range []func(group, typed string) bool{
		func(group, typed string) bool { return !qualified || group == typed || group == "" && typed == "core" },
		// kubectl takes jobsets.jobset for jobsets.jobset.x-k8s.io.
		func(group, typed string) bool { return strings.HasPrefix(group, typed+".") },
	} {
		for _, reading := range readings {
			matches := slices.DeleteFunc(slices.Clone(c.entries), func(e entry) bool {
				r := e.GroupVersionResource()
				return !e.goesBy(word) || !sameGroup(r.Group, reading.Group) || reading.Version != "" && reading.Version != r.Version
			})
			if len(matches) > 0 {
				return matches
			}
		}
	}
	return nil
}

func (e entry) goesBy(word string) bool {
	return e.Plural == word || e.Singular == word || strings.EqualFold(e.Kind, word) || slices.Contains(e.ShortNames, word)
}

func (c *catalog) explainAbsence(name string) error {
	word, qualifier, _ := strings.Cut(strings.ToLower(name), ".")
	var failing []string
	for groupVersion, err := range c.failed {
		if qualifier == groupVersion.Group || qualifier == groupVersion.Version+"."+groupVersion.Group {
			return discoveryFailure(groupVersion, err)
		}
		failing = append(failing, groupVersion.String())
	}

	hint := "install its CRD, or correct the name"
	if similar := c.similar(word); len(similar) > 0 {
		hint = "install its CRD, or name one of " + strings.Join(similar, ", ")
	}
	if len(failing) > 0 && qualifier == "" {
		slices.Sort(failing)
		hint += " (discovery fails for " + strings.Join(failing, ", ") + ")"
	}
	return fmt.Errorf("%w %q: %s", errNotServed, name, hint)
}

func discoveryFailure(groupVersion runtimeschema.GroupVersion, cause error) error {
	return fmt.Errorf("the cluster's discovery fails for %s (%w): check its APIService", groupVersion, cause)
}

// similar returns the full names of the resources that go by a word, or else by nearly that word.
func (c *catalog) similar(word string) []string {
	var names []string
	for allowed := 0; allowed <= min(2, len(word)/3) && len(names) == 0; allowed++ {
		for _, e := range c.entries {
			near := func(name string) bool { return editDistance(word, name, allowed) <= allowed }
			if !near(e.Plural) && !near(e.Singular) && !slices.Contains(e.ShortNames, word) {
				continue
			}
			// For a name that exists, it is the version or the group that was wrong.
			resource := e.GroupVersionResource()
			name := resource.GroupResource().String()
			if allowed == 0 {
				name = versionedName(resource)
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names[:min(len(names), maxCandidates)]
}

// editDistance counts insertions, deletions, replacements and swaps, and stops past limit.
func editDistance(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || limit == 0 {
		return max(len(a), len(b))
	}
	distance := min(editDistance(a[1:], b, limit-1), editDistance(a, b[1:], limit-1), editDistance(a[1:], b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		distance = min(distance, editDistance(a[2:], b[2:], limit-1))
	}
	return 1 + distance
}

// versionedName is <plural>.<version>.<group>, without the last part for the core group.
func versionedName(r runtimeschema.GroupVersionResource) string {
	return strings.TrimSuffix(r.Resource+"."+r.Version+"."+r.Group, ".")
}

func groupResources(entries []entry) []runtimeschema.GroupResource {
	var resources []runtimeschema.GroupResource
	for _, e := range entries {
		if resource := e.GroupVersionResource().GroupResource(); !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
	}
	return resources
}

func join(resources []runtimeschema.GroupResource) string {
	names := make([]string, len(resources))
	for i, resource := range resources {
		names[i] = resource.String()
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

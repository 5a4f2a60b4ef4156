// Package resources resolves the names of resources without asking a cluster. The plugin cannot
// see the cluster that it writes RBAC for, and RBAC needs a plural and a group.
package resources

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/protocol"
)

var (
	jobs    = schema.GroupResource{Group: "batch", Resource: "jobs"}
	jobSets = schema.GroupResource{Group: "jobset.x-k8s.io", Resource: "jobsets"}

	versionPattern = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)
)

// shortNames are known only to a server's discovery, not to client-go's scheme.
var shortNames = map[string]string{
	"cj": "cronjobs", "cm": "configmaps", "csr": "certificatesigningrequests", "deploy": "deployments",
	"ds": "daemonsets", "ep": "endpoints", "ev": "events", "hpa": "horizontalpodautoscalers",
	"ing": "ingresses", "limits": "limitranges", "netpol": "networkpolicies", "no": "nodes",
	"ns": "namespaces", "pc": "priorityclasses", "pdb": "poddisruptionbudgets", "po": "pods",
	"pv": "persistentvolumes", "pvc": "persistentvolumeclaims", "quota": "resourcequotas",
	"rc": "replicationcontrollers", "rs": "replicasets", "sa": "serviceaccounts",
	"sc": "storageclasses", "sts": "statefulsets", "svc": "services",
}

// known maps a lowercase plural, singular or short name to its resources, ordered by group.
var known = sync.OnceValue(func() map[string][]schema.GroupResource {
	index := map[string][]schema.GroupResource{"jobset": {jobSets}, "jobsets": {jobSets}}
	for kind := range scheme.Scheme.AllKnownTypes() {
		// Only a resource has a list kind. The group extensions has not been served since 1.22.
		if kind.Group == "extensions" || !scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) ||
			strings.HasPrefix(kind.Kind, "API") {
			continue
		}
		plural, singular := meta.UnsafeGuessKindToResource(kind)
		for _, name := range []string{plural.Resource, singular.Resource} {
			if !slices.Contains(index[name], plural.GroupResource()) {
				index[name] = append(index[name], plural.GroupResource())
			}
		}
	}
	for _, resources := range index {
		slices.SortFunc(resources, func(a, b schema.GroupResource) int { return strings.Compare(a.Group, b.Group) })
	}
	for short, plural := range shortNames {
		index[short] = index[plural]
	}
	return index
})

// IsBuiltIn reports whether a name without a group is that of one of Kubernetes' own resources.
func IsBuiltIn(name string) bool { return len(known()[strings.ToLower(name)]) > 0 }

// WithDefaults returns Jobs, JobSets, CronJobs, ResourceClaimTemplates and the named resources, once each. A list
// separates its names by commas or spaces. A resource that is named has a version only if its name had one.
func WithDefaults(lists []string) ([]schema.GroupVersionResource, error) {
	resources := []schema.GroupVersionResource{jobs.WithVersion(""), jobSets.WithVersion("")}
	for name := range strings.FieldsFuncSeq(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		resource, err := resolve(name)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(resources, func(r schema.GroupVersionResource) bool { return r.GroupResource() == resource.GroupResource() })
		switch {
		case i < 0:
			resources = append(resources, resource)
		case resources[i].Version == "":
			resources[i] = resource
		case resource.Version != "" && resource.Version != resources[i].Version:
			return nil, fmt.Errorf("%s is named with both %s and %s: keep one, or give no version", resource.GroupResource(), resources[i].Version, resource.Version)
		}
	}
	// The hub understands only these versions.
	for _, usual := range []schema.GroupVersionResource{cronjob.Resource, protocol.ClaimTemplates} {
		if !slices.ContainsFunc(resources, func(named schema.GroupVersionResource) bool { return named.GroupResource() == usual.GroupResource() }) {
			resources = append(resources, usual)
		}
	}
	return resources, nil
}

// resolve takes name[.version][.group].
func resolve(text string) (schema.GroupVersionResource, error) {
	var none schema.GroupVersionResource
	lower := strings.TrimSuffix(strings.ToLower(text), ".")
	if len(validation.IsDNS1123Subdomain(lower)) > 0 {
		return none, fmt.Errorf("%q is not a resource's name: write it like jobs, jobs.batch or rayjobs.ray.io", text)
	}
	name, group, qualified := strings.Cut(lower, ".")
	var version string
	if first, rest, _ := strings.Cut(group, "."); versionPattern.MatchString(first) {
		version, group = first, rest
	}
	if group == "core" {
		group = ""
	}

	candidates := known()[name]
	for _, candidate := range candidates {
		// The core group sorts first, and wins a tie as it does in kubectl.
		if candidate.Group == group || !qualified && len(candidates) == 1 {
			return candidate.WithVersion(version), nil
		}
	}
	// The group of a custom resource has a dot.
	if strings.Contains(group, ".") && group != jobSets.Group {
		if typed, _, _ := strings.Cut(text, "."); typed != name {
			return none, fmt.Errorf("%q looks like a kind, and its plural is known only to the cluster: %s", text, askForPlural)
		}
		return schema.GroupVersionResource{Group: group, Version: version, Resource: name}, nil
	}
	if len(candidates) == 0 {
		candidates = similar(name)
	}
	if len(candidates) == 0 {
		return none, fmt.Errorf("%q is not built into Kubernetes: %s", text, askForPlural)
	}
	var spelled []string
	for _, candidate := range candidates {
		spelled = append(spelled, candidate.String())
	}
	return none, fmt.Errorf("%q does not name one built-in resource: did you mean %s? For a custom resource, %s", text, strings.Join(spelled, " or "), askForPlural)
}

const askForPlural = "give it as plural.group, such as rayjobs.ray.io. 'kubectl api-resources -o name' on the cluster lists them"

// similar returns the known resources whose plural is a slip of the finger away.
func similar(name string) []schema.GroupResource {
	var resources []schema.GroupResource
	for _, other := range slices.Sorted(maps.Keys(known())) {
		if candidates := known()[other]; other == candidates[0].Resource && oneEditApart(name, other) {
			resources = append(resources, candidates...)
		}
	}
	return resources
}

// oneEditApart reports whether one letter was added, dropped or changed, or two were swapped.
func oneEditApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

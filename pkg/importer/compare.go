package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/pkg/schema"
)

// Difference is one way in which two clusters differ.
type Difference struct {
	// Resource is <plural>.<version>.<group>.
	Resource string `json:"resource"`
	schema.Difference
}

// Compare returns the field-level differences between two clusters in the named resources, or in
// all of them. A name need only exist on one side.
func Compare(ctx context.Context, left, right *rest.Config, names ...string) ([]Difference, error) {
	var sides [2]map[string]*Resource
	absent := map[string]bool{}
	for i, config := range []*rest.Config{left, right} {
		resources, err := read(ctx, config, names, func(name string, err error) bool {
			excused := errors.Is(err, errNotServed) && !absent[name]
			absent[name] = true
			return excused
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", config.Host, err)
		}
		sides[i] = map[string]*Resource{}
		for _, resource := range resources {
			sides[i][versionedName(resource.GroupVersionResource())] = resource
		}
	}

	both := maps.Clone(sides[0])
	maps.Copy(both, sides[1])
	var found []Difference
	for _, name := range slices.Sorted(maps.Keys(both)) {
		a, b := sides[0][name], sides[1][name]
		if a == nil || b == nil {
			found = append(found, Difference{name, schema.Difference{Path: ".", Aspect: "resource", Left: kindOf(a), Right: kindOf(b)}})
			continue
		}
		differences, err := schema.DiffResources(&a.Resource, &b.Resource)
		if err != nil {
			return nil, fmt.Errorf("comparing %s: %w", name, err)
		}
		for _, d := range differences {
			found = append(found, Difference{name, d})
		}
	}
	return found, nil
}

func kindOf(resource *Resource) string { return cmp.Or(resource, &Resource{}).Kind }

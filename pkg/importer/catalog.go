package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// A catalog is what a cluster's discovery lists.
type catalog struct {
	// entries has each group's preferred version first.
	entries []entry
	// failed has the group versions that the cluster lists and cannot describe just now.
	failed map[runtimeschema.GroupVersion]error
}

// An entry is one version of a resource, without its schema.
type entry struct {
	apiresourcev1alpha1.Resource
	scalable bool
}

func discover(ctx context.Context, client *discovery.DiscoveryClient) (*catalog, error) {
	var (
		groups []*metav1.APIGroup
		lists  []*metav1.APIResourceList
	)
	// The discovery client takes no context, only a timeout.
	done := make(chan error, 1)
	go func() {
		var err error
		groups, lists, err = client.ServerGroupsAndResources()
		done <- err
	}()
	c := &catalog{}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
			c.failed = partial.Groups
		} else if err != nil {
			return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
		}
	}
	for _, group := range groups {
		for _, preferred := range []bool{true, false} {
			for _, version := range group.Versions {
				i := slices.IndexFunc(lists, func(list *metav1.APIResourceList) bool { return list.GroupVersion == version.GroupVersion })
				if i >= 0 && preferred == (version == group.PreferredVersion) {
					c.add(lists[i])
				}
			}
		}
	}
	return c, nil
}

func (c *catalog) add(list *metav1.APIResourceList) {
	serves := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	for _, r := range list.APIResources {
		// Aggregated discovery lists a resource with no kind if it only has subresources.
		if strings.Contains(r.Name, "/") || r.Kind == "" {
			continue
		}
		e := entry{scalable: serves(r.Name + "/scale"), Resource: apiresourcev1alpha1.Resource{
			GroupVersion: list.GroupVersion,
			Plural:       r.Name,
			Singular:     cmp.Or(r.SingularName, strings.ToLower(r.Kind)),
			Kind:         r.Kind,
			ShortNames:   r.ShortNames,
			Categories:   r.Categories,
			Scope:        apiextensionsv1.ClusterScoped,
		}}
		if r.Namespaced {
			e.Scope = apiextensionsv1.NamespaceScoped
		}
		if serves(r.Name + "/status") {
			e.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
		}
		c.entries = append(c.entries, e)
	}
}

package importer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/schema"
)

const requestTimeout = time.Minute

// errUnconvertible is wrapped by the error for a schema that trying again will not help.
var errUnconvertible = errors.New("cannot convert")

// Resource is one version of a resource that a cluster serves, with its structural schema.
type Resource struct {
	apiresourcev1alpha1.Resource
	// Repairs lists how the schema differs from the cluster's OpenAPI.
	Repairs []apiresourcev1alpha1.Repair
}

// Read converts the named resources of a cluster, or all of them if there are no names. It needs
// only discovery and OpenAPI. A resource comes in every version that the cluster serves, the
// preferred one first, unless its name gives a version.
//
// Read returns what it could convert even if it also returns an error.
func Read(ctx context.Context, config *rest.Config, names ...string) ([]*Resource, error) {
	return read(ctx, config, names, func(string, error) bool { return false })
}

// read leaves out the errors of names that excuse accepts.
func read(ctx context.Context, config *rest.Config, names []string, excuse func(name string, err error) bool) ([]*Resource, error) {
	c, err := newCluster(config)
	if err != nil {
		return nil, err
	}
	p, err := c.poll(ctx)
	if err != nil {
		return nil, err
	}
	var errs []error
	entries := p.entries
	if names = splitNames(names); len(names) > 0 {
		entries = nil
		for _, name := range names {
			matches, err := p.resolve(name)
			if entries = append(entries, matches...); err != nil && !excuse(name, err) {
				errs = append(errs, err)
			}
		}
	} else {
		for groupVersion, err := range p.failed {
			errs = append(errs, discoveryFailure(groupVersion, err))
		}
	}
	var resources []*Resource
	for _, e := range entries {
		if resource, err := p.convert(ctx, e); err != nil {
			errs = append(errs, err)
		} else if !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
	}
	return resources, errors.Join(errs...)
}

// A cluster converts the resources of one API server, and remembers the results between polls.
type cluster struct {
	client    *http.Client
	base      *url.URL
	discovery *discovery.DiscoveryClient
	converted map[runtimeschema.GroupVersionResource]conversion
}

type conversion struct {
	from     entry
	stamp    string
	resource *Resource
	err      error
}

func newCluster(config *rest.Config) (*cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	// Before Kubernetes 1.27, discovery is one request for each group version.
	config.QPS, config.RateLimiter = -1, nil
	c := &cluster{converted: map[runtimeschema.GroupVersionResource]conversion{}}
	var err error
	if c.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if c.client, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, c.client)
	return c, err
}

// A poll is one look at a cluster.
type poll struct {
	*catalog
	cluster *cluster
	openAPI *openAPI
}

func (c *cluster) poll(ctx context.Context) (*poll, error) {
	catalog, err := discover(ctx, c.discovery)
	if err != nil {
		return nil, err
	}
	p := &poll{catalog: catalog, cluster: c, openAPI: &openAPI{client: c.client, base: c.base, documents: map[string]stampedDocument{}}}
	return p, p.openAPI.loadIndex(ctx)
}

// convert returns the same pointer for as long as nothing about the resource changes.
func (p *poll) convert(ctx context.Context, e entry) (*Resource, error) {
	key := e.GroupVersionResource()
	if err := p.failed[key.GroupVersion()]; err != nil {
		return nil, discoveryFailure(key.GroupVersion(), err)
	}
	last := p.cluster.converted[key]
	if !reflect.DeepEqual(last.from, e) {
		last = conversion{from: e}
	}
	document, err := p.openAPI.document(ctx, key.GroupVersion(), last.stamp)
	switch {
	case errors.Is(err, errNotModified) || err == nil && document.stamp != "" && document.stamp == last.stamp:
		return last.resource, last.err
	case err != nil:
		return nil, fmt.Errorf("reading the schema of %s: %w", key.GroupResource(), err)
	}
	resource, err := convert(e, document.Document)
	if err != nil && !errors.Is(err, schema.ErrNoSchema) {
		err = fmt.Errorf("%w %s: %w", errUnconvertible, key.GroupResource(), err)
	}
	p.cluster.converted[key] = conversion{from: e, stamp: document.stamp, resource: resource, err: err}
	return resource, err
}

func convert(e entry, document *schema.Document) (*Resource, error) {
	props, repairs, err := document.Convert(e.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	resource := &Resource{Resource: e.Resource, Repairs: repairs}
	if e.scalable {
		scale, note := schema.InferScale(props)
		resource.Subresources.Scale, resource.Repairs = scale, append(resource.Repairs, note)
	}
	return resource, resource.SetSchema(props)
}

// Package negotiation merges the APIResourceImports of a compute workspace into
// NegotiatedAPIResources, and publishes those through APIResourceSchemas and the APIExport.
package negotiation

import (
	"context"
	"fmt"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/schema"
)

// byResource indexes imports and negotiated resources by <plural>.<group or core>, which is also the
// name in a request to the resource controller.
const byResource = "negotiation/resource"

// cacheSize bounds the results that are remembered. Forgetting one costs only time.
const cacheSize = 256

// Setup adds two controllers to the manager of a compute workspace, whose CRDs must be installed.
// One keeps the APIExport, its endpoint slice and the workspace's own binding. The other
// negotiates and publishes each resource.
func Setup(mgr manager.Manager) error {
	p := &publisher{client: mgr.GetClient(), live: mgr.GetAPIReader(), refusals: lru.New(cacheSize)}
	if err := setupExport(mgr, p); err != nil {
		return err
	}
	return setupResources(mgr, p)
}

func setupExport(mgr manager.Manager, p *publisher) error {
	reconciler := &exportReconciler{publisher: p}
	for _, crd := range crds.Exported() {
		resource, err := schema.FromCRD(crd)
		if err != nil {
			return fmt.Errorf("reading CRD %s: %w", crd.Name, err)
		}
		reconciler.ownKinds = append(reconciler.ownKinds, resource)
	}
	export := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return requests(protocol.Export)
	})
	return builder.ControllerManagedBy(mgr).Named("export").
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			// In a new workspace there is nothing to send an event.
			queue.Add(requests(protocol.Export)[0])
			return nil
		})).
		Watches(&apisv1alpha1.APIExport{}, export).
		Watches(&apisv1alpha1.APIExportEndpointSlice{}, export).
		Watches(&apisv1alpha1.APIBinding{}, export).
		WatchesMetadata(&apisv1alpha1.APIResourceSchema{}, export).
		Complete(reconciler)
}

func setupResources(mgr manager.Manager, p *publisher) error {
	imports, negotiated := &apiresourcev1alpha1.APIResourceImport{}, &apiresourcev1alpha1.NegotiatedAPIResource{}
	for _, object := range []client.Object{imports, negotiated} {
		index := func(object client.Object) []string { return []string{resourceOf(object)} }
		if err := mgr.GetFieldIndexer().IndexField(context.Background(), object, byResource, index); err != nil {
			return err
		}
	}
	own := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return requests(resourceOf(object))
	})
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		if object.GetName() != protocol.Export {
			return nil
		}
		list := &apiresourcev1alpha1.NegotiatedAPIResourceList{}
		if err := p.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing NegotiatedAPIResources")
		}
		var resources []string
		for i := range list.Items {
			resources = append(resources, resourceOf(&list.Items[i]))
		}
		return requests(resources...)
	})
	return builder.ControllerManagedBy(mgr).Named("negotiation").
		WithOptions(controller.Options{MaxConcurrentReconciles: 2}).
		Watches(imports, own).
		Watches(negotiated, own).
		WatchesMetadata(&apisv1alpha1.APIResourceSchema{}, own).
		Watches(&apisv1alpha1.APIExport{}, all).
		Watches(&apisv1alpha1.APIBinding{}, all).
		Complete(&resourceReconciler{publisher: p, settled: lru.New(cacheSize)})
}

// resourceOf returns <plural>.<group or core> for an import, a negotiated resource or a schema.
func resourceOf(object client.Object) string {
	switch object := object.(type) {
	case *apiresourcev1alpha1.APIResourceImport:
		return schema.QualifiedName(object.Spec.GroupVersionResource().GroupResource())
	case *apiresourcev1alpha1.NegotiatedAPIResource:
		return schema.QualifiedName(object.Spec.GroupVersionResource().GroupResource())
	}
	return resourceOfSchema(object.GetName())
}

func resourceOfSchema(name string) string {
	_, resource, _ := strings.Cut(name, ".")
	return resource
}

// versionOfSchema reads a name that schema.ToAPIResourceSchema gave.
func versionOfSchema(name string) string {
	prefix, _, _ := strings.Cut(name, ".")
	return prefix[:max(0, strings.LastIndexByte(prefix, '-'))]
}

func requests(keys ...string) []reconcile.Request {
	var requests []reconcile.Request
	for _, key := range keys {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: key}})
	}
	return requests
}

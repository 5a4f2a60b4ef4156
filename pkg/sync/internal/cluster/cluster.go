// Package cluster reads and writes the physical cluster. It caches every node, pod and claim, cut down to
// what placement needs, and otherwise only what a syncer created.
package cluster

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Resources that the syncer treats specially.
var (
	Claims     = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	Namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	Pods       = corev1.SchemeGroupVersion.WithResource("pods")
)

// Cluster is the physical cluster.
type Cluster struct {
	Owner Owner
	// Live reads and writes directly.
	Live client.Client
	// Cache holds trimmed objects, which must not be changed.
	Cache cache.Cache

	dynamic dynamic.Interface
	core    corev1client.CoreV1Interface
	synced  syncedObjects
}

// Owner is the UID of the SyncTarget, with which a syncer labels all that it creates.
type Owner string

// Owns reports whether this syncer created an object.
func (o Owner) Owns(object metav1.Object) bool {
	return object.GetLabels()[workload.OwnerLabel] == string(o)
}

// Created reports whether this syncer created an object, which may be nil, for an Assignment.
func (o Owner) Created(object *unstructured.Unstructured, assignment string) bool {
	return object != nil && o.Owns(object) && AssignmentOf(object) == assignment
}

// AssignmentOf returns the name of the Assignment that an object or a pod belongs to, or "".
func AssignmentOf(object metav1.Object) string {
	return object.GetLabels()[workload.AssignmentLabel]
}

// New makes no request, so a syncer can start while its API server is away.
func New(config *rest.Config, httpClient *http.Client, live client.Client, owner Owner) (*Cluster, error) {
	c := &Cluster{Owner: owner, Live: live}
	var err error
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.core, err = corev1client.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	// A cluster that joins again finds the namespaces, and the claims in them, of its earlier syncer.
	anyOwner, err := labels.Parse(workload.OwnerLabel)
	if err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	c.Cache, err = cache.New(config, cache.Options{
		Scheme:                       live.Scheme(),
		Mapper:                       mapper,
		HTTPClient:                   httpClient,
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                   {Transform: trimPod},
			&corev1.Node{}:                  {Transform: trimNode},
			&corev1.Namespace{}:             {Label: anyOwner},
			&corev1.PersistentVolumeClaim{}: {Transform: trimClaim},
		},
	})
	return c, err
}

// CachedNamespace returns a namespace that some syncer created, or nil.
func (c *Cluster) CachedNamespace(ctx context.Context, name string) *corev1.Namespace {
	var namespace corev1.Namespace
	if c.Cache.Get(ctx, client.ObjectKey{Name: name}, &namespace) != nil {
		return nil
	}
	return &namespace
}

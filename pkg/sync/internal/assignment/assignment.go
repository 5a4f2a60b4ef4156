// Package assignment holds a target's Assignments, and says what each one's object is to look like on the cluster.
package assignment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// Store holds the Assignments as the watch delivers them, or as the syncer has written them since. What it
// returns must not be changed.
type Store struct {
	live client.Client
	// namespace is the target's, in the compute workspace.
	namespace string
	keepNames atomic.Bool

	mu     sync.RWMutex
	byName map[string]versions
	users  map[use]int
}

type versions struct {
	watched *workload.Assignment
	// written is the syncer's last write, until the watch has caught up with it.
	written *workload.Assignment
}

// use is a namespace of a workspace, and its namespace on the cluster or "" while that is not recorded.
type use struct{ workspace, source, namespace string }

func useOf(a *workload.Assignment) use {
	return use{a.Spec.Source.Workspace, a.Spec.Source.Namespace, a.Status.Namespace}
}

// NewStore returns an empty store for the Assignments in a namespace of the compute workspace.
func NewStore(live client.Client, namespace string) *Store {
	return &Store{live: live, namespace: namespace, byName: map[string]versions{}, users: map[use]int{}}
}

// Observe takes in what the watch has delivered. Current is nil for an Assignment that is gone.
func (s *Store) Observe(name string, current *workload.Assignment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byName[name]
	if known.watched != nil {
		used := useOf(known.watched)
		s.users[used]--
		if s.users[used] == 0 {
			delete(s.users, used)
		}
	}
	if current == nil {
		delete(s.byName, name)
		return
	}
	s.users[useOf(current)]++
	s.set(current, known.written)
}

func (s *Store) set(watched, written *workload.Assignment) {
	if written != nil && !controller.Older(watched.ResourceVersion, written.ResourceVersion) {
		written = nil
	}
	s.byName[watched.Name] = versions{watched, written}
}

// Get returns the latest known version, or nil.
func (s *Store) Get(name string) *workload.Assignment {
	s.mu.RLock()
	defer s.mu.RUnlock()
	known := s.byName[name]
	return cmp.Or(known.written, known.watched)
}

// All returns the latest known version of each, in no order.
func (s *Store) All() []*workload.Assignment {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([]*workload.Assignment, 0, len(s.byName))
	for _, known := range s.byName {
		all = append(all, cmp.Or(known.written, known.watched))
	}
	return all
}

// NamespacesOf returns those on the cluster in which a workspace's namespace has objects.
func (s *Store) NamespacesOf(workspace, namespace string) (namespaces []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, name := range []string{protocol.ClusterNamespace(workspace, namespace), namespace} {
		if s.users[use{workspace, namespace, name}] > 0 {
			namespaces = append(namespaces, name)
		}
	}
	return namespaces
}

// Read gets an Assignment live. It returns nil only if kcp says that there is none of that name.
func (s *Store) Read(ctx context.Context, name string) (*workload.Assignment, error) {
	var live workload.Assignment
	if err := s.live.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, &live); err != nil {
		return nil, controller.IgnoreMissing(err, name)
	}
	return &live, nil
}

// Report writes a status if it has changed, and returns the Assignment as it then is. The write fails if the hub
// has changed the Assignment meanwhile.
func (s *Store) Report(ctx context.Context, a *workload.Assignment, status workload.AssignmentStatus) (*workload.Assignment, error) {
	if protocol.SameStatus(status, a.Status) {
		return a, nil
	}
	// kcp takes nothing else from a write of the status, and would decode and check the manifest all the same.
	updated := &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name, UID: a.UID, ResourceVersion: a.ResourceVersion},
		Status:     *status.DeepCopy(),
	}
	if err := s.live.Status().Update(ctx, updated); err != nil {
		return nil, fmt.Errorf("reporting status: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[a.Name]; known.watched != nil {
		s.set(known.watched, updated)
	}
	return updated, nil
}

// KeepNames follows the SyncTarget's spec.keepNamespaceNames.
func (s *Store) KeepNames(keep bool) { s.keepNames.Store(keep) }

// NamespaceFor returns the namespace on the cluster in which a workspace's namespace gets its new objects.
func (s *Store) NamespaceFor(workspace, namespace string) string {
	return clusterNamespace(workspace, namespace, s.keepNames.Load())
}

// NamespaceOf returns the namespace on the cluster in which an Assignment's object is, or will be.
func (s *Store) NamespaceOf(a *workload.Assignment) string {
	if a.Status.Namespace != "" {
		return a.Status.Namespace
	}
	return s.NamespaceFor(a.Spec.Source.Workspace, a.Spec.Source.Namespace)
}

// Uses reports whether a known Assignment uses a namespace of the cluster.
func (s *Store) Uses(namespace *corev1.Namespace) bool {
	workspace, source := namespace.Labels[workload.WorkspaceLabel], namespace.Labels[workload.NamespaceLabel]
	takesNewObjects := s.NamespaceFor(workspace, source) == namespace.Name
	s.mu.RLock()
	defer s.mu.RUnlock()
	if takesNewObjects && s.users[use{workspace, source, ""}] > 0 {
		return true
	}
	return s.users[use{workspace, source, namespace.Name}] > 0
}

// Needing returns the Assignments that need a dependency, optional or not, in a namespace of the cluster. It looks at them all.
func (s *Store) Needing(namespace string, dependency workload.Dependency) (names []string) {
	isIt := func(other workload.Dependency) bool {
		return other.Kind == dependency.Kind && other.Name == dependency.Name
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, known := range s.byName {
		if slices.ContainsFunc(known.watched.Spec.Dependencies, isIt) && s.NamespaceOf(known.watched) == namespace {
			names = append(names, name)
		}
	}
	return names
}

// UsesLive is Uses, by a live list.
func (s *Store) UsesLive(ctx context.Context, namespace *corev1.Namespace) (bool, error) {
	var list workload.AssignmentList
	err := s.live.List(ctx, &list, client.InNamespace(s.namespace), client.MatchingLabels{
		workload.WorkspaceLabel: namespace.Labels[workload.WorkspaceLabel],
		workload.NamespaceLabel: namespace.Labels[workload.NamespaceLabel],
	})
	return slices.ContainsFunc(list.Items, func(a workload.Assignment) bool { return s.NamespaceOf(&a) == namespace.Name }), err
}

// ResourceOf returns the resource of an Assignment's object.
func ResourceOf(a *workload.Assignment) schema.GroupVersionResource {
	source := a.Spec.Source
	return schema.GroupVersionResource{Group: source.Group, Version: source.Version, Resource: source.Resource}
}

// generationAnnotation holds the generation of the Assignment that an object last followed. It keeps a
// syncer with a stale view from undoing a stop.
const generationAnnotation = workload.KeyPrefix + "generation"

// FollowedGeneration returns 0 if the annotation is missing or damaged.
func FollowedGeneration(object *unstructured.Unstructured) int64 {
	generation, _ := strconv.ParseInt(object.GetAnnotations()[generationAnnotation], 10, 64)
	return generation
}

// Follow marks an object as having followed a generation of its Assignment.
func Follow(object *unstructured.Unstructured, generation int64) {
	tree.Ensure(object.Object, "metadata", "annotations")[generationAnnotation] = strconv.FormatInt(generation, 10)
}

// Manifest returns an Assignment's manifest as it is to stand in a namespace of this cluster.
func Manifest(a *workload.Assignment, namespace string, owner cluster.Owner) (*unstructured.Unstructured, *cluster.Obstacle) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(a.Spec.Manifest.Raw); err != nil {
		return nil, cluster.Refusef("the Assignment's manifest is malformed: %v", err)
	}
	source := a.Spec.Source
	object.SetName(source.Name)
	object.SetNamespace(namespace)
	Label(object.Object, a, owner)
	for _, pod := range tree.PodSpecs(object.Object) {
		for _, term := range affinityTerms(pod) {
			mapNamespaces(term, source.Workspace, namespace == source.Namespace)
		}
	}
	return object, nil
}

// Label gives an object, or a template of one, the labels by which the syncer finds it.
func Label(object map[string]any, a *workload.Assignment, owner cluster.Owner) {
	labels := tree.Ensure(object, "metadata", "labels")
	labels[workload.OwnerLabel] = string(owner)
	labels[workload.AssignmentLabel] = a.Name
}

func clusterNamespace(workspace, namespace string, keepName bool) string {
	if keepName {
		return namespace
	}
	return protocol.ClusterNamespace(workspace, namespace)
}

// mapNamespaces makes an affinity term mean on the cluster what it meant in the workspace, and keeps
// it from selecting the pods of other workspaces.
func mapNamespaces(term map[string]any, workspace string, keepNames bool) {
	listed, _ := term["namespaces"].([]any)
	for i, name := range listed {
		if name, ok := name.(string); ok {
			listed[i] = clusterNamespace(workspace, name, keepNames)
		}
	}
	selector, ok := term["namespaceSelector"].(map[string]any)
	if !ok {
		return
	}
	matchLabels := tree.Ensure(selector, "matchLabels")
	matchLabels[workload.WorkspaceLabel] = workspace
	if name, ok := matchLabels[corev1.LabelMetadataName]; ok {
		matchLabels[workload.NamespaceLabel] = name
		delete(matchLabels, corev1.LabelMetadataName)
	}
	for _, expression := range tree.Objects(selector, "matchExpressions") {
		if expression["key"] == corev1.LabelMetadataName {
			expression["key"] = workload.NamespaceLabel
		}
	}
}

func affinityTerms(pod map[string]any) []map[string]any {
	var terms []map[string]any
	for _, name := range []string{"podAffinity", "podAntiAffinity"} {
		rules := tree.Object(pod, "affinity", name)
		for _, term := range slices.Concat(
			tree.Objects(rules, "requiredDuringSchedulingIgnoredDuringExecution"),
			tree.Objects(rules, "preferredDuringSchedulingIgnoredDuringExecution"),
		) {
			if weighted, ok := term["podAffinityTerm"].(map[string]any); ok {
				term = weighted
			}
			terms = append(terms, term)
		}
	}
	return terms
}

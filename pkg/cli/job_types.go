package cli

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// jobType is a type of object that may be a job. A tenant cannot read the JobKinds, so the plugin knows a job of a
// declared kind only by the annotations that the hub gives it.
type jobType struct {
	schema.GroupVersionKind
	// builtIn is nil for a custom resource.
	builtIn kinds.Kind
	// names are those that kubectl takes for it.
	names []string
}

func builtInTypes() []jobType {
	var types []jobType
	for _, kind := range kinds.All() {
		resource := kind.Resource()
		types = append(types, jobType{resource.GroupVersion().WithKind(kind.Name()), kind, []string{resource.Resource, strings.ToLower(kind.Name())}})
	}
	return types
}

// isNamed takes a name with or without its version and group.
func (t jobType) isNamed(typed string) bool {
	name, group, _ := strings.Cut(strings.ToLower(typed), ".")
	return slices.Contains(t.names, name) && slices.Contains([]string{"", t.Group, t.Version + "." + t.Group}, group)
}

// isJob also takes an object for a job that names a queue, and that the hub has yet to see.
func (t jobType) isJob(object metav1.Object) bool {
	annotations := object.GetAnnotations()
	isUnseen := annotations[workload.TargetAnnotation] == "" && annotations[workload.ProblemAnnotation] == ""
	return t.builtIn != nil || annotations[workload.StateAnnotation] != "" || isUnseen && kinds.QueueName(object) != ""
}

// customTypes returns the workspace's resources that a JobKind could describe.
func (w *workspace) customTypes() ([]jobType, error) {
	server, err := discovery.NewDiscoveryClientForConfig(w.config)
	if err != nil {
		return nil, err
	}
	groups, err := server.ServerGroups()
	if err != nil {
		return nil, fmt.Errorf("listing the workspace's APIs: %w", err)
	}
	var types []jobType
	for _, group := range groups.Groups {
		if kinds.CheckName("any."+group.Name) != nil {
			continue
		}
		for _, version := range group.Versions {
			served, err := server.ServerResourcesForGroupVersion(version.GroupVersion)
			if err != nil {
				return nil, fmt.Errorf("listing the resources of %s: %w", version.GroupVersion, err)
			}
			types = addTypes(types, schema.GroupVersion{Group: group.Name, Version: version.Version}, served.APIResources)
		}
	}
	return types, nil
}

// addTypes keeps the first version of each kind, which is the one that the server prefers.
func addTypes(types []jobType, version schema.GroupVersion, resources []metav1.APIResource) []jobType {
	for _, resource := range resources {
		kind := version.WithKind(resource.Kind)
		isKnown := slices.ContainsFunc(types, func(known jobType) bool { return known.GroupKind() == kind.GroupKind() })
		if isSubresource := strings.Contains(resource.Name, "/"); resource.Namespaced && !isSubresource && !isKnown {
			types = append(types, jobType{GroupVersionKind: kind, names: append(resource.ShortNames, resource.Name, strings.ToLower(resource.Kind))})
		}
	}
	return types
}

// noSuchType is the error for a type that the user has named.
type noSuchType struct{ typed, workspace string }

func (n noSuchType) Error() string {
	return fmt.Sprintf("%q is not a type of job in %s: give %s", n.typed, n.workspace, jobArgument)
}

func (w *workspace) findCustomType(typed string) (jobType, error) {
	types, err := w.customTypes()
	if err != nil {
		return jobType{}, err
	}
	switch found := slices.DeleteFunc(types, func(t jobType) bool { return !t.isNamed(typed) }); len(found) {
	case 0:
		return jobType{}, noSuchType{typed, w.path.String()}
	case 1:
		return found[0], nil
	default:
		return jobType{}, fmt.Errorf("%q is a type in both %s and %s: add its group, as in %[1]s.%[2]s", typed, found[0].Group, found[1].Group)
	}
}

package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/kueue/apis/kueue/v1beta1"
	"sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	group      = "kueue.x-k8s.io"
	oldVersion = group + "/v1beta1"
	newVersion = group + "/v1beta2"
)

// kinds are those that people write and jobferry serves, each with the fields of its spec that
// v1beta2 spells differently.
var kinds = map[string][]string{
	"ClusterQueue":          {"cohort", "admissionChecks"},
	"Cohort":                nil,
	"LocalQueue":            nil,
	"ResourceFlavor":        nil,
	"Topology":              nil,
	"WorkloadPriorityClass": nil,
}

// hugeExponent matches, in JSON, a quantity that would take minutes to parse or print.
var hugeExponent = regexp.MustCompile(`"(?:nominalQuota|borrowingLimit|lendingLimit|weight)":"\s*([-+.0-9]*[eE][-+]?[0-9]{4,})`)

var kueueScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1beta1.AddToScheme(scheme))
	utilruntime.Must(v1beta2.AddToScheme(scheme))
	return scheme
})

// upgrade applies to u only the difference that Kueue's conversion makes. Printing the Go type
// instead would respell quantities, and fill in zeros for what the author left to a default.
func upgrade(u *unstructured.Unstructured) error {
	written, err := json.Marshal(u.Object)
	if err != nil {
		return err
	}
	if quantity := hugeExponent.FindSubmatch(written); quantity != nil {
		return fmt.Errorf("the quantity %q has an exponent of more than 3 digits", quantity[1])
	}
	before, err := decodeStrictly(u, written)
	if err != nil {
		return err
	}
	if queue, ok := before.(*v1beta1.ClusterQueue); ok && len(queue.Spec.AdmissionChecks) > 0 && queue.Spec.AdmissionChecksStrategy != nil {
		return errors.New("it has both spec.admissionChecks and spec.admissionChecksStrategy: keep one")
	}
	after, err := kueueScheme().ConvertToVersion(before, v1beta2.SchemeGroupVersion)
	if err != nil {
		return err
	}
	patch, err := difference(before, after)
	if err != nil {
		return err
	}
	upgraded, err := jsonpatch.MergePatch(written, patch)
	if err != nil {
		return err
	}
	clear(u.Object)
	if err := json.Unmarshal(upgraded, &u.Object); err != nil {
		return err
	}
	// The two Go types print an empty status differently, and an empty old field not at all.
	delete(u.Object, "status")
	for _, field := range kinds[u.GetKind()] {
		unstructured.RemoveNestedField(u.Object, "spec", field)
	}
	return nil
}

func decodeStrictly(u *unstructured.Unstructured, data []byte) (runtime.Object, error) {
	typed, err := kueueScheme().New(u.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	unknown, err := strictjson.UnmarshalStrict(data, typed)
	if err != nil {
		return nil, fmt.Errorf("it is not valid %s: %w", u.GetAPIVersion(), err)
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%w in %s: correct or remove it", utilerrors.NewAggregate(unknown), u.GetAPIVersion())
	}
	return typed, nil
}

func difference(before, after runtime.Object) ([]byte, error) {
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}

// removeServerState makes the output of "kubectl get" fit to apply elsewhere, and names what it removed.
func removeServerState(u *unstructured.Unstructured) []string {
	var removed []string
	remove := func(description string, path ...string) {
		if value, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...); value != nil {
			removed = append(removed, description)
		}
		unstructured.RemoveNestedField(u.Object, path...)
	}
	remove("status", "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		remove("metadata."+field, "metadata", field)
	}
	remove("the annotation "+corev1.LastAppliedConfigAnnotation, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)

	// Only Kueue's controller would ever remove this one.
	if finalizers := u.GetFinalizers(); slices.Contains(finalizers, v1beta2.ResourceInUseFinalizerName) {
		u.SetFinalizers(slices.DeleteFunc(finalizers, func(f string) bool { return f == v1beta2.ResourceInUseFinalizerName }))
		removed = append(removed, "the finalizer "+v1beta2.ResourceInUseFinalizerName)
	}
	return removed
}

package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// seizingFields are the fields of a spec by which an object would take what is not its namespace's.
var seizingFields = map[schema.GroupResource]struct{ name, harm string }{
	{Resource: "services"}:               {"externalIPs", "would divert the cluster's traffic to those addresses"},
	{Resource: "persistentvolumeclaims"}: {"volumeName", "would take a volume that was not offered to this workspace"},
}

// request is what of an object travels to any cluster.
type request struct {
	manifest *unstructured.Unstructured
	// templates has one for each of the manifest's pod specs, unless invalid says what is wrong with one.
	templates []*corev1.PodTemplateSpec
	invalid   error
}

func readRequest(object *unstructured.Unstructured) request {
	manifest := object.DeepCopy()
	delete(manifest.Object, "status")
	delete(manifest.Object, "metadata")
	trimTemplates(manifest.Object)
	manifest.SetName(object.GetName())
	manifest.SetLabels(protocol.Travelling(object.GetLabels()))
	manifest.SetAnnotations(protocol.Travelling(object.GetAnnotations()))

	r, profiles := request{manifest: manifest}, map[string]string{}
	findProfiles(manifest.Object, profiles)
	for _, pod := range tree.PodSpecs(manifest.Object) {
		template, err := readTemplate(pod)
		if err != nil {
			return request{invalid: err}
		}
		template.Annotations = profiles
		r.templates = append(r.templates, template)
	}
	return r
}

// readTemplate reads a pod spec as a Job's, which guards against malformed values, and applies
// jobferry's own refusals.
func readTemplate(pod map[string]any) (*corev1.PodTemplateSpec, error) {
	job := &unstructured.Unstructured{Object: map[string]any{}}
	tree.Ensure(job.Object, "spec", "template")["spec"] = runtime.DeepCopyJSON(pod)
	kinds.Job().Default(job)
	template, err := kinds.Job().Parts(job)[0].PodTemplate()
	if err != nil {
		return nil, err
	}
	return template, kinds.ValidatePod(&template.Spec, field.NewPath("pod")).ToAggregate()
}

// findProfiles collects, at any depth, the annotations by which a pod chooses its AppArmor profile. Where a pod's
// metadata stands depends on the kind, and Pod Security judges these too.
func findProfiles(value any, found map[string]string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if profile, isText := child.(string); isText && strings.HasPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix) {
				// Each gets a key of its own, as two templates may name the same container.
				found[key+" ("+profile+")"] = profile
			}
			findProfiles(child, found)
		}
	case []any:
		for _, item := range value {
			findProfiles(item, found)
		}
	}
}

// trimTemplates takes the labels and annotations that may not travel off every template in an object.
func trimTemplates(value any) {
	switch value := value.(type) {
	case map[string]any:
		if value["spec"] != nil {
			assign.TrimMetadata(tree.Object(value, "metadata"))
		}
		for _, child := range value {
			trimTemplates(child)
		}
	case []any:
		for _, item := range value {
			trimTemplates(item)
		}
	}
}

// problem says why the object, as it now is, may not travel to any cluster.
func (s *snapshot) problem() string {
	seizing, canSeize := seizingFields[s.key.Resource]
	seized := tree.Object(s.object.Object, "spec")[seizing.name]
	switch {
	case !s.resource.Namespaced:
		return "Cluster-scoped objects are not synced. Ask the provider to create it on the cluster."
	case s.key.Workspace == s.workspace && protocol.IsOwnNamespace(s.key.Namespace):
		return fmt.Sprintf("Namespace %s is jobferry's own, and nothing in it is synced. Use another.", s.key.Namespace)
	case s.object.GetAnnotations()[workload.StateAnnotation] != "" && len(s.assignments) == 0:
		// It may have ended, and syncing it would run it again.
		return fmt.Sprintf("It is a job, and the provider has deleted the JobKind %s. Ask the provider to enable that again.", s.key.Resource)
	case canSeize && seized != nil && seized != "":
		return fmt.Sprintf("spec.%s %s. Remove it.", seizing.name, seizing.harm)
	case s.evadesQuota():
		return fmt.Sprintf("Queueing is on, and no quota counts the pods of %[1]s. Ask the provider to add %[1]s to spec.outsideQuota of the WorkspacePolicy for %[2]s.",
			s.key.Resource, s.key.Workspace)
	case s.request.invalid != nil:
		return fmt.Sprintf("It cannot be synced: %s.", protocol.Shorten(s.request.invalid.Error()))
	default:
		return ""
	}
}

func (s *snapshot) evadesQuota() bool {
	createsPods := s.resource.CreatesPods || len(tree.PodSpecs(s.object.Object)) > 0
	granted := slices.Contains(s.policy.OutsideQuota, s.key.Resource.String())
	// What ran before queueing was turned on stays as it is, but cannot change or move.
	home := s.home()
	unchanged := home != nil && slices.ContainsFunc(s.assignments, func(a *workload.Assignment) bool {
		isCurrent := s.isOwn(a) && !protocol.Retired(a) && a.Namespace == home.Namespace
		return isCurrent && a.Spec.SourceGeneration == s.object.GetGeneration()
	})
	return createsPods && s.queueingOn && !granted && !unchanged
}

// assignment returns the object's Assignment on a target, under the rules that hold for a job's pods, or else an
// objection. Current is nil if it has none there.
func (s *snapshot) assignment(current *workload.Assignment, target candidate) (*workload.Assignment, string) {
	rules := target.PodRules.For(s.policy)
	if s.resource.CreatesPods && rules.Enforced() != rules.Level {
		return nil, "allows this workspace single capabilities, so it takes no object whose pods the hub cannot check"
	}
	manifest := s.request.manifest.DeepCopy()
	for i, pod := range tree.PodSpecs(manifest.Object) {
		s.needs.InheritAccount(pod, s.request.templates[i])
	}
	fitted, misfit := target.schema.Fit(manifest, nil)
	objection := cmp.Or(
		assign.CheckPods(rules, s.request.templates),
		assign.CheckVolumes(&target.Offer, manifest),
		s.needs.CheckClaims(s.key.Workspace, &target.Offer, s.claims[target.Name]),
		misfit,
	)
	if objection != "" {
		return nil, objection
	}

	a := current.DeepCopy()
	if a == nil {
		source := assign.Source(s.resource.GroupVersionResource, s.object.GetKind(), s.key.Key, s.object.GetUID())
		a = protocol.OrderRun(assign.New(source, s.shard, &target.Offer, 1), s.term, s.now)
	}
	a.Spec.Source.Version = s.resource.Version
	a.Spec.PodSecurity = rules.Enforced()
	a.Spec.Manifest = assign.Encode(fitted.Object)
	a.Spec.Claims = s.needs.Claims
	a.Spec.WorkspacePaths = s.needs.WorkspacePaths
	// As on a cluster, the object does not wait for what its pods need.
	a.Spec.Dependencies = s.needs.CarriedTo(&target.Offer)
	for i := range a.Spec.Dependencies {
		a.Spec.Dependencies[i].Optional = true
	}
	// Without a status subresource, mirroring the status would itself raise the generation.
	if s.resource.HasStatus {
		a.Spec.SourceGeneration = s.object.GetGeneration()
	}
	return a, ""
}

package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/travel"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// seizingFields are the fields of a spec by which an object would take what is not its namespace's.
var seizingFields = map[schema.GroupResource]struct{ name, harm string }{
	{Resource: "services"}:               {"externalIPs", "would divert the cluster's traffic to those addresses"},
	{Resource: "persistentvolumeclaims"}: {"volumeName", "would take a volume that was not offered to this workspace"},
}

// findProblem says why the object, as it now is, may not travel to any cluster.
func (p *objectPass) findProblem() string {
	switch {
	case !p.namespaced:
		return "Cluster-scoped objects are not synced. Ask the provider to create it on the cluster."
	case p.key.Workspace == p.workspace && names.IsOwnNamespace(p.key.Namespace):
		return fmt.Sprintf("Namespace %s is jobferry's own, and nothing in it is synced. Use another.", p.key.Namespace)
	}
	if seizing, known := seizingFields[p.key.resource]; known {
		if value := tree.Object(p.object.Object, "spec")[seizing.name]; value != nil && value != "" {
			return fmt.Sprintf("spec.%s %s. Remove it.", seizing.name, seizing.harm)
		}
	}
	createsPods := p.createsPods || len(tree.PodSpecs(p.object.Object)) > 0
	granted := slices.Contains(p.settings.policies[p.key.Workspace].OutsideQuota, p.key.resource.String())
	// What ran before queueing was turned on stays as it is, but cannot change.
	unchanged := p.current != nil && p.current.Spec.SourceGeneration == p.object.GetGeneration()
	if createsPods && p.settings.queueingOn && !granted && !unchanged {
		return fmt.Sprintf("Queueing is on, and no quota counts the pods of %[1]s. Ask the provider to add %[1]s to spec.outsideQuota of the WorkspacePolicy %[2]s.",
			p.key.resource, p.key.Workspace)
	}
	return ""
}

// fill writes the object into its Assignment, under the rules that hold for a job's pods.
func (p *objectPass) fill(ctx context.Context, a *workload.Assignment, t *target) error {
	manifest := p.object.DeepCopy()
	delete(manifest.Object, "status")
	delete(manifest.Object, "metadata")
	trimTemplates(manifest.Object)
	manifest.SetName(p.key.Name)
	manifest.SetLabels(travel.Metadata(p.object.GetLabels()))
	manifest.SetAnnotations(travel.Metadata(p.object.GetAnnotations()))

	pods := tree.PodSpecs(manifest.Object)
	templates := make([]*corev1.PodTemplateSpec, len(pods))
	for i, pod := range pods {
		var err error
		if templates[i], err = readTemplate(pod); err != nil {
			return err
		}
	}
	a.Spec.PodSecurity = p.settings.podSecurity(p.key.Workspace, t)
	needs := p.needsOf(p.key.Key, templates)
	if err := errors.Join(checkPodSecurity(a.Spec.PodSecurity, templates), checkClaims(p.key.Key, needs.claims, t)); err != nil {
		return err
	}
	for i, pod := range pods {
		inheritAccount(pod, needs.accounts[kinds.ServiceAccount(&templates[i].Spec)])
	}
	// As on a cluster, the object does not wait for what its pods need.
	for i := range needs.dependencies {
		needs.dependencies[i].Optional = true
	}

	fitted, err := p.schemas.fit(ctx, t, p.key, manifest)
	if err != nil {
		return err
	}
	a.Spec.Source.Version = p.resource.Version
	// Without a status subresource, mirroring the status would itself raise the generation.
	if p.hasStatus {
		a.Spec.SourceGeneration = p.object.GetGeneration()
	}
	a.Spec.Dependencies, a.Spec.Claims, a.Spec.Manifest = needs.dependencies, needs.claims, runtime.RawExtension{}
	a.Spec.Manifest.Raw, err = json.Marshal(fitted.Object)
	return err
}

// readTemplate reads a pod spec as a Job's, which guards against malformed values, and applies
// jobferry's own refusals.
func readTemplate(pod map[string]any) (*corev1.PodTemplateSpec, error) {
	job := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": map[string]any{"spec": runtime.DeepCopyJSON(pod)}}}}
	kinds.Job().Default(job)
	template, err := kinds.Job().Parts(job)[0].PodTemplate()
	if err != nil {
		return nil, err
	}
	return template, kinds.ValidatePod(&template.Spec, field.NewPath("pod")).ToAggregate()
}

// trimTemplates takes the labels and annotations that may not travel off every template in an object.
func trimTemplates(value any) {
	switch value := value.(type) {
	case map[string]any:
		if value["spec"] != nil {
			trimMetadata(tree.Object(value, "metadata"))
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

package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/schema"
)

// Format is a kind of manifest that Print writes.
type Format string

const (
	// FormatAPIResourceSchema is for an APIExport of one's own.
	FormatAPIResourceSchema Format = "apiresourceschema"
	// FormatCRD is for a single workspace.
	FormatCRD Format = "crd"
	// FormatPinned is a NegotiatedAPIResource with spec.pinned set.
	FormatPinned Format = "pinned"
)

// Output is where Print and RepairFile write.
type Output struct {
	// Manifests gets YAML documents.
	Manifests io.Writer
	// Note gets a line for each repair and each dropped rule.
	Note func(string)
	// CountRepairs makes one line of a schema's repairs, which for a built-in kind are hundreds.
	CountRepairs bool
	// KeepRules keeps the CEL rules that only a kcp newer than v0.26 takes.
	KeepRules bool
}

// Print writes a manifest for each of the named resources of a cluster, or for all of them, in the
// version that the name gives or else the preferred one. It writes what it can before it returns an
// error.
func Print(ctx context.Context, config *rest.Config, names []string, format Format, out Output) error {
	if !slices.Contains([]Format{FormatAPIResourceSchema, FormatCRD, FormatPinned}, format) {
		return fmt.Errorf("unknown format %q: use %s, %s or %s", format, FormatAPIResourceSchema, FormatCRD, FormatPinned)
	}
	resources, readErr := Read(ctx, config, names...)
	printed := map[runtimeschema.GroupResource]bool{}
	for _, resource := range resources {
		name := resource.GroupVersionResource().GroupResource()
		if printed[name] {
			continue
		}
		printed[name] = true
		out.noteRepairs(name.String(), resource.Repairs)
		if note := schema.Reserved(name); note != "" {
			out.Note(name.String() + ": " + note)
		}
		manifest, err := out.manifest(resource.DeepCopy(), format)
		if err == nil {
			err = writeManifest(out.Manifests, manifest)
		}
		if err != nil {
			return errors.Join(readErr, fmt.Errorf("printing %s: %w", name, err))
		}
	}
	return readErr
}

func (out Output) manifest(resource *apiresourcev1alpha1.Resource, format Format) (map[string]any, error) {
	props, err := resource.Schema()
	if err != nil {
		return nil, err
	}
	// The hub asks kcp itself which rules of a pinned schema it takes.
	out.KeepRules = out.KeepRules || format == FormatPinned
	if err := resource.SetSchema(out.portable(resource.GroupVersionResource().GroupResource().String(), props)); err != nil {
		return nil, err
	}
	var object runtime.Object
	switch format {
	case FormatAPIResourceSchema:
		object = schema.ToAPIResourceSchema(resource)
	case FormatCRD:
		if object, err = schema.ToCRD(resource); err != nil {
			return nil, err
		}
	case FormatPinned:
		object = &apiresourcev1alpha1.NegotiatedAPIResource{
			TypeMeta:   metav1.TypeMeta{APIVersion: apiresourcev1alpha1.GroupVersion.String(), Kind: "NegotiatedAPIResource"},
			ObjectMeta: metav1.ObjectMeta{Name: apiresourcev1alpha1.NegotiatedName(resource.GroupVersionResource())},
			Spec:       apiresourcev1alpha1.NegotiatedAPIResourceSpec{Resource: *resource, Pinned: true},
		}
	}
	manifest, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(manifest, "status")
	return manifest, err
}

func (out Output) noteRepairs(subject string, repairs []apiresourcev1alpha1.Repair) {
	if out.CountRepairs && len(repairs) > 1 {
		out.Note(fmt.Sprintf("%s: %d repairs", subject, len(repairs)))
		return
	}
	for _, repair := range repairs {
		out.Note(fmt.Sprintf("%s: %s: %s: %s", subject, repair.Path, repair.Reason, repair.Message))
	}
}

func (out Output) portable(subject string, props *apiextensionsv1.JSONSchemaProps) *apiextensionsv1.JSONSchemaProps {
	if out.KeepRules {
		return props
	}
	props, dropped := schema.DropRules(props, schema.UnportableRules(props))
	for _, rule := range dropped {
		out.Note(fmt.Sprintf("%s: %s: DroppedRule: kcp v0.26 refuses %q: %s", subject, rule.Path, rule.Rule, rule.Message))
	}
	return props
}

func writeManifest(out io.Writer, manifest map[string]any) error {
	data, err := yaml.Marshal(manifest)
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", data)
	}
	return err
}

package v1alpha1

import (
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

// Resource describes one version of one API resource, in the terms of a CustomResourceDefinition.
type Resource struct {
	// GroupVersion is the apiVersion of the resource's objects, such as batch/v1.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9.-]+/)?[a-z0-9-]+$`
	GroupVersion string `json:"groupVersion"`

	// Plural is the resource's name in URLs, such as jobs.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]+$`
	Plural string `json:"plural"`

	// +optional
	Singular string `json:"singular,omitempty"`

	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// ListKind defaults to the kind followed by List.
	// +optional
	ListKind string `json:"listKind,omitempty"`

	// +optional
	// +listType=atomic
	ShortNames []string `json:"shortNames,omitempty"`

	// +optional
	// +listType=atomic
	Categories []string `json:"categories,omitempty"`

	// +kubebuilder:validation:Enum=Namespaced;Cluster
	Scope apiextensionsv1.ResourceScope `json:"scope"`

	// +optional
	Subresources apiextensionsv1.CustomResourceSubresources `json:"subresources,omitzero"`

	// AdditionalPrinterColumns are what kubectl get shows.
	// +optional
	// +listType=atomic
	AdditionalPrinterColumns []apiextensionsv1.CustomResourceColumnDefinition `json:"additionalPrinterColumns,omitempty"`

	// OpenAPIV3Schema is a structural schema.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	OpenAPIV3Schema runtime.RawExtension `json:"openAPIV3Schema"`
}

// GroupVersionResource identifies the resource.
func (r *Resource) GroupVersionResource() schema.GroupVersionResource {
	return r.GroupVersionKind().GroupVersion().WithResource(r.Plural)
}

// GroupVersionKind identifies the resource's objects.
func (r *Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.GroupVersion, r.Kind)
}

// Schema decodes OpenAPIV3Schema. Schemas are large: keep the result until the generation changes.
func (r *Resource) Schema() (*apiextensionsv1.JSONSchemaProps, error) {
	if len(r.OpenAPIV3Schema.Raw) == 0 {
		return nil, errors.New("openAPIV3Schema is empty")
	}
	props := &apiextensionsv1.JSONSchemaProps{}
	if err := json.Unmarshal(r.OpenAPIV3Schema.Raw, props); err != nil {
		return nil, fmt.Errorf("openAPIV3Schema is not a schema: %w", err)
	}
	return props, nil
}

// SetSchema encodes props as OpenAPIV3Schema.
func (r *Resource) SetSchema(props *apiextensionsv1.JSONSchemaProps) error {
	raw, err := json.Marshal(props)
	if err != nil {
		return fmt.Errorf("encoding the schema: %w", err)
	}
	r.OpenAPIV3Schema = runtime.RawExtension{Raw: raw}
	return nil
}

// Repair is one change that was made to a schema so that kcp accepts it, or accepts the objects
// that the cluster does.
type Repair struct {
	// Path is the JSON path of the field in the resource's objects, such as .spec.ports[*].name.
	Path string `json:"path"`
	// Reason names the kind of repair, such as ZeroDefault.
	Reason string `json:"reason"`
	// Message says what was changed.
	// +optional
	Message string `json:"message,omitempty"`
}

// DroppedRule is a CEL rule that is not published because kcp refuses it. Clusters still apply it.
type DroppedRule struct {
	// Path is the JSON path of the field that has the rule.
	Path string `json:"path"`
	Rule string `json:"rule"`
	// Message is kcp's refusal.
	// +optional
	Message string `json:"message,omitempty"`
}

// groupName spells the core group, whose name is empty.
func groupName(group string) string {
	if group == "" {
		return "core"
	}
	return group
}

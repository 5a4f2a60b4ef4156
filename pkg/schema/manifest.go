package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// ToAPIResourceSchema returns what kcp publishes for a resource. APIResourceSchemas are immutable,
// so it is named <version>-<hash of the content>.<plural>.<group or core>.
//
// storedVersions are the versions in which objects may have been stored. They are declared and not
// served, which lets kcp read those objects.
func ToAPIResourceSchema(r *apiresourcev1alpha1.Resource, storedVersions ...string) *apisv1alpha1.APIResourceSchema {
	resource := r.GroupVersionResource()
	spec := apisv1alpha1.APIResourceSchemaSpec{
		Group: resource.Group,
		Names: namesOf(r),
		Scope: r.Scope,
		Versions: []apisv1alpha1.APIResourceVersion{{
			Name:                     resource.Version,
			Served:                   true,
			Storage:                  true,
			Schema:                   r.OpenAPIV3Schema,
			Subresources:             r.Subresources,
			AdditionalPrinterColumns: r.AdditionalPrinterColumns,
		}},
	}
	for _, version := range slices.Sorted(slices.Values(storedVersions)) {
		if version != resource.Version {
			anything := runtime.RawExtension{Raw: []byte(compact(props{Type: typeObject, XPreserveUnknownFields: new(true)}))}
			spec.Versions = append(spec.Versions, apisv1alpha1.APIResourceVersion{Name: version, Schema: anything})
			spec.Conversion = &apisv1alpha1.CustomResourceConversion{Strategy: "None"}
		}
	}
	return &apisv1alpha1.APIResourceSchema{
		TypeMeta: metav1.TypeMeta{APIVersion: apisv1alpha1.SchemeGroupVersion.String(), Kind: "APIResourceSchema"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        resource.Version + "-" + protocol.Hash(compact(spec)) + "." + QualifiedName(resource.GroupResource()),
			Annotations: Approval(resource.Group),
		},
		Spec: spec,
	}
}

// ToCRD returns a CustomResourceDefinition of a resource. Only kcp takes one for a group that has no
// dot in its name.
func ToCRD(r *apiresourcev1alpha1.Resource) (*apiextensionsv1.CustomResourceDefinition, error) {
	s, err := r.Schema()
	if err != nil {
		return nil, err
	}
	resource := r.GroupVersionResource()
	version := apiextensionsv1.CustomResourceDefinitionVersion{
		Name:                     resource.Version,
		Served:                   true,
		Storage:                  true,
		Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: s},
		AdditionalPrinterColumns: r.AdditionalPrinterColumns,
	}
	if r.Subresources != (apiextensionsv1.CustomResourceSubresources{}) {
		version.Subresources = &r.Subresources
	}
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: QualifiedName(resource.GroupResource()), Annotations: Approval(resource.Group)},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group:    resource.Group,
			Names:    namesOf(r),
			Scope:    r.Scope,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version},
		},
	}, nil
}

// FromCRD returns the storage version of a valid CustomResourceDefinition.
func FromCRD(crd *apiextensionsv1.CustomResourceDefinition) (*apiresourcev1alpha1.Resource, error) {
	name, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil {
		return nil, err
	}
	version := crd.Spec.Versions[slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == name })]
	r := &apiresourcev1alpha1.Resource{
		GroupVersion:             runtimeschema.GroupVersion{Group: crd.Spec.Group, Version: name}.String(),
		Plural:                   crd.Spec.Names.Plural,
		Singular:                 crd.Spec.Names.Singular,
		Kind:                     crd.Spec.Names.Kind,
		ListKind:                 crd.Spec.Names.ListKind,
		ShortNames:               crd.Spec.Names.ShortNames,
		Categories:               crd.Spec.Names.Categories,
		Scope:                    crd.Spec.Scope,
		Subresources:             ptr.Deref(version.Subresources, apiextensionsv1.CustomResourceSubresources{}),
		AdditionalPrinterColumns: version.AdditionalPrinterColumns,
	}
	return r, r.SetSchema(version.Schema.OpenAPIV3Schema)
}

// QualifiedName is <plural>.<group or core>, as kcp ends the names of schemas.
func QualifiedName(resource runtimeschema.GroupResource) string {
	return resource.Resource + "." + cmp.Or(resource.Group, "core")
}

// Approval returns the annotation without which a server refuses a schema in one of Kubernetes' own
// groups, or nil for any other group.
func Approval(group string) map[string]string {
	if !apihelpers.IsProtectedCommunityGroup(group) {
		return nil
	}
	return map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, a copy of an API that a cluster serves"}
}

func namesOf(r *apiresourcev1alpha1.Resource) apiextensionsv1.CustomResourceDefinitionNames {
	return apiextensionsv1.CustomResourceDefinitionNames{
		Plural:     r.Plural,
		Singular:   cmp.Or(r.Singular, strings.ToLower(r.Kind)),
		Kind:       r.Kind,
		ListKind:   cmp.Or(r.ListKind, r.Kind+"List"),
		ShortNames: r.ShortNames,
		Categories: r.Categories,
	}
}

var (
	jobferryGroups = []string{"apiresource.kcp.io", "kueue.x-k8s.io", "workload.kcp.io"}
	kcpGroups      = []string{
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
		"certificates.k8s.io", "coordination.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
		"rbac.authorization.k8s.io",
	}
	kcpCoreResources = []string{"configmaps", "events", "namespaces", "resourcequotas", "secrets", "serviceaccounts"}
)

// Reserved returns a note that says why a resource is never published from imports, or "" if it may
// be. A cluster's copy would shadow the one that every workspace already has.
func Reserved(resource runtimeschema.GroupResource) string {
	switch {
	case slices.Contains(jobferryGroups, resource.Group):
		return fmt.Sprintf("jobferry installs the group %s itself, so %s is never published from a cluster; remove it from --resources.", resource.Group, resource)
	case slices.Contains(kcpGroups, resource.Group) || strings.HasSuffix("."+resource.Group, ".kcp.io") ||
		resource.Group == "" && slices.Contains(kcpCoreResources, resource.Resource):
		return fmt.Sprintf("kcp serves %s itself, so it is never published from a cluster; remove it from --resources.", resource)
	}
	return ""
}

package cli

import (
	"context"
	"regexp"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// heldByCRD finds in kcp's message the resources whose names a CRD holds. It prints each as NAME:{ true}.
var heldByCRD = regexp.MustCompile(`([a-z0-9-]+)\.([a-z0-9.-]+):\{ true\}`)

// resourcesHeldByCRDs returns the resources that a naming conflict blames on CRDs.
func resourcesHeldByCRDs(conflict string) []schema.GroupResource {
	var resources []schema.GroupResource
	for _, match := range heldByCRD.FindAllStringSubmatch(conflict, -1) {
		resources = append(resources, schema.GroupResource{Resource: match[1], Group: match[2]})
	}
	return resources
}

// releaseDeletedCRDs frees the names of CRDs that are gone. kcp v0.32 reserves a CRD's name for good once the CRD has
// existed, and frees only the name of one whose creation came to nothing. A dry run is such a creation.
func releaseDeletedCRDs(ctx context.Context, ws *workspace, conflict string) {
	for _, resource := range resourcesHeldByCRDs(conflict) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if !apierrors.IsNotFound(ws.Get(ctx, client.ObjectKey{Name: resource.String()}, crd)) {
			continue
		}
		crd.Name = resource.String()
		crd.Spec = apiextensionsv1.CustomResourceDefinitionSpec{
			Group: resource.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: resource.Resource, Kind: "Placeholder"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name:    "v1",
				Storage: true,
				Schema:  &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		}
		// If this fails the conflict stays, and is reported as it was.
		_ = ws.Create(ctx, crd, client.DryRunAll)
	}
}

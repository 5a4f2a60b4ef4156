package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	kschema "github.com/jobferry/jobferry/pkg/schema"
)

// maxMisfits keeps an objection readable.
const maxMisfits = 3

// Schema is what one target understands of one resource. The zero Schema understands everything.
type Schema struct {
	// Objection says why the target takes no such object at all, worded to follow its name.
	Objection string
	// Expires is when the target is no longer taken to discard some field, or zero.
	Expires time.Time

	fitter            *kschema.Fitter
	discarded         []string
	kubernetesVersion string
}

func compile(imported, published *apiresource.Resource) Schema {
	narrow, narrowErr := imported.Schema()
	wide, wideErr := published.Schema()
	var fitter *kschema.Fitter
	err := cmp.Or(narrowErr, wideErr)
	if err == nil {
		fitter, err = kschema.NewFitter(narrow, wide)
	}
	if err != nil {
		return Schema{Objection: fmt.Sprintf("has a %s schema that cannot be used: %v", imported.Kind, err)}
	}
	return Schema{fitter: fitter}
}

// Same reports whether two schemas give the same results, as those of clusters of one version do.
func (s Schema) Same(other Schema) bool {
	sameSchema := s.fitter == other.fitter && s.Objection == other.Objection
	return sameSchema && s.kubernetesVersion == other.kubernetesVersion && slices.Equal(s.discarded, other.discarded)
}

// Fit returns a copy of an object as the target is to get it, or else an objection. Defaults, which may be nil,
// fills in what each field means when it is left out.
func (s Schema) Fit(object *unstructured.Unstructured, defaults func(map[string]any)) (*unstructured.Unstructured, string) {
	if s.Objection != "" {
		return nil, s.Objection
	}
	if s.fitter == nil {
		return object.DeepCopy(), ""
	}
	fitted, misfits := s.fitter.Fit(object.Object, kschema.FitOptions{Discarded: s.discarded, Defaults: defaults})
	if len(misfits) == 0 {
		return &unstructured.Unstructured{Object: fitted}, ""
	}
	var reasons []string
	for _, misfit := range misfits[:min(len(misfits), maxMisfits)] {
		reasons = append(reasons, misfit.String())
	}
	objection := protocol.Shorten(strings.Join(reasons, " and "))
	if release, err := version.ParseGeneric(s.kubernetesVersion); err == nil {
		objection += fmt.Sprintf(" (Kubernetes %d.%d)", release.Major(), release.Minor())
	}
	return nil, objection
}

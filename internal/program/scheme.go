package program

import (
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// NewScheme returns a scheme with the kinds that jobferry's programs handle as Go types.
func NewScheme() *runtime.Scheme {
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme,
		apiextensionsv1.AddToScheme,
		apisv1alpha1.AddToScheme,
		corev1alpha1.AddToScheme,
		tenancyv1alpha1.AddToScheme,
		jobset.AddToScheme,
		kueue.AddToScheme,
		apiresource.AddToScheme,
		workload.AddToScheme,
	)
	scheme := runtime.NewScheme()
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

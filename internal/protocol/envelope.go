package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// An envelope is an Opaque Secret in which a ConfigMap, Secret, ServiceAccount or ResourceClaimTemplate travels to a target.
//
// The object's data becomes the envelope's data, key for key, so whatever fits in a workspace fits
// in an envelope. The rest of the object is JSON in an annotation, which holds no value of the data.

const (
	// EnvelopeKindLabel marks an envelope, and holds the kind of what it carries.
	EnvelopeKindLabel = workload.KeyPrefix + "envelope"
	// EnvelopeNameAnnotation holds the name of what an envelope carries.
	EnvelopeNameAnnotation = workload.KeyPrefix + "name"
	// EnvelopeVersionAnnotation holds the resourceVersion of what an envelope carries.
	EnvelopeVersionAnnotation = workload.KeyPrefix + "source-version"

	contentAnnotation = workload.KeyPrefix + "content"
)

// ErrToken is the refusal to wrap a credential for kcp.
var ErrToken = errors.New("it is a service account token, which never leaves the workspace; put what the job needs in an Opaque Secret")

// ClaimTemplateKind is the one kind of dependency that kcp does not serve itself. It is imported, like the kinds of job.
const ClaimTemplateKind = "ResourceClaimTemplate"

// ClaimTemplates is its resource.
var ClaimTemplates = resourcev1.SchemeGroupVersion.WithResource("resourceclaimtemplates")

// DependencyResources returns the resource of each kind that an envelope can carry.
func DependencyResources() map[string]schema.GroupVersionResource {
	return map[string]schema.GroupVersionResource{
		"ConfigMap":       corev1.SchemeGroupVersion.WithResource("configmaps"),
		"Secret":          corev1.SchemeGroupVersion.WithResource("secrets"),
		"ServiceAccount":  corev1.SchemeGroupVersion.WithResource("serviceaccounts"),
		ClaimTemplateKind: ClaimTemplates,
	}
}

// content is what travels of an object, besides its data.
type content struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Immutable   *bool             `json:"immutable,omitempty"`
	// BinaryKeys are the keys of a ConfigMap's binaryData.
	BinaryKeys       map[string]bool               `json:"binaryKeys,omitempty"`
	Type             corev1.SecretType             `json:"type,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	AutomountToken   *bool                         `json:"automountServiceAccountToken,omitempty"`
	// Spec is a ResourceClaimTemplate's. It stays unstructured, to keep the fields that are newer than the binary.
	Spec json.RawMessage `json:"spec,omitempty"`
}

// WrapEnvelope returns the envelope, without a namespace, for an object of a workspace.
func WrapEnvelope(workspace string, object *unstructured.Unstructured) (*corev1.Secret, error) {
	inner, data, err := split(object)
	if err != nil {
		return nil, err
	}
	inner.Labels, inner.Annotations = Travelling(object.GetLabels()), Travelling(object.GetAnnotations())
	encoded, err := json.Marshal(inner)
	if err != nil {
		return nil, err
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: EnvelopeName(workspace, object.GetNamespace(), object.GetKind(), object.GetName()),
			Labels: map[string]string{
				EnvelopeKindLabel:       object.GetKind(),
				workload.WorkspaceLabel: workspace,
				workload.NamespaceLabel: object.GetNamespace(),
			},
			Annotations: map[string]string{
				EnvelopeNameAnnotation:    object.GetName(),
				EnvelopeVersionAnnotation: object.GetResourceVersion(),
				contentAnnotation:         string(encoded),
			},
		},
		Type: corev1.SecretTypeOpaque,
		Data: data,
	}, nil
}

func split(object *unstructured.Unstructured) (content, map[string][]byte, error) {
	decode := func(into runtime.Object) error {
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
	}
	switch object.GetKind() {
	case "ConfigMap":
		var configMap corev1.ConfigMap
		err := decode(&configMap)
		inner, data := content{Immutable: configMap.Immutable, BinaryKeys: map[string]bool{}}, map[string][]byte{}
		for key, value := range configMap.Data {
			data[key] = []byte(value)
		}
		for key, value := range configMap.BinaryData {
			data[key], inner.BinaryKeys[key] = value, true
		}
		return inner, data, err
	case "Secret":
		var secret corev1.Secret
		err := decode(&secret)
		if secret.Type == corev1.SecretTypeServiceAccountToken {
			err = ErrToken
		}
		return content{Immutable: secret.Immutable, Type: secret.Type}, secret.Data, err
	case "ServiceAccount":
		var account corev1.ServiceAccount
		err := decode(&account)
		return content{ImagePullSecrets: account.ImagePullSecrets, AutomountToken: account.AutomountServiceAccountToken}, nil, err
	case ClaimTemplateKind:
		spec, err := json.Marshal(object.Object["spec"])
		return content{Spec: spec}, nil, err
	}
	return content{}, nil, fmt.Errorf("a %s cannot travel in an envelope", object.GetKind())
}

// Object is an object of Kubernetes.
type Object interface {
	metav1.Object
	runtime.Object
}

// OpenEnvelope returns the object that an envelope carries, without a namespace.
func OpenEnvelope(envelope *corev1.Secret) (Object, error) {
	var inner content
	if err := json.Unmarshal([]byte(envelope.Annotations[contentAnnotation]), &inner); err != nil {
		return nil, fmt.Errorf("envelope %s is damaged: %w", envelope.Name, err)
	}
	metadata := metav1.ObjectMeta{Name: envelope.Annotations[EnvelopeNameAnnotation], Labels: inner.Labels, Annotations: inner.Annotations}

	switch kind := envelope.Labels[EnvelopeKindLabel]; kind {
	case "ConfigMap":
		configMap := &corev1.ConfigMap{ObjectMeta: metadata, Immutable: inner.Immutable, Data: map[string]string{}, BinaryData: map[string][]byte{}}
		for key, value := range envelope.Data {
			if inner.BinaryKeys[key] {
				configMap.BinaryData[key] = value
			} else {
				configMap.Data[key] = string(value)
			}
		}
		return configMap, nil
	case "Secret":
		return &corev1.Secret{ObjectMeta: metadata, Immutable: inner.Immutable, Type: inner.Type, Data: maps.Clone(envelope.Data)}, nil
	case "ServiceAccount":
		return &corev1.ServiceAccount{ObjectMeta: metadata, ImagePullSecrets: inner.ImagePullSecrets, AutomountServiceAccountToken: inner.AutomountToken}, nil
	case ClaimTemplateKind:
		var spec map[string]any
		err := utiljson.Unmarshal(inner.Spec, &spec)
		template := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
		template.SetGroupVersionKind(ClaimTemplates.GroupVersion().WithKind(kind))
		template.SetName(metadata.Name)
		template.SetLabels(metadata.Labels)
		template.SetAnnotations(metadata.Annotations)
		return template, err
	default:
		return nil, fmt.Errorf("envelope %s carries the unknown kind %q", envelope.Name, kind)
	}
}

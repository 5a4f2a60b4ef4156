package protocol

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func wrap(t *testing.T, kind string, object client.Object) (*corev1.Secret, error) {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		t.Fatal(err)
	}
	source := &unstructured.Unstructured{Object: content}
	source.SetKind(kind)
	source.SetNamespace("default")
	source.SetFinalizers([]string{"example.com/hold"})
	source.SetOwnerReferences([]metav1.OwnerReference{{Name: "owner"}})
	source.SetAnnotations(map[string]string{"kcp.io/cluster": "ws", corev1.LastAppliedConfigAnnotation: "the whole object"})
	return WrapEnvelope("ws", source)
}

func TestRoundTripKeepsContentAndDropsTheWorkspacesMetadata(t *testing.T) {
	metadata := metav1.ObjectMeta{Name: "name", Labels: map[string]string{"app": "a"}}
	for kind, object := range map[string]client.Object{
		"ConfigMap":      &corev1.ConfigMap{ObjectMeta: metadata, Immutable: new(true), Data: map[string]string{"text": "é", "empty": ""}, BinaryData: map[string][]byte{"blob": {0xff}, "ascii": []byte("a")}},
		"Secret":         &corev1.Secret{ObjectMeta: metadata, Type: corev1.SecretTypeTLS, Data: map[string][]byte{"tls.key": {1}}},
		"ServiceAccount": &corev1.ServiceAccount{ObjectMeta: metadata, AutomountServiceAccountToken: new(false), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
	} {
		wrapped, err := wrap(t, kind, object)
		if err != nil || wrapped.Type != corev1.SecretTypeOpaque {
			t.Fatalf("wrapping a %s gave %v, %v", kind, wrapped, err)
		}
		opened, err := OpenEnvelope(wrapped)
		if diff := cmp.Diff(object, opened, cmpopts.EquateEmpty()); diff != "" || err != nil {
			t.Errorf("%s: %v (-sent +opened):\n%s", kind, err, diff)
		}
	}
}

func TestTokensDoNotTravel(t *testing.T) {
	if _, err := wrap(t, "Secret", &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken}); !errors.Is(err, ErrToken) {
		t.Errorf("got %v, want ErrToken", err)
	}
}

func TestAClaimTemplateKeepsFieldsThatAreNewerThanTheBinary(t *testing.T) {
	spec := map[string]any{"spec": map[string]any{"future": int64(1 << 60)}}
	wrapped, err := wrap(t, ClaimTemplateKind, &unstructured.Unstructured{Object: map[string]any{"spec": spec}})
	if err != nil {
		t.Fatal(err)
	}
	opened, err := OpenEnvelope(wrapped)
	if diff := cmp.Diff(spec, opened.(*unstructured.Unstructured).Object["spec"]); diff != "" || err != nil {
		t.Errorf("%v (-sent +opened):\n%s", err, diff)
	}
}

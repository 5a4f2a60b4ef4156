package sandbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DecodeManifests splits YAML or JSON documents into objects.
func DecodeManifests(data []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// RegisterWebhooks creates a webhook configuration that was written for a Service, pointed at a
// local server that uses the cluster's ServingCertificate.
func (c *Cluster) RegisterWebhooks(ctx context.Context, configuration *unstructured.Unstructured, server Address) error {
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if webhook, ok := webhook.(map[string]any); ok {
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{
				"url":      server.HTTPS() + path,
				"caBundle": base64.StdEncoding.EncodeToString(c.endpoint.authority.PEM),
			}
		}
	}
	return client.IgnoreAlreadyExists(c.Admin.Client.Create(ctx, configuration))
}

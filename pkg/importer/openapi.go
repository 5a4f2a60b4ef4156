package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/pkg/schema"
)

const (
	openAPIV2 = "openapi/v2"
	openAPIV3 = "openapi/v3"

	// openAPIGrace is how long a group that is missing from OpenAPI v3 is given to appear there.
	openAPIGrace = 2 * time.Second
)

var (
	errNotFound    = errors.New("not found")
	errNotModified = errors.New("not modified")
)

// An openAPI reads a cluster's OpenAPI for one poll. It fetches each document at most once, and none
// that has not changed. client-go's readers do neither, and keep megabytes between polls.
type openAPI struct {
	client *http.Client
	base   *url.URL

	// index gives the hashed URL of each v3 document. It is empty if the cluster has no v3.
	index     map[string]string
	rechecked bool
	documents map[string]stampedDocument
}

// A stampedDocument's stamp changes whenever its content does.
type stampedDocument struct {
	*schema.Document
	stamp string
}

func (o *openAPI) loadIndex(ctx context.Context) error {
	o.index = map[string]string{}
	data, _, err := o.get(ctx, openAPIV3, "")
	if errors.Is(err, errNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	var root struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	// Kubernetes 1.23 has a list here, and documents that are worse than its v2.
	if json.Unmarshal(data, &root) == nil {
		for name, document := range root.Paths {
			o.index[name] = document.ServerRelativeURL
		}
	}
	return nil
}

// document returns the document that describes a group version, or errNotModified if its stamp is
// still the one given.
func (o *openAPI) document(ctx context.Context, groupVersion runtimeschema.GroupVersion, have string) (stampedDocument, error) {
	name := path.Join("apis", groupVersion.String())
	if groupVersion.Group == "" {
		name = path.Join("api", groupVersion.Version)
	}
	if stamp, ok := o.index[name]; ok {
		if stamp != "" && stamp == have {
			return stampedDocument{}, errNotModified
		}
		document, err := o.load(ctx, path.Join(openAPIV3, name), "")
		return stampedDocument{document.Document, stamp}, err
	}

	document, err := o.load(ctx, openAPIV2, have)
	if err != nil || o.rechecked || len(o.index) == 0 {
		return document, err
	}
	// A new CRD can reach v2 first. v2 lacks its defaults and some of its types, and a published
	// schema would never get those back.
	o.rechecked = true
	select {
	case <-ctx.Done():
		return stampedDocument{}, ctx.Err()
	case <-time.After(openAPIGrace):
	}
	if err := o.loadIndex(ctx); err != nil {
		return stampedDocument{}, err
	}
	return o.document(ctx, groupVersion, have)
}

func (o *openAPI) load(ctx context.Context, name, etag string) (stampedDocument, error) {
	if document, ok := o.documents[name]; ok {
		return document, nil
	}
	data, etag, err := o.get(ctx, name, etag)
	if err != nil {
		return stampedDocument{}, err
	}
	document, err := schema.ParseDocument(data)
	if err != nil {
		return stampedDocument{}, fmt.Errorf("reading /%s: %w", name, err)
	}
	o.documents[name] = stampedDocument{document, etag}
	return o.documents[name], nil
}

func (o *openAPI) get(ctx context.Context, name, haveETag string) (data []byte, etag string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, o.base.JoinPath(name).String(), nil)
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Accept", "application/json")
	if haveETag != "" {
		request.Header.Set("If-None-Match", haveETag)
	}
	response, err := o.client.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close() //nolint:errcheck // The body has been read, or is not wanted.
	switch response.StatusCode {
	case http.StatusOK:
		data, err = io.ReadAll(io.LimitReader(response.Body, schema.MaxDocumentSize+1))
		return data, response.Header.Get("ETag"), err
	case http.StatusNotModified:
		return nil, "", errNotModified
	case http.StatusNotFound:
		return nil, "", fmt.Errorf("the cluster's /%s is %w", name, errNotFound)
	}
	return nil, "", fmt.Errorf("the cluster answers %s for /%s", response.Status, name)
}

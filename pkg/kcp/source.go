package kcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/net"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

const (
	servingDelay = time.Minute
	servingPoll  = 500 * time.Millisecond
	pageSize     = 500
)

// source lists and watches a resource as entries. It turns each object into one as it arrives: as
// unstructured objects, a list of 10,000 jobs would take several times the memory of the whole hub.
type source struct {
	client rest.Interface
	watch  Watch
	// trying hears of each request for a list, and tried how it went.
	trying func()
	tried  func(error)
}

// about directs a request to a resource.
func about(request *rest.Request, resource schema.GroupVersionResource) *rest.Request {
	if resource.Group == "" {
		return request.AbsPath("api", resource.Version).Resource(resource.Resource)
	}
	return request.AbsPath("apis", resource.Group, resource.Version).Resource(resource.Resource)
}

func (s source) open(ctx context.Context, options metav1.ListOptions) (io.ReadCloser, error) {
	options.LabelSelector = s.watch.selector
	return about(s.client.Get(), s.watch.Resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
}

// list waits without complaint for the few seconds that kcp takes to serve a new export or schema.
func (s source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	giveUp := time.After(servingDelay)
	for {
		s.trying()
		list, err := s.listWhole(ctx)
		s.tried(err)
		if !apierrors.IsNotFound(err) {
			return list, err
		}
		select {
		case <-time.After(servingPoll):
		case <-giveUp:
			return nil, err
		}
	}
}

// listWhole reads the latest state in pages, whatever the reflector has asked for. kcp sends a list from its cache in
// one piece, which a virtual workspace must first hold whole, and gives that up after a minute.
func (s source) listWhole(ctx context.Context) (runtime.Object, error) {
	if s.watch.selector != "" {
		// Few objects match, and for pages kcp would read all the others from etcd.
		return s.listPage(ctx, metav1.ListOptions{ResourceVersion: "0"})
	}
	whole, _, err := (&pager.ListPager{PageSize: pageSize, PageFn: s.listPage}).List(ctx, metav1.ListOptions{})
	return whole, err
}

func (s source) listPage(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	body, err := s.open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return readList(body, s.watch.MetadataOnly)
}

// readList fails on a list that is cut short, which would otherwise pass for one without its last objects.
func readList(body io.Reader, metadataOnly bool) (*internalversion.List, error) {
	list, decoder := &internalversion.List{}, json.NewDecoder(body)
	return list, within(decoder, '{', func() error {
		switch name, err := decoder.Token(); {
		case err != nil:
			return err
		case name == "metadata":
			return decoder.Decode(&list.ListMeta)
		case name != "items":
			return decoder.Decode(&json.RawMessage{})
		}
		return within(decoder, '[', func() error {
			var object fields
			if err := decoder.Decode(&object); err != nil {
				return err
			}
			e, err := newEntry(object, metadataOnly)
			list.Items = append(list.Items, e)
			return err
		})
	})
}

// within reads an object or an array, with one call for each of its members. It takes null for an empty array.
func within(decoder *json.Decoder, opening json.Delim, readMember func() error) error {
	switch token, err := decoder.Token(); {
	case err != nil, token == nil && opening == '[':
		return err
	case token != opening:
		return fmt.Errorf("the list has %v in place of %v", token, opening)
	}
	for decoder.More() {
		if err := readMember(); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func (s source) follow(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	options.Watch = true
	body, err := s.open(ctx, options)
	if net.IsProbableEOF(err) || net.IsTimeout(err) {
		// As with client-go's own watches, a broken connection is no reason to list again.
		return apiwatch.NewEmptyWatch(), nil
	}
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return apiwatch.NewStreamWatcher(&changes{body, json.NewDecoder(body), s.watch.MetadataOnly}, reporter), nil
}

// changes decodes a watch.
type changes struct {
	body         io.Closer
	decoder      *json.Decoder
	metadataOnly bool
}

func (c *changes) Decode() (apiwatch.EventType, runtime.Object, error) {
	var event struct {
		Type   apiwatch.EventType `json:"type"`
		Object fields             `json:"object"`
	}
	if err := c.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type != apiwatch.Error {
		e, err := newEntry(event.Object, c.metadataOnly)
		return event.Type, e, err
	}
	status := &metav1.Status{}
	encoded, err := json.Marshal(event.Object)
	if err == nil {
		err = json.Unmarshal(encoded, status)
	}
	return event.Type, status, err
}

func (c *changes) Close() { _ = c.body.Close() }

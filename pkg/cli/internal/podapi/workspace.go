package podapi

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/internal/tree"
)

// passOnTo returns the handler of all that is not about pods. It changes only the discovery of pods, and Jobs.
func passOnTo(address *url.URL, config *rest.Config) (http.Handler, error) {
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var edit func(object map[string]any)
		switch path := r.URL.Path; {
		case path == "/api" || path == "/apis":
			// In this older form, the resources of each group are a request of their own.
			r.Header.Set("Accept", "application/json")
		case path == "/api/v1":
			edit = addPodResources
		case jobsPath.MatchString(path):
			edit = addSelectors
			if err := removeSelector(w, r); err != nil {
				writeError(w, err)
				return
			}
		}
		proxy := &httputil.ReverseProxy{
			Transport:     transport,
			Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(address) },
			FlushInterval: -1,
			ErrorLog:      log.New(io.Discard, "", 0),
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				writeError(w, fmt.Errorf("the proxy cannot reach kcp: %w", err))
			},
		}
		if edit != nil {
			// The transport then asks for compression itself, and undoes it.
			r.Header.Del("Accept-Encoding")
			r.Header.Set("Accept", onlyJSON(r.Header.Get("Accept")))
			proxy.ModifyResponse = func(response *http.Response) error { editJSON(response, edit); return nil }
		}
		proxy.ServeHTTP(w, r)
	}), nil
}

// onlyJSON keeps those of the accepted types that are JSON, such as a table.
func onlyJSON(accepted string) string {
	isOther := func(mediaType string) bool {
		return !strings.HasPrefix(strings.TrimSpace(mediaType), "application/json")
	}
	return strings.Join(append(slices.DeleteFunc(strings.Split(accepted, ","), isOther), "application/json"), ",")
}

// editJSON edits each object of a successful answer as it comes. A watch has many.
func editJSON(response *http.Response, edit func(map[string]any)) {
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices {
		return
	}
	body := response.Body
	reader, writer := io.Pipe()
	go func() {
		in, out := json.NewDecoder(body), json.NewEncoder(writer)
		in.UseNumber()
		var err error
		for err == nil {
			var object map[string]any
			if err = in.Decode(&object); err == nil {
				edit(object)
				err = out.Encode(object)
			}
		}
		// An io.EOF ends the pipe well.
		writer.CloseWithError(err)
		_ = body.Close()
	}()
	response.Body, response.ContentLength = reader, -1
	response.Header.Del("Content-Length")
}

func addPodResources(list map[string]any) {
	resources := slices.DeleteFunc(tree.Objects(list, "resources"), func(resource map[string]any) bool {
		name, _ := resource["name"].(string)
		return name == "pods" || strings.HasPrefix(name, "pods/")
	})
	// With create, a tool gets as far as the refusal that says what to do instead.
	resources = append(resources, map[string]any{
		"name": "pods", "singularName": "pod", "namespaced": true, "kind": "Pod", "shortNames": []string{"po"}, "categories": []string{"all"},
		"verbs": []string{"create", "get", "list", "watch"},
	})
	for _, sub := range [][2]string{{"attach", "PodAttachOptions"}, {"exec", "PodExecOptions"}, {"portforward", "PodPortForwardOptions"}} {
		resources = append(resources, map[string]any{"name": "pods/" + sub[0], "singularName": "", "namespaced": true, "kind": sub[1], "verbs": []string{"create", "get"}})
	}
	list["resources"] = append(resources, map[string]any{"name": "pods/log", "singularName": "", "namespaced": true, "kind": "Pod", "verbs": []string{"get"}})
}

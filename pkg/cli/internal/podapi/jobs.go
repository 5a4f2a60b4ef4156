package podapi

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
)

// A cluster gives each Job a selector and the labels that go with it, and tools find its pods by those. A Job in a workspace has
// neither, and kubectl logs job/NAME would read some other job's pod. So the proxy adds them to what it reads, and takes them out
// of what it writes.

var jobsPath = regexp.MustCompile(`^/apis/batch/v1/(namespaces/[^/]+/)?jobs(/|$)`)

// maxBody is the most that an API server takes.
const maxBody = 3 << 20

var uidLabels = []string{batchv1.ControllerUidLabel, protocol.LegacyControllerUIDLabel}

// addSelectors takes a Job, a list of them, a table or a watch's event.
func addSelectors(object map[string]any) {
	for _, wrapper := range append(tree.Objects(object, "rows"), object) {
		if inner := tree.Object(wrapper, "object"); inner != nil {
			addSelectors(inner)
		}
	}
	for _, job := range append(tree.Objects(object, "items"), object) {
		spec, uid := tree.Object(job, "spec"), tree.Object(job, "metadata")["uid"]
		if spec == nil || uid == nil || spec["selector"] != nil {
			continue
		}
		spec["selector"] = map[string]any{"matchLabels": map[string]any{batchv1.ControllerUidLabel: uid}}
		for _, label := range uidLabels {
			tree.Ensure(spec, "template", "metadata", "labels")[label] = uid
		}
	}
}

// removeSelector undoes addSelectors in a request that has a whole Job. It leaves for kcp to judge what it cannot read.
func removeSelector(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodPut && r.Method != http.MethodPost {
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	if job := decodeJob(body, r.Header.Get("Content-Type")); job != nil {
		withoutSelector(job)
		if body, err = json.Marshal(job); err != nil {
			return err
		}
		r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return nil
}

// decodeJob takes protobuf too, which client-go sends for a kind that is built into Kubernetes.
func decodeJob(body []byte, contentType string) (job map[string]any) {
	if !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		decoder := json.NewDecoder(bytes.NewReader(body))
		if decoder.UseNumber(); decoder.Decode(&job) != nil {
			return nil
		}
		return job
	}
	typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil
	}
	typed.GetObjectKind().SetGroupVersionKind(*kind)
	job, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return job
}

func withoutSelector(job map[string]any) {
	spec := tree.Object(job, "spec")
	uid, isOurs := tree.Object(spec, "selector", "matchLabels")[batchv1.ControllerUidLabel].(string)
	if !isOurs || spec["manualSelector"] == true {
		return
	}
	delete(spec, "selector")
	labels := tree.Object(spec, "template", "metadata", "labels")
	for _, label := range uidLabels {
		if labels[label] == uid {
			delete(labels, label)
		}
	}
	if len(labels) == 0 {
		unstructured.RemoveNestedField(spec, "template", "metadata", "labels")
	}
}

package kcp

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/pack"
)

// entry is a cached object, which is never changed. It is kept as JSON, which takes a fraction of the
// memory of maps and gives every reader a copy of its own.
type entry struct {
	meta       metav1.ObjectMeta
	json       []byte
	seemsEnded bool
}

// fields is an object whose fields are still encoded.
type fields map[string]json.RawMessage

func newEntry(object fields, metadataOnly bool) (*entry, error) {
	e := &entry{}
	if err := json.Unmarshal(object["metadata"], &e.meta); err != nil {
		return nil, err
	}
	e.meta.ManagedFields = nil
	// This annotation repeats the whole object, a Secret's data included.
	delete(e.meta.Annotations, corev1.LastAppliedConfigAnnotation)
	if metadataOnly {
		return e, nil
	}
	e.seemsEnded = seemsEnded(&e.meta, object["status"])
	var err error
	if object["metadata"], err = json.Marshal(&e.meta); err != nil {
		return nil, err
	}
	e.json, err = json.Marshal(object)
	return e, err
}

// decodeInto reports whether there is an entry and it fits the value.
func (e *entry) decodeInto(value any) bool {
	return e != nil && kubejson.Unmarshal(e.json, value) == nil
}

func (e *entry) olderThan(other *entry) bool {
	return controller.Older(e.meta.ResourceVersion, other.meta.ResourceVersion)
}

func (e *entry) metadata() *metav1.ObjectMeta {
	if e == nil {
		return nil
	}
	return &e.meta
}

// These let a reflector take an entry for an object.

func (e *entry) GetObjectMeta() metav1.Object     { return &e.meta }
func (e *entry) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e *entry) DeepCopyObject() runtime.Object   { return e }

// slot is an entry as a store keeps it: packed if its object seems to have ended, and so will seldom be read again.
type slot struct {
	entry  *entry
	packed pack.Bytes
}

func slotOf(e *entry) slot {
	if e.seemsEnded {
		return slot{packed: pack.Compress(e.json)}
	}
	return slot{entry: e}
}

// open returns nil for the zero slot.
func (s slot) open() *entry {
	if s.packed == "" {
		return s.entry
	}
	e := &entry{json: s.packed.Expand(), seemsEnded: true}
	// newEntry has encoded it. The standard decoder would also take a tenant's own field "Metadata".
	utilruntime.Must(kubejson.Unmarshal(e.json, &struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}{&e.meta}))
	return e
}

// endings are the conditions by which a Job, a JobSet and a Workload say that they have ended.
var endings = []string{"Complete", "Completed", "Failed", "Finished"}

// seemsEnded decides only how an object is kept and when it is read, so a wrong answer costs memory or time and nothing else.
func seemsEnded(metadata *metav1.ObjectMeta, status json.RawMessage) bool {
	type condition struct{ Type, Status string }
	var shown struct{ Conditions []condition }
	// A status that is missing or malformed shows none.
	_ = json.Unmarshal(status, &shown)
	isEnding := func(c condition) bool {
		return c.Status == string(metav1.ConditionTrue) && slices.Contains(endings, c.Type)
	}
	return metadata.Annotations[workload.EndedAnnotation] != "" || slices.ContainsFunc(shown.Conditions, isEnding)
}

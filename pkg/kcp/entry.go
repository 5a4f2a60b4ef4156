package kcp

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jobferry/jobferry/internal/controller"
)

// entry is a cached object, which is never changed. It is kept as JSON, which takes a fraction of the
// memory of maps and gives every reader a copy of its own.
type entry struct {
	meta metav1.ObjectMeta
	json []byte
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

package kcp

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var jobs = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}

func version(t *testing.T, workspace, resourceVersion, content string) *entry {
	t.Helper()
	e, err := newEntry(fields{
		"spec": fmt.Appendf(nil, "%q", content),
		"metadata": fmt.Appendf(nil, `{"namespace": "default", "name": "same", "resourceVersion": %q, "annotations": {"kcp.io/cluster": %q},
			"ownerReferences": [{"name": "parent", "controller": true}]}`, resourceVersion, workspace),
	}, false)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestStore(t *testing.T) {
	var changes []string
	s := newStore(jobs, func(change Change) {
		changes = append(changes, fmt.Sprintf("%s %t>%t", change.Key.Workspace, change.Old != nil, change.New != nil))
	})
	expect := func(what string, want ...string) {
		t.Helper()
		if slices.Sort(changes); !slices.Equal(changes, want) {
			t.Errorf("%s gave the changes %q, want %q", what, changes, want)
		}
		changes = nil
	}

	s.replace([]*entry{version(t, "a", "9", "pruned"), version(t, "b", "9", "")}, listing{done: true})
	expect("one name in two workspaces", "a false>true", "b false>true")
	s.replace([]*entry{version(t, "a", "9", "whole")}, listing{done: true})
	expect("a list under a wider schema", "a true>true", "b true>false")
	s.refresh(version(t, "a", "11", "written"))
	s.put(version(t, "a", "10", "late"))
	s.put(version(t, "a", "11", "written"))
	expect("a write that overtakes the watch", "a true>true")
	s.refresh(version(t, "b", "12", ""))
	expect("a write to what is gone")

	if children := s.childrenOf(Key{"a", "default", "parent"}); !slices.Equal(children, []string{"same"}) {
		t.Errorf("got the children %v", children)
	}
	s.remove(Key{"a", "default", "same"})
	if len(s.entries)+len(s.children) > 0 {
		t.Errorf("an empty store keeps %v and %v", s.entries, s.children)
	}
}

func TestOnlyANotFoundThatNamesTheObjectIsProof(t *testing.T) {
	for err, want := range map[error]bool{
		apierrors.NewNotFound(jobs.GroupResource(), "job"):                                                       true,
		apierrors.NewNotFound(jobs.GroupResource(), ""):                                                          false,
		apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "job"):                               false,
		apierrors.NewForbidden(jobs.GroupResource(), "job", nil):                                                 false,
		apierrors.NewGenericServerResponse(http.StatusNotFound, "get", jobs.GroupResource(), "job", "", 0, true): false,
	} {
		if got := namesMissingObject(err, jobs, Key{Name: "job"}); got != want {
			t.Errorf("%v: got %t, want %t", err, got, want)
		}
	}
}

func TestAnObjectThatHasEndedIsPackedAndComesBackWhole(t *testing.T) {
	for status, isPacked := range map[string]bool{
		``:                 false,
		`{"conditions":7}`: false,
		`{"conditions":[{"type":"Complete","status":"False"}]}`:                                      false,
		`{"conditions":[{"type":"Suspended","status":"False"},{"type":"Complete","status":"True"}]}`: true,
		`{"conditions":[{"type":"Finished","status":"True"}]}`:                                       true,
	} {
		object := fields{"metadata": []byte(`{"name": "job", "resourceVersion": "2", "labels": {"a": "<b>"}, "annotations": {"kcp.io/cluster": "team"}}`)}
		// A schema may let any field through.
		object["Metadata"] = []byte(`5`)
		if status != "" {
			object["status"] = []byte(status)
		}
		e, err := newEntry(object, false)
		if err != nil {
			t.Fatal(err)
		}
		changes, key := 0, KeyOf(&e.meta)
		s := newStore(jobs, func(Change) { changes++ })
		s.put(e)
		s.put(e)
		if got := s.get(key); !reflect.DeepEqual(got, e) || changes != 1 || isPacked != (s.entries["team"][key].entry == nil) {
			t.Errorf("with the status %s there are %d changes, and the store has %+v; want it packed: %t", status, changes, got, isPacked)
		}
	}
}

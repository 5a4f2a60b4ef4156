package kcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	sent = `{"kind": "Secret", "data": {"key": "secret", "big": 9007199254740993}, "metadata": {"name": "a", "finalizers": ["f"],
		"managedFields": [{"manager": "m", "fieldsV1": {}}], "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "secret", "k": "v"}}}`
	kept     = `{"data":{"key":"secret","big":9007199254740993},"kind":"Secret","metadata":{"name":"a","annotations":{"k":"v"},"finalizers":["f"]}}`
	sentList = `{"apiVersion": "v1", "items": [` + sent + `, ` + sent + `], "metadata": {"resourceVersion": "7", "continue": "next"}, "extra": {"items": 1}}`
)

func TestReadList(t *testing.T) {
	for metadataOnly, want := range map[bool]string{false: kept, true: ""} {
		list, err := readList(strings.NewReader(sentList), metadataOnly)
		if err != nil || len(list.Items) != 2 || list.ResourceVersion != "7" || list.Continue != "next" {
			t.Fatalf("got %+v and %v", list, err)
		}
		if e := list.Items[1].(*entry); string(e.json) != want || len(e.meta.Annotations) != 1 || e.meta.ManagedFields != nil {
			t.Errorf("with metadataOnly %t the entry has %+v and %s", metadataOnly, e.meta, e.json)
		}
	}
	if list, err := readList(strings.NewReader(`{"items": null}`), false); err != nil || len(list.Items) > 0 {
		t.Errorf("an empty list gave %+v and %v", list, err)
	}
	for length := range len(sentList) {
		if _, err := readList(strings.NewReader(sentList[:length]), false); err == nil {
			t.Errorf("took a list that was cut short: %s", sentList[:length])
		}
	}
}

func FuzzReadList(f *testing.F) {
	for _, seed := range []string{sentList, `null`, `[]`, `{"items": {}}`, `{"items": [null]}`, `{"items": [{"metadata": null}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		list, err := readList(strings.NewReader(body), false)
		if err != nil {
			return
		}
		for _, item := range list.Items {
			if !json.Valid(item.(*entry).json) {
				t.Errorf("an entry holds %s", item.(*entry).json)
			}
		}
	})
}

func TestAWatchGivesEntriesAndErrors(t *testing.T) {
	body := strings.NewReader(`{"type": "DELETED", "object": ` + sent + `}
		{"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "status": "Failure", "reason": "Expired", "code": 410}}`)
	watch := &changes{decoder: json.NewDecoder(body)}
	if change, object, err := watch.Decode(); err != nil || change != apiwatch.Deleted || string(object.(*entry).json) != kept {
		t.Errorf("got %s of %+v and %v", change, object, err)
	}
	if change, object, err := watch.Decode(); err != nil || change != apiwatch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(object)) {
		t.Errorf("got %s of %+v and %v", change, object, err)
	}
	if _, _, err := watch.Decode(); !errors.Is(err, io.EOF) {
		t.Errorf("the watch ended with %v", err)
	}
}

func TestAResourceThatCannotBeListedIsUnwatchedUntilItCan(t *testing.T) {
	var isServed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isServed.Load() {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"items": []}`)
	}))
	defer server.Close()
	everywhere, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: server.URL}))
	if err != nil {
		t.Fatal(err)
	}
	f, later := &feed{}, time.Now().Add(time.Minute)
	var seen []bool
	tried := func(err error) {
		f.noteList(err)
		seen = append(seen, f.isUnwatched(time.Now()), f.isUnwatched(later))
		isServed.Store(true)
	}
	_, err = source{everywhere, Watch{Resource: bindingResource}, func() {}, tried}.list(t.Context(), metav1.ListOptions{})
	if want := []bool{false, true, false, false}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("got %v and %v, want %v", seen, err, want)
	}
}

func TestAListIsReadInPagesAndCountsOnlyIfItIsWhole(t *testing.T) {
	page := func(next string) reply {
		return reply{http.StatusOK, fmt.Sprintf(`{"metadata": {"resourceVersion": "7", "continue": %q}, "items": [%s]}`, next, sent)}
	}
	expired := reply{http.StatusGone, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`}
	for name, c := range map[string]struct {
		selector string
		// replies is keyed by the query.
		replies map[string]reply
		// items is 0 if the list fails.
		items int
	}{
		"one page":          {"", map[string]reply{"limit=500": page("")}, 1},
		"three":             {"", map[string]reply{"limit=500": page("b"), "continue=b&limit=500": page("c"), "continue=c&limit=500": page("")}, 3},
		"a page is too old": {"", map[string]reply{"limit=500": page("b"), "continue=b&limit=500": expired}, 0},
		"a few that match":  {"rare", map[string]reply{"labelSelector=rare&resourceVersion=0": page("")}, 1},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			cmp.Or(c.replies[r.URL.RawQuery], reply{code: http.StatusBadRequest}).ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		everywhere, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: server.URL}))
		if err != nil {
			t.Fatal(err)
		}
		whole, err := source{client: everywhere, watch: Watch{Resource: jobs, selector: c.selector}}.listWhole(t.Context())
		list, _ := whole.(*internalversion.List)
		if c.items == 0 {
			if !apierrors.IsResourceExpired(err) {
				t.Errorf("%s: got %v", name, err)
			}
		} else if err != nil || len(list.Items) != c.items || list.ResourceVersion != "7" || list.Continue != "" {
			t.Errorf("%s: got %+v and %v, want %d items", name, list, err, c.items)
		}
	}
}

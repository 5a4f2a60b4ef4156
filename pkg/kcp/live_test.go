package kcp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
)

// reply is a status code and a body.
type reply struct {
	code int
	body string
}

func (r reply) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.code)
	fmt.Fprint(w, r.body)
}

func bindingsIn(workspaces ...string) reply {
	var items []string
	for _, workspace := range workspaces {
		items = append(items, fmt.Sprintf(`{"metadata": {"annotations": {"kcp.io/cluster": %q}}}`, workspace))
	}
	return reply{http.StatusOK, `{"apiVersion": "apis.kcp.io/v1alpha1", "kind": "APIBindingList", "items": [` + strings.Join(items, ",") + `]}`}
}

func newTestTenants() *Tenants {
	return &Tenants{config: &rest.Config{}, httpClient: &http.Client{}}
}

// addShard follows a shard that gives one reply about its bindings, and another to any other request. Its cache is empty.
func addShard(t *testing.T, tenants *Tenants, other, bindings reply) *shard {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/apibindings") {
			bindings.ServeHTTP(w, r)
		} else {
			other.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s := &shard{tenants: tenants, url: server.URL, guarded: tenants.httpClient, feeds: map[schema.GroupVersionResource]*feed{}}
	s.boundWorkspaces.Read = s.listBoundWorkspaces
	tenants.shards = append(tenants.shards, s)
	return s
}

// cache fills a shard's cache with one object of a resource in each workspace.
func (s *shard) cache(t *testing.T, resource schema.GroupVersionResource, workspaces ...string) {
	t.Helper()
	var entries []*entry
	for _, workspace := range workspaces {
		entries = append(entries, version(t, workspace, "1", ""))
	}
	s.feed(resource).replace(entries, listing{done: true})
}

var (
	teamJob   = Key{Workspace: "team", Namespace: "default", Name: "same"}
	jobExists = reply{http.StatusOK, `{"apiVersion": "batch/v1", "kind": "Job"}`}
	jobIsGone = reply{http.StatusNotFound, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404,
		"details": {"name": "same", "kind": "jobs"}}`}
)

func verdict(err error) string {
	switch {
	case err == nil:
		return "exists"
	case apierrors.IsNotFound(err):
		return "deleted"
	}
	return "unproven"
}

func TestWhichAnswersOfTheRecordedShardProveADeletion(t *testing.T) {
	notFound, forbidden, down := reply{code: http.StatusNotFound}, reply{code: http.StatusForbidden}, reply{code: http.StatusBadGateway}
	for name, test := range map[string]struct {
		job, bindings reply
		want          string
	}{
		"the job":                              {jobExists, bindingsIn(), "exists"},
		"a NotFound that names the job":        {jobIsGone, down, "deleted"},
		"a bare 404, and no binding":           {notFound, bindingsIn("other"), "deleted"},
		"a 403, and no binding":                {forbidden, bindingsIn(), "deleted"},
		"a bare 404, and a binding":            {notFound, bindingsIn("team"), "unproven"},
		"a 404 to everything":                  {notFound, notFound, "unproven"},
		"a 403 to everything":                  {forbidden, forbidden, "unproven"},
		"a failure, whatever the bindings are": {down, bindingsIn(), "unproven"},
	} {
		tenants := newTestTenants()
		recorded := addShard(t, tenants, test.job, test.bindings)
		if _, err := tenants.ReadRecorded(t.Context(), recorded.url, jobs, teamJob); verdict(err) != test.want {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
	}
}

func TestAnotherShardProvesNothingUntilTheRecordedOneIsRetired(t *testing.T) {
	for name, test := range map[string]struct {
		recorded string
		retired  []string
		// shown is what the other shard has listed, or nil if it has not.
		shown []string
		reply reply
		want  string
	}{
		"the recorded shard is not followed": {beta, nil, []string{"other"}, jobIsGone, "unproven"},
		"no shard is recorded":               {"", nil, []string{"other"}, jobIsGone, "unproven"},
		"a third shard is retired":           {beta, []string{gamma, ""}, []string{"other"}, jobIsGone, "unproven"},
		"the recorded shard is retired":      {beta, []string{beta}, []string{"other"}, jobExists, "deleted"},
		"the unknown shard is retired":       {"", []string{""}, []string{"other"}, jobExists, "deleted"},
		"it may be back at another address":  {beta, []string{beta}, nil, jobIsGone, "unproven"},
		"it is back at another address":      {beta, []string{beta}, []string{"team"}, jobExists, "exists"},
	} {
		tenants := newTestTenants()
		tenants.SetShardRecords(ShardRecords{Retired: sets.New(test.retired...)})
		other := addShard(t, tenants, test.reply, bindingsIn(test.shown...))
		if test.shown != nil {
			other.cache(t, bindingResource, test.shown...)
		}
		if _, err := tenants.ReadRecorded(t.Context(), test.recorded, jobs, teamJob); verdict(err) != test.want {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
		if _, err := tenants.Read(t.Context(), jobs, teamJob); apierrors.IsNotFound(err) {
			t.Errorf("%s: a read without a record proved a deletion", name)
		}
	}
}

func TestAFailedReadListsNoBindingsWhileTheCacheShowsOne(t *testing.T) {
	for _, code := range []int{http.StatusNotFound, http.StatusForbidden, http.StatusTooManyRequests} {
		tenants := newTestTenants()
		s := addShard(t, tenants, reply{code: code}, bindingsIn())
		s.cache(t, bindingResource, "team")
		s.boundWorkspaces.Read = func(context.Context) (sets.Set[string], error) {
			t.Errorf("a %d led to a list of all bindings", code)
			return nil, nil
		}
		if _, err := tenants.Read(t.Context(), jobs, teamJob); verdict(err) != "unproven" {
			t.Errorf("a %d gave %v", code, err)
		}
	}
}

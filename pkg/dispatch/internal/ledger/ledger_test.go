package ledger

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

func TestTheLedgerNeverGoesBack(t *testing.T) {
	l := New(nil, nil, func(_, _ *workload.Assignment) {})
	version := func(uid types.UID, resourceVersion string) *workload.Assignment {
		return &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Name: "job-1", UID: uid, ResourceVersion: resourceVersion}}
	}
	for _, c := range []struct {
		name string
		tell func(*workload.Assignment)
		a    *workload.Assignment
		want string
	}{
		{"the hub's own write", l.Put, version("first", "2"), "2"},
		{"the watch, which lags", l.Put, version("first", "1"), "2"},
		{"the deletion", l.Drop, version("first", "4"), ""},
		{"a late answer", l.Put, version("first", "3"), ""},
		{"another of that name", l.Put, version("second", "5"), "5"},
		{"the first one's deletion again", l.Drop, version("first", "4"), "5"},
	} {
		c.tell(c.a)
		var got string
		for _, a := range l.Of(nil, tenant.SourceOf(c.a)) {
			got += a.ResourceVersion
		}
		if got != c.want || l.HasAny(nil, "") != (c.want != "") {
			t.Errorf("after %s: it has %q, want %q", c.name, got, c.want)
		}
	}
}

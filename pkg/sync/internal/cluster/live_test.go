package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestOnlyANotFoundThatNamesTheObjectProvesThatItIsGone(t *testing.T) {
	const status = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404, "details": %s}`
	for name, c := range map[string]struct {
		contentType, body string
		proves            bool
	}{
		"the API server's":                {"application/json", fmt.Sprintf(status, `{"name": "mine", "kind": "pods"}`), true},
		"one about the namespace":         {"application/json", fmt.Sprintf(status, `{"name": "there", "kind": "namespaces"}`), false},
		"one about an unserved API":       {"application/json", fmt.Sprintf(status, `{}`), false},
		"a proxy's":                       {"text/html", "<h1>404 Not Found</h1>", false},
		"a gateway's, in its own JSON":    {"application/json", `{"message": "no route matched"}`, false},
		"a load balancer's, with no body": {"text/plain", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, c.body)
			}))
			defer server.Close()
			cluster := &Cluster{dynamic: dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL})}

			if object, err := cluster.Read(t.Context(), Pods, "there", "mine"); object != nil || (err == nil) != c.proves {
				t.Errorf("Read: got %v and %v", object, err)
			}
			if err := cluster.Delete(t.Context(), Pods, &metav1.ObjectMeta{Namespace: "there", Name: "mine"}); (err == nil) != c.proves {
				t.Errorf("Delete: got %v", err)
			}
			if _, err := cluster.List(t.Context(), Pods, "there", nil); err == nil {
				t.Error("List: a 404 has passed for an empty list")
			}
		})
	}
}

func TestObstacleOf(t *testing.T) {
	forbidden := func(causes ...metav1.StatusCause) error {
		err := apierrors.NewForbidden(Pods.GroupResource(), "mine", io.EOF)
		err.ErrStatus.Details.Causes = causes
		return err
	}
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"no error":                   {nil, "retry"},
		"an outage":                  {apierrors.NewServiceUnavailable("down"), "retry"},
		"a terminating namespace":    {forbidden(metav1.StatusCause{Type: corev1.NamespaceTerminatingCause}), "retry"},
		"a policy":                   {fmt.Errorf("creating: %w", forbidden()), "refuse"},
		"a dropped field":            {Discards([]string{"spec.x"}), "refuse"},
		"a name that is being freed": {fmt.Errorf("creating: %w", Owner("this").NameTaken("Job", nil)), "wait"},
	} {
		got := "retry"
		if obstacle := ObstacleOf(c.err); obstacle != nil {
			got = map[bool]string{true: "refuse", false: "wait"}[obstacle.Refusal]
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestRecheckAfter(t *testing.T) {
	for lasted, want := range map[time.Duration]time.Duration{0: time.Second, 20 * time.Second: 10 * time.Second, time.Hour: 30 * time.Second} {
		if got := RecheckAfter(lasted); got != want {
			t.Errorf("after %s: got %s, want %s", lasted, got, want)
		}
	}
}

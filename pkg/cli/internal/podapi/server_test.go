package podapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestTheGuardKeepsARequestInItsWorkspace(t *testing.T) {
	s := &Server{prefix: "/clusters/root:a", token: "secret"}
	guarded := s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.EscapedPath(), r.Header.Get("Authorization"))
	}))
	for _, test := range []struct{ authorization, path, want string }{
		{"Bearer secret", "/clusters/root:a/api/v1", "/api/v1"},
		{"bearer secret", "/api/v1/", "/api/v1"},
		{"Bearer secret", "/clusters/root:a", "/"},
		{"Bearer secret", "/clusters/root:ab/api", "403"},
		{"Bearer secret", "/clusters/root:a/%2e%2e/root:b/api", "403"},
		{"Bearer secret", "/api/../clusters/root:b/api", "403"},
		{"Bearer other", "/version", "401"},
		{"", "/version", "401"},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, test.path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", test.authorization)
		guarded.ServeHTTP(answer, request)
		if answer.Body.String() != test.want && fmt.Sprint(answer.Code) != test.want {
			t.Errorf("%+v: got %d %s", test, answer.Code, answer.Body)
		}
	}
}

func TestAJobGetsItsSelectorAndLosesItAgain(t *testing.T) {
	const (
		plain    = `{"metadata":{"uid":"1"},"spec":{"template":{"metadata":{}}}}`
		labelled = `{"metadata":{"uid":"1"},"spec":{"template":{"metadata":{"labels":{"a":"b"}}}}}`
		manual   = `{"metadata":{"uid":"1"},"spec":{"manualSelector":true,"selector":{"matchLabels":{"batch.kubernetes.io/controller-uid":"2"}}}}`
	)
	for _, stored := range []string{plain, labelled, manual} {
		for _, wrapping := range []string{"%s", `{"items":[%s]}`, `{"object":%s}`, `{"object":{"rows":[{"object":%s}]}}`} {
			answer := decodeJob(fmt.Appendf(nil, wrapping, stored), "")
			addSelectors(answer)
			if read, _ := json.Marshal(answer); !strings.Contains(string(read), `"selector"`) {
				t.Errorf("%s has no selector", read)
			}
		}
		job := decodeJob([]byte(stored), "")
		addSelectors(job)
		withoutSelector(job)
		if written, _ := json.Marshal(job); string(written) != stored {
			t.Errorf("%s comes back as %s", stored, written)
		}
	}
}

func TestALogThatBreaksOffGoesOnWithoutARepeat(t *testing.T) {
	const first, second, third = "2030-01-01T00:00:01Z a\n", "2030-01-01T00:00:01Z b\n", "2030-01-01T00:00:02Z c"
	for want, w := range map[string]*logWriter{
		"a\nb\nc": {},
		"a\nb":    {room: new(int64(3))},
		"2030-01-01T00:00:01.000000000Z a\n2030-01-01T00:00:01.000000000Z b\n2030-01-01T00:00:02.000000000Z c": {withTimestamps: true},
	} {
		var got strings.Builder
		w.to, w.isFull = &got, func() {}
		broken := w.copy(io.NopCloser(io.MultiReader(strings.NewReader(first+second[:10]), iotest.ErrReader(io.ErrUnexpectedEOF))))
		ended := w.copy(io.NopCloser(strings.NewReader(first + second + third)))
		if diff := cmp.Diff(want, got.String()); diff != "" || broken == nil || ended != nil {
			t.Errorf("with %v and %v (-want +got):\n%s", broken, ended, diff)
		}
	}
}

func FuzzParseOptions(f *testing.F) {
	for _, seed := range []string{"follow=1&tailLines=3&sinceTime=2030-01-01T00:00:00Z", "limitBytes=-1", "fieldSelector=spec.secret=a", "watch=true&labelSelector=a+in+(b)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, parameters string) {
		request := &http.Request{URL: &url.URL{RawQuery: parameters}}
		if options, err := parseLogOptions(request.URL.Query()); err == nil && options.LimitBytes != nil && *options.LimitBytes < 0 {
			t.Errorf("it takes the limit %d", *options.LimitBytes)
		}
		q, err := parseQuery(request, &corev1.Pod{})
		if err != nil && statusOf(err).Code != http.StatusBadRequest {
			t.Errorf("%v is not a bad request", err)
		}
		if err == nil && q.selects(nil) {
			t.Error("it selects what does not exist")
		}
	})
}

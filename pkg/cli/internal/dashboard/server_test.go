package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

const (
	markup   = `"'><script>alert(1)</script>`
	aJobPage = "job?namespace=default&type=job&name=train&uid=1"
)

// hostileSource has markup in every text that the pages show, and fails each call with err if that is set.
type hostileSource struct {
	err error

	mu      sync.Mutex
	actions []string
}

func hostileJob() fleetlist.Job {
	start := &workload.ExpectedStart{Message: markup, Reservation: &workload.ReservedNodes{Target: markup, Nodes: 1}}
	return fleetlist.Job{WorkspacePath: markup, FleetJob: relay.FleetJob{
		Source:    workload.Source{Workspace: markup, Kind: markup, Namespace: markup, Name: markup, UID: "1"},
		Submitter: markup, Queue: markup, Cluster: markup, State: markup, Reason: markup, Message: markup, ExpectedStart: start, Position: 1, Completions: 2,
		Requests: corev1.ResourceList{markup: resource.MustParse("1")},
	}}
}

func (s *hostileSource) Jobs(_ context.Context, warn Warn, _ string) ([]fleetlist.Job, error) {
	warn(markup)
	return []fleetlist.Job{hostileJob()}, s.err
}

func (s *hostileSource) Job(context.Context, Warn, JobRef) (Job, error) {
	explanation := workload.Explanation{
		Warnings: []string{markup}, Targets: []workload.TargetVerdict{{Name: markup, Reason: markup}}, Quota: []workload.QuotaNeed{{PodSet: markup, Flavor: markup}},
	}
	events := []corev1.Event{{Type: markup, Reason: markup, Message: markup, Count: 2}}
	return Job{Job: hostileJob(), Explanation: explanation, LastStop: markup, LastFailure: markup, Events: events, Manifest: markup}, s.err
}

func (s *hostileSource) History(context.Context, Warn, history.JobsQuery) (accounts.Jobs, error) {
	run := history.Run{RunID: history.RunID{Cluster: markup}, Started: noon, Ended: noon.Add(time.Hour)}
	story := history.Summary{
		Job: history.Job{Name: markup, UID: "1"}, Submitter: markup, Reason: markup, Started: noon, RunCount: 2, Runs: []history.Run{run},
		Timeline: []history.Moment{{Event: history.Event{Action: history.ActionStarted, Cause: markup, Detail: markup}, Run: run.RunID}},
	}
	return accounts.Jobs{Items: []accounts.Job{{Summary: story, WorkspacePath: markup}}}, s.err
}

func hostileGroup(by []history.Dimension) accounts.Grouping {
	group := accounts.Grouping{Group: map[history.Dimension]string{}}
	for _, dimension := range by {
		group.Group[dimension] = "=" + markup
	}
	return group
}

func (s *hostileSource) Usage(_ context.Context, _ Warn, q history.UsageQuery) (accounts.Usage, error) {
	return accounts.Usage{By: q.By, Items: []accounts.UsageItem{{Grouping: hostileGroup(q.By), Resource: markup, Unit: markup, Hours: 2, BorrowedHours: 1}}}, s.err
}

func (s *hostileSource) Waits(_ context.Context, _ Warn, q history.UsageQuery) (accounts.Waits, error) {
	return accounts.Waits{By: q.By, Items: []accounts.WaitItem{{Grouping: hostileGroup(q.By), Waiting: history.Waiting{Jobs: 1}}}}, s.err
}

func (s *hostileSource) Queues(context.Context, Warn, string) (Queues, error) {
	queue := overview.Queue{Name: markup, Cohort: markup, State: markup, Message: markup, Resources: []overview.Usage{{Flavor: markup, Name: markup}}}
	return Queues{Queues: []overview.Queue{queue}, LocalQueues: map[string][]string{markup: {markup}}}, s.err
}

func (s *hostileSource) Fleet(context.Context, Warn) (Fleet, error) {
	cluster := overview.Cluster{Name: markup, Message: markup, Version: markup, Restrictions: []string{markup}, Resources: []overview.Room{{Name: markup}}}
	nodes := workload.NodeGroup{
		Labels: map[string]string{corev1.LabelHostname: markup}, Allocatable: corev1.ResourceList{markup: resource.MustParse("1")}, Nodes: []workload.FreeNodes{{Count: 1}},
	}
	return Fleet{
		Clusters: []Cluster{{cluster, &workload.Capacity{NodeGroups: []workload.NodeGroup{nodes}}}},
		Kinds:    []kindreport.Kind{{Kind: markup, Clusters: []kindreport.Cluster{{Name: markup, Missing: markup}}}},
	}, s.err
}

func (s *hostileSource) Doctor(context.Context, Warn) ([]Check, error) {
	return []Check{{markup, markup, markup, markup}, {markup, markup, markup, ""}}, s.err
}

func (s *hostileSource) Pods(context.Context, Warn, JobRef) ([][]string, error) {
	return [][]string{{markup, markup}, {markup, markup}}, s.err
}

func (s *hostileSource) Logs(_ context.Context, _ JobRef, _ LogChoice, text, notes io.Writer) error {
	fmt.Fprint(notes, "A note\n")
	fmt.Fprint(text, "\x1b[31m<b>\x1b[0m\xff\n")
	return s.err
}

func (s *hostileSource) act(action string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.actions = append(s.actions, action)
	return s.err
}

func (s *hostileSource) done() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.actions, "; ")
}

func (s *hostileSource) Delete(context.Context, JobRef) error { return s.act("delete") }

func (s *hostileSource) SetPaused(_ context.Context, _ JobRef, paused bool) error {
	return s.act(fmt.Sprint("paused ", paused))
}

func (s *hostileSource) Stop(_ context.Context, _ JobRef, reason string, requeue bool) error {
	return s.act(fmt.Sprint("stop ", reason, " ", requeue))
}

func serve(t *testing.T, source Source, isProvider bool) string {
	t.Helper()
	s, err := Start(t.Context(), Options{Source: source, Viewer: Viewer{Workspace: "root:a", IsProvider: isProvider}, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return s.URL()
}

// ask takes headers as names and values. It posts a form that is not empty, and asks again while the page is being read.
func ask(t *testing.T, address, form string, headers ...string) (status int, body string) {
	t.Helper()
	method := http.MethodGet
	if form != "" {
		method, headers = http.MethodPost, append(headers, "Content-Type", "application/x-www-form-urlencoded")
	}
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		t.Fatal(err)
	}
	if form == "" && strings.Contains(string(text), "data-reading") {
		return ask(t, address, form, headers...)
	}
	return response.StatusCode, string(text)
}

func TestTextStaysText(t *testing.T) {
	typed := url.QueryEscape(markup)
	pages := []string{"jobs", "jobs?show=past", "jobs?queue=" + typed, aJobPage + "&pod=" + typed, "queues", "usage", "usage?resource=" + typed}
	for isProvider, pages := range map[bool][]string{false: pages, true: append(pages, "fleet")} {
		address := serve(t, &hostileSource{}, isProvider)
		for _, page := range pages {
			status, body := ask(t, address+page, "")
			if status != http.StatusOK || strings.Contains(body, "<script>") || !strings.Contains(body, "&lt;script&gt;") {
				t.Errorf("%s, for the provider %t, has the status %d and is:\n%s", page, isProvider, status, body)
			}
		}
	}

	address := serve(t, &hostileSource{}, false)
	for _, file := range []string{"usage.csv", "waits.csv"} {
		if _, body := ask(t, address+file, ""); !strings.Contains(body, "\n\"'=") {
			t.Errorf("%s has a formula:\n%s", file, body)
		}
	}
	want := `{"note":"A note\n"}` + "\n" + `{"text":"\u003cb\u003e\ufffd\n"}` + "\n" + `{"note":"End of the logs.\n"}` + "\n"
	if _, body := ask(t, address+strings.Replace(aJobPage, "job", "logs", 1), ""); body != want {
		t.Errorf("the logs are:\n%s", body)
	}
}

func TestWhoIsAnswered(t *testing.T) {
	source := &hostileSource{}
	address := serve(t, source, false)
	root, _ := url.Parse(address)
	origin := "http://" + root.Host
	for _, tc := range []struct {
		name, address, form string
		headers             []string
		want                int
	}{
		{"no token", origin + "/jobs", "", nil, http.StatusForbidden},
		{"no token, for a file", origin + "/static/main.js", "", nil, http.StatusForbidden},
		{"part of the token", address[:len(address)-2] + "/jobs", "", nil, http.StatusForbidden},
		{"a name that resolves to loopback", address, "", []string{"Host", "example.com:" + root.Port()}, http.StatusForbidden},
		{"a tunnel's port", address + "jobs", "", []string{"Host", "localhost:1"}, http.StatusOK},
		{"another origin's script", address + "jobs", "", []string{"Origin", "https://example.com"}, http.StatusForbidden},
		{"another site's frame", address + "jobs", "", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"}, http.StatusForbidden},
		{"the file that opens the browser", address, "", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, http.StatusOK},
		{"another port's form", address + aJobPage, "action=delete", []string{"Origin", "http://127.0.0.1:1"}, http.StatusForbidden},
		{"a form that hides its origin", address + aJobPage, "action=delete", []string{"Origin", "null"}, http.StatusForbidden},
		{"another site's form", address + aJobPage, "action=delete", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"}, http.StatusForbidden},
		{"an action in a GET", address + aJobPage + "&action=delete", "", nil, http.StatusOK},
		{"the provider's action", address + aJobPage, "action=stop&reason=x", nil, http.StatusBadRequest},
		{"a huge form", address + aJobPage, "action=delete&x=" + strings.Repeat("x", maxForm), nil, http.StatusBadRequest},
		{"its own form", address + aJobPage, "action=pause", []string{"Origin", origin, "Sec-Fetch-Site", "same-origin"}, http.StatusOK},
	} {
		if status, body := ask(t, tc.address, tc.form, tc.headers...); status != tc.want {
			t.Errorf("%s gets %d, want %d: %.200s", tc.name, status, tc.want, body)
		}
	}
	if got := source.done(); got != "paused true" {
		t.Errorf("the actions were %q", got)
	}
}

func TestProblems(t *testing.T) {
	for _, tc := range []struct {
		err    error
		status int
		says   string
	}{
		{ErrNoHub, http.StatusServiceUnavailable, "The hub is not answering"},
		{fmt.Errorf("listing: %w", apierrors.NewForbidden(schema.GroupResource{Resource: "jobs"}, "", errors.New("no"))), http.StatusForbidden, "You lack a right"},
		{apierrors.NewUnauthorized("expired"), http.StatusForbidden, "Renew your kubeconfig"},
		{errors.New("connection refused"), http.StatusBadGateway, "Connection refused"},
	} {
		for _, isProvider := range []bool{false, true} {
			address := serve(t, &hostileSource{err: tc.err}, isProvider)
			for _, page := range []string{"jobs", "jobs?show=past", aJobPage, "queues", "usage", "usage.csv"} {
				if status, body := ask(t, address+page, ""); status != tc.status || !strings.Contains(body, tc.says) {
					t.Errorf("with %v, %s has the status %d and is:\n%s", tc.err, page, status, body)
				}
			}
		}
	}

	address := serve(t, &hostileSource{}, true)
	for page, says := range map[string]string{
		"jobs?sort=colour": "Cannot sort by", "jobs?page=0": "pages count from 1", "jobs?state=Done": "choose from", "jobs?namespace=a/b": "cannot name a namespace",
		"usage?since=soon": "write a duration", "usage?since=1d&until=2d": "must be later than", "job?name=train": "choose a job from the list",
	} {
		if status, body := ask(t, address+page, ""); status != http.StatusBadRequest || !strings.Contains(body, says) {
			t.Errorf("%s has the status %d and is:\n%s", page, status, body)
		}
	}
}

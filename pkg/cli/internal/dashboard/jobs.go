package dashboard

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

// maxSuggestions bounds what a filter's field offers.
const maxSuggestions = 200

type jobsPage struct {
	*frame
	Query jobsQuery
	Jobs  part[selection]
	// Known counts the jobs before the page's filters, and IsCut says that the history has earlier ones.
	Known int
	IsCut bool
	// Suggestions has the values that occur, by the name of their filter.
	Suggestions map[string][]string
	// resource is the one by which requests are sorted.
	resource string
}

func (s *Server) showJobs(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "jobs", "Jobs")
	defer cancel()
	page := &jobsPage{frame: f}
	var jobs []listed
	var err error
	switch page.Query, err = parseJobsQuery(f.query, s.Viewer, f.Now); {
	case err != nil:
		page.Jobs.Problem = badRequest(err)
	case page.Query.IsPast:
		past := take(f, s.memos.past.begin(pastQuestion{page.Query.Filter, page.Query.askedPeriod, page.Query.State}))
		jobs, page.IsCut = listPast(past.Value.Items), past.Value.More
		page.Jobs.IsRead, page.Jobs.Problem = past.IsRead, past.Problem
	default:
		live := take(f, s.memos.jobs.begin(page.Query.Namespace))
		jobs = listLive(live.Value)
		page.Jobs.IsRead, page.Jobs.Problem = live.IsRead, live.Problem
	}
	if page.Jobs.IsRead {
		page.Jobs.Value, page.Known = page.Query.choose(jobs, f.Now), len(jobs)
		page.suggestFrom(jobs)
	}
	render(w, "jobs.html", page.Jobs.Problem, page)
}

func listLive(jobs []fleetlist.Job) []listed {
	rows := make([]listed, len(jobs))
	for i := range jobs {
		rows[i].Job = &jobs[i]
	}
	return rows
}

func listPast(jobs []accounts.Job) []listed {
	rows := make([]listed, len(jobs))
	for i := range jobs {
		rows[i] = listed{Job: asListed(&jobs[i]), Past: &jobs[i].Summary}
	}
	return rows
}

func asListed(job *accounts.Job) *fleetlist.Job {
	return &fleetlist.Job{WorkspacePath: job.WorkspacePath, FleetJob: relay.FleetJob{
		Source:    workload.Source{Workspace: job.Workspace, Namespace: job.Namespace, Kind: job.Kind, Name: job.Name, UID: job.UID},
		Submitter: job.Submitter, Created: job.Created, Queue: job.Queue, Priority: job.Priority, Cluster: job.Cluster,
		State: job.State, Reason: job.Reason, Deleted: job.Deleted,
	}}
}

func (p *jobsPage) suggestFrom(jobs []listed) {
	workspaces, namespaces, submitters := sets.New[string](), sets.New[string](), sets.New[string]()
	queues, clusters, resources := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, job := range jobs {
		workspaces.Insert(job.WorkspacePath)
		namespaces.Insert(job.Namespace)
		submitters.Insert(job.Submitter)
		queues.Insert(job.Queue)
		clusters.Insert(job.Cluster)
		for name := range job.Requests {
			resources.Insert(string(name))
		}
	}
	p.resource, p.Suggestions = mainResource(sets.List(resources)), map[string][]string{}
	for filter, values := range map[string]sets.Set[string]{"workspace": workspaces, "namespace": namespaces, "submitter": submitters, "queue": queues, "cluster": clusters} {
		sorted := sets.List(values.Delete(""))
		p.Suggestions[filter] = sorted[:min(len(sorted), maxSuggestions)]
	}
}

// field is one of the filter's.
type field struct{ Name, Label, Value, Placeholder string }

// Fields has only those that the viewer's list can be filtered by.
func (p *jobsPage) Fields() (fields []field) {
	add := func(name, label, placeholder string) {
		fields = append(fields, field{name, label, p.Asked(name), placeholder})
	}
	add("name", "Name", "Any part")
	if p.IsProvider {
		add("workspace", "Workspace", "")
	}
	add("namespace", "Namespace", p.OnlyNamespace)
	if p.IsProvider || p.Query.IsPast {
		add("submitter", "Submitter", "")
	}
	add("queue", "Queue", "")
	add("cluster", "Cluster", "")
	if p.Query.IsPast {
		add("since", "Since", "7d, or a date")
		add("until", "Until", "now")
	}
	return fields
}

// IsFiltered reports whether a filter may be hiding jobs.
func (p *jobsPage) IsFiltered() bool {
	return p.Query.State != "" || slices.ContainsFunc(p.Fields(), func(f field) bool { return f.Value != "" })
}

// stateChoice is a link that filters by state. Count is empty where it is not known.
type stateChoice struct {
	Label, Count, Link string
	IsChosen           bool
}

// States keeps a place for each, so that none moves as the counts change.
func (p *jobsPage) States() (choices []stateChoice) {
	inState := p.Jobs.Value.InState
	// The store has left out the past jobs of other states.
	isCounted := p.Jobs.IsRead && (!p.Query.IsPast || p.Query.State == "")
	add := func(label, state string, jobs int) {
		choice := stateChoice{Label: label, Link: p.Link("jobs", "state", state), IsChosen: p.Query.State == state}
		if isCounted {
			choice.Count = count(jobs)
		}
		choices = append(choices, choice)
	}
	var all int
	for _, jobs := range inState {
		all += jobs
	}
	add("All", "", all)
	for _, state := range p.Query.states() {
		// The provider sees no job before the hub has taken it up.
		if state != protocol.JobPending || !p.IsProvider {
			add(state, state, inState[state])
		}
	}
	return choices
}

// heading is that of a column that sorts. Order is its aria-sort, or empty.
type heading struct{ Label, Link, Order string }

// Sorting returns a heading whose link sorts by a key, or turns the order round if it does so already.
func (p *jobsPage) Sorting(label, key string) heading {
	if key == "requests" {
		if p.resource == "" {
			return heading{Label: label}
		}
		key += "." + p.resource
	}
	h := heading{Label: label, Link: p.Link("jobs", "sort", key)}
	// These have the oldest, the highest and the largest first.
	forwards, backwards := "ascending", "descending"
	if key == "age" || key == "priority" || strings.HasPrefix(key, "requests") {
		forwards, backwards = backwards, forwards
	}
	switch p.Query.Sort {
	case key:
		h.Order, h.Link = forwards, p.Link("jobs", "sort", descending+key)
	case descending + key:
		h.Order = backwards
	}
	return h
}

// PageLink leads some pages on from this one. It is empty past either end.
func (p *jobsPage) PageLink(step int) string {
	page := p.Jobs.Value.Page + step
	if page < 1 || page > p.Jobs.Value.Pages {
		return ""
	}
	return p.Link("jobs", "page", strconv.Itoa(page))
}

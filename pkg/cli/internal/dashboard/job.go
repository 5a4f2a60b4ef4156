package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

// maxShownPods keeps the page of a large sweep small.
const maxShownPods = 200

type jobPage struct {
	*frame
	Ref JobRef
	// Job is what the history remembers, if it IsGone from its workspace.
	Job    part[Job]
	IsGone bool
	// Story is read, and nil, if the history does not have the job.
	Story part[*accounts.Job]
	Pods  part[podTable]
	// Done confirms the action that has led here.
	Done string
}

type podTable struct {
	Header  []string
	Rows    [][]string
	Omitted int
}

func (s *Server) showJob(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "jobs", "A job")
	defer cancel()
	ref, err := parseJobRef(f.query)
	if err != nil {
		renderProblem(w, f, badRequest(err), "jobs")
		return
	}
	f.Title = ref.Kind() + "/" + ref.Name
	page := &jobPage{frame: f, Ref: ref, Done: confirmations[f.Asked("done")]}

	// All are begun before any is waited for.
	job, story := s.memos.job.begin(ref), s.memos.story.begin(ref)
	if !s.Viewer.IsProvider {
		pods := take(f, s.memos.pods.begin(ref))
		page.Pods = part[podTable]{newPodTable(pods.Value), pods.IsRead, pods.Problem}
	}
	page.Job = take(f, job)
	stories := take(f, story)
	page.Story = part[*accounts.Job]{IsRead: stories.IsRead, Problem: stories.Problem}
	if i := slices.IndexFunc(stories.Value.Items, func(job accounts.Job) bool { return job.UID == ref.UID }); i >= 0 {
		page.Story.Value = &stories.Value.Items[i]
	}
	if page.Job.Problem != nil && page.Job.Problem.status == http.StatusNotFound {
		page.fallBackOnStory()
	}
	render(w, "job.html", page.Job.Problem, page)
}

func (p *jobPage) fallBackOnStory() {
	p.IsGone = true
	switch {
	case !p.Story.IsRead:
		p.Job.Problem = p.Story.Problem
	case p.Story.Value != nil:
		p.Job = part[Job]{Value: Job{Job: *asListed(p.Story.Value)}, IsRead: true}
	}
}

func newPodTable(rows [][]string) podTable {
	if len(rows) == 0 {
		return podTable{}
	}
	header, pods := rows[0], rows[1:]
	shown := min(len(pods), maxShownPods)
	return podTable{Header: header, Rows: pods[:shown], Omitted: len(pods) - shown}
}

// IsOpen reports whether the job can still be paused or stopped.
func (p *jobPage) IsOpen() bool {
	job := p.Job.Value
	return !p.IsGone && !job.Deleted && job.State != protocol.JobComplete && job.State != protocol.JobFailed
}

// Stretches draws the job's life.
func (p *jobPage) Stretches() []stretch { return stretchesOf(&p.Story.Value.Summary, p.Now) }

// event is one of a job's, as it is listed.
type event struct {
	Time time.Time
	*corev1.Event
}

// Events has the oldest first, so that a new one moves no other.
func (p *jobPage) Events() (events []event) {
	for i := range p.Job.Value.Events {
		e := &p.Job.Value.Events[i]
		events = append(events, event{cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), e})
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name)) })
	return events
}

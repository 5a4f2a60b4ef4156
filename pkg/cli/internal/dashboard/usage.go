package dashboard

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

const defaultPeriod = "7d"

// usageQuestion is the address of the usage page, but for the resource.
type usageQuestion struct {
	askedPeriod
	namespace string
}

func parseUsageQuestion(f *frame) (q usageQuestion, err error) {
	q.askedPeriod = askedPeriod{cmp.Or(strings.TrimSpace(f.Asked("since")), defaultPeriod), f.Asked("until")}
	if q.namespace, err = parseNamespace(f.query, f.OnlyNamespace); err != nil {
		return q, err
	}
	_, err = q.at(f.Now)
	return q, err
}

func (q usageQuestion) query(viewer Viewer, now time.Time) history.UsageQuery {
	// It was checked with the address.
	period, _ := q.at(now)
	team := history.ByNamespace
	if viewer.IsProvider {
		team = history.ByWorkspace
	}
	by := []history.Dimension{team, history.ByQueue, history.ByCluster, history.ByUser}
	return history.UsageQuery{Filter: history.Filter{Namespace: q.namespace}, Period: period, By: by}
}

type usagePage struct {
	*frame
	Question usageQuestion
	Usage    part[accounts.Usage]
	Waits    part[accounts.Waits]
	// Resource is the one that is drawn, of the Resources that were held. Unit is such as "GPU-hours".
	Resource, Unit string
	Resources      []string
	Total          share
	Charts         []chart
}

func (s *Server) showUsage(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "usage", "Usage")
	defer cancel()
	page := &usagePage{frame: f}
	var err error
	if page.Question, err = parseUsageQuestion(f); err != nil {
		page.Usage.Problem = badRequest(err)
	} else {
		usage, waits := s.memos.usage.begin(page.Question), s.memos.waits.begin(page.Question)
		page.Usage, page.Waits = take(f, usage), take(f, waits)
		page.draw()
	}
	render(w, "usage.html", page.Usage.Problem, page)
}

func (p *usagePage) draw() {
	resources := sets.New[string]()
	for _, item := range p.Usage.Value.Items {
		resources.Insert(item.Resource)
	}
	p.Resources = sets.List(resources)
	p.Resource = cmp.Or(p.Asked("resource"), mainResource(p.Resources))

	p.Unit = "Hours"
	var held []accounts.UsageItem
	for _, item := range p.Usage.Value.Items {
		if item.Resource == p.Resource {
			held, p.Unit = append(held, item), item.Unit+"-hours"
		}
	}
	if p.Unit == "device-hours" && strings.Contains(p.Resource, "gpu") {
		p.Unit = "GPU-hours"
	}
	for _, by := range p.Usage.Value.By {
		p.Charts = append(p.Charts, chartOf(by, held, p.Waits.Value.Items))
	}
	// Without a dimension, all are in one group.
	if all := chartOf("", held, p.Waits.Value.Items); len(all.Shares) > 0 {
		p.Total = all.Shares[0]
	}
}

// Periods are those that take one click.
func (p *usagePage) Periods() []string { return []string{"1d", defaultPeriod, "30d", "90d"} }

// BeginsLate reports whether the history lacks the start of the period that was asked for.
func (p *usagePage) BeginsLate() bool {
	asked, _ := p.Question.at(p.Now)
	return p.Usage.Value.Began.After(asked.Since)
}

func (s *Server) sendUsage(w http.ResponseWriter, r *http.Request) { sendCSV(s, w, r, s.memos.usage) }
func (s *Server) sendWaits(w http.ResponseWriter, r *http.Request) { sendCSV(s, w, r, s.memos.waits) }

// sendCSV waits for as long as it takes, since a file cannot be refreshed.
func sendCSV[Report interface{ Rows(bool) [][]string }](s *Server, w http.ResponseWriter, r *http.Request, reports *memo[usageQuestion, Report]) {
	f, cancel := s.newFrame(r, "usage", "Usage")
	defer cancel()
	f.patience = r.Context()
	question, err := parseUsageQuestion(f)
	if err != nil {
		renderProblem(w, f, badRequest(err), "usage")
		return
	}
	switch report := take(f, reports.begin(question)); {
	case report.Problem != nil:
		renderProblem(w, f, report.Problem, f.Link("usage"))
	case report.IsRead:
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", "attachment")
		// A browser that has left needs no file.
		_ = accounts.WriteCSV(w, report.Value.Rows(true))
	}
}

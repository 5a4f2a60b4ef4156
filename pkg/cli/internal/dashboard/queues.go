package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

type queuesPage struct {
	*frame
	// Namespace is the one whose queues a tenant sees.
	Namespace string
	Tree      part[[]*branch]
	// Reserving is the jobs that have a reservation.
	Reserving part[[]listed]
}

func (s *Server) showQueues(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "queues", "Queues")
	defer cancel()
	page := &queuesPage{frame: f}
	var err error
	if page.Namespace, err = parseNamespace(f.query, s.Viewer.HomeNamespace); err != nil {
		renderProblem(w, f, badRequest(err), "queues")
		return
	}
	queues, jobs := s.memos.queues.begin(page.Namespace), s.memos.jobs.begin(page.Namespace)
	tree, reserving := take(f, queues), take(f, jobs)
	page.Tree = part[[]*branch]{treeOf(tree.Value), tree.IsRead, tree.Problem}
	page.Reserving = part[[]listed]{withReservation(reserving.Value), reserving.IsRead, reserving.Problem}
	render(w, "queues.html", page.Tree.Problem, page)
}

func withReservation(jobs []fleetlist.Job) []listed {
	rows := slices.DeleteFunc(listLive(jobs), func(job listed) bool {
		return job.ExpectedStart == nil || job.ExpectedStart.Reservation == nil
	})
	slices.SortFunc(rows, func(a, b listed) int { return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.UID, b.UID)) })
	return rows
}

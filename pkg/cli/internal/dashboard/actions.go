package dashboard

import (
	"context"
	"fmt"
	"net/http"
)

// maxForm is far more than a stop's reason takes.
const maxForm = 16 << 10

// confirmations has what a job's page says after each action.
var confirmations = map[string]string{
	"pause":   "The job is paused.",
	"resume":  "The job is resumed.",
	"delete":  "The job is deleted.",
	"stop":    "The job is stopped for good.",
	"requeue": "The job is sent back to its queue.",
}

// act is the only handler that changes anything.
func (s *Server) act(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "jobs", "A job")
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	ref, err := parseJobRef(f.query)
	if err == nil {
		err = r.ParseForm()
	}
	if err != nil {
		renderProblem(w, f, badRequest(err), "jobs")
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), s.Timeout)
	defer cancel()
	action := r.PostForm.Get("action")
	switch isProvider := s.Viewer.IsProvider; {
	case !isProvider && (action == "pause" || action == "resume"):
		err = s.Source.SetPaused(ctx, ref, action == "pause")
	case !isProvider && action == "delete":
		err = s.Source.Delete(ctx, ref)
	case isProvider && (action == "stop" || action == "requeue"):
		err = s.Source.Stop(ctx, ref, r.PostForm.Get("reason"), action == "requeue")
	default:
		renderProblem(w, f, badRequest(fmt.Errorf("this dashboard has no action %q", action)), f.Link("job"))
		return
	}
	s.memos.jobs.forget()
	s.memos.job.forget()
	if err != nil {
		renderProblem(w, f, problemOf(err, s.Viewer), f.Link("job"))
		return
	}
	s.redirect(w, r, f.Link("job", "done", action))
}

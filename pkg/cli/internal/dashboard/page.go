package dashboard

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"time"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(wording).ParseFS(templateFiles, "templates/*.html"))

// pagePatience is how long a page waits for its reads. It then shows what it has, and the browser soon asks again.
const pagePatience = 600 * time.Millisecond

// frame is what every page has.
type frame struct {
	Viewer
	Title string
	// Section is the tab that is marked.
	Section  string
	Warnings []string
	// Now is when the page is made, and AsOf when the oldest of its answers was read.
	Now, AsOf time.Time
	// IsReading is true if a later answer is due, IsTroubled if something is down, and IsStill for a page that does not refresh.
	IsReading, IsTroubled, IsStill bool

	query    url.Values
	patience context.Context
}

func (s *Server) newFrame(r *http.Request, section, title string) (*frame, context.CancelFunc) {
	patience, cancel := context.WithTimeout(r.Context(), pagePatience)
	return &frame{Viewer: s.Viewer, Section: section, Title: title, Now: time.Now(), query: r.URL.Query(), patience: patience}, cancel
}

// Asked returns one of the address's parameters.
func (f *frame) Asked(name string) string { return f.query.Get(name) }

// Link returns the address of a page with this one's parameters, of which some, given as names and values, are changed.
// An empty value takes one away.
func (f *frame) Link(page string, changes ...string) string {
	query := url.Values{}
	for name := range f.query {
		// These are about one showing of the page.
		if value := f.query.Get(name); value != "" && !slices.Contains([]string{"page", "rows", "done"}, name) {
			query.Set(name, value)
		}
	}
	for change := range slices.Chunk(changes, 2) {
		query.Del(change[0])
		if change[1] != "" {
			query.Set(change[0], change[1])
		}
	}
	return (&url.URL{Path: page, RawQuery: query.Encode()}).String()
}

// part is one answer, as a template needs it. With neither IsRead nor a Problem, it is still being read.
type part[Value any] struct {
	Value   Value
	IsRead  bool
	Problem *problem
}

// take waits for an answer for as long as the page can, and notes in the frame what belongs there.
func take[Value any](f *frame, e *entry[Value]) part[Value] {
	latest, isReading := e.await(f.patience)
	f.IsReading = f.IsReading || isReading
	f.IsTroubled = f.IsTroubled || latest.isTroubled
	if latest.at.IsZero() {
		return part[Value]{}
	}
	if f.AsOf.IsZero() || latest.at.Before(f.AsOf) {
		f.AsOf = latest.at
	}
	for _, warning := range latest.warnings {
		if !slices.Contains(f.Warnings, warning) {
			f.Warnings = append(f.Warnings, warning)
		}
	}
	if latest.err != nil {
		return part[Value]{Problem: problemOf(latest.err, f.Viewer)}
	}
	return part[Value]{Value: latest.value, IsRead: true}
}

// render takes the problem with the page's main part, which may be nil.
func render[Page any](w http.ResponseWriter, name string, main *problem, page Page) {
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, name, page); err != nil {
		http.Error(w, "The page cannot be made, which is a bug: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if main != nil {
		w.WriteHeader(main.status)
	}
	// A browser that has left needs no page.
	_, _ = text.WriteTo(w)
}

// problemPage has nothing else to show. Back is a link, or empty.
type problemPage struct {
	*frame
	Problem *problem
	Back    string
}

func renderProblem(w http.ResponseWriter, f *frame, p *problem, back string) {
	f.IsStill = true
	render(w, "problem.html", p, problemPage{f, p, back})
}

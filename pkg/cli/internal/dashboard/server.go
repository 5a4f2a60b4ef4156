package dashboard

import (
	"context"
	"crypto/subtle"
	"embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobferry/jobferry/internal/relay"
)

//go:embed static
var static embed.FS

// Options configure a Server.
type Options struct {
	Source Source
	Viewer Viewer
	// Port is 0 for a free one.
	Port int
	// Timeout bounds each read and each action.
	Timeout time.Duration
}

// Server listens on loopback. Every path begins with a token, since other users of the machine can connect too. A cookie
// would not do: a browser sends it to every port of the host.
type Server struct {
	Options
	token, url string
	memos      memos
}

// Start serves until the context ends.
func Start(ctx context.Context, options Options) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(options.Port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port, or leave it out for a free one", err)
	}
	s := &Server{Options: options, token: relay.NewToken(), memos: newMemos(ctx, options)}
	s.url = fmt.Sprintf("http://%s/%s/", listener.Addr(), s.token)
	// The first page is read while the browser starts.
	s.memos.jobs.begin(s.Viewer.OnlyNamespace)

	server := &http.Server{
		Handler:           s.guard(s.routes()),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	// It ends only when it is closed.
	go func() { _ = server.Serve(listener) }()
	return s, nil
}

// URL holds the token.
func (s *Server) URL() string { return s.url }

// WriteRedirect writes a page that leads a browser to the server.
func (s *Server) WriteRedirect(out io.Writer) error {
	return templates.ExecuteTemplate(out, "redirect.html", s.url)
}

// routes are all in one directory, so that the pages' links can be relative and need not know the token.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(method, path string, handler http.HandlerFunc) {
		mux.Handle(method+" /"+s.token+path, http.StripPrefix("/"+s.token, handler))
	}
	handle(http.MethodGet, "/{$}", func(w http.ResponseWriter, r *http.Request) { s.redirect(w, r, "jobs") })
	handle(http.MethodGet, "/static/{file}", http.FileServerFS(static).ServeHTTP)
	handle(http.MethodGet, "/jobs", s.showJobs)
	handle(http.MethodGet, "/job", s.showJob)
	handle(http.MethodPost, "/job", s.act)
	handle(http.MethodGet, "/queues", s.showQueues)
	handle(http.MethodGet, "/fleet", s.showFleet)
	handle(http.MethodGet, "/usage", s.showUsage)
	handle(http.MethodGet, "/usage.csv", s.sendUsage)
	handle(http.MethodGet, "/waits.csv", s.sendWaits)
	if !s.Viewer.IsProvider {
		handle(http.MethodGet, "/logs", s.followLogs)
	}
	return mux
}

func (s *Server) redirect(w http.ResponseWriter, r *http.Request, page string) {
	http.Redirect(w, r, "/"+s.token+"/"+page, http.StatusSeeOther)
}

// contentPolicy lets a page load only the server's own files, and run nothing that is written in it.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")

		token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !isLoopback(r.Host):
			http.Error(w, "The dashboard answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case isFromElsewhere(r):
			http.Error(w, "The dashboard does not answer other sites.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
			http.Error(w, "This address lacks the dashboard's token. Use the one that the command printed when it last started.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLoopback keeps out a site whose own name resolves to this machine. Any port will do, since a tunnel may change it.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, name)
}

// isFromElsewhere reports whether another origin's page has made the request. Such a page may only link to this one.
func isFromElsewhere(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return true
	}
	isOwn := slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
	isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return !isOwn && !isLink
}

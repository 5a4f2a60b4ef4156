package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"sync"
)

// logTail is how many of each container's last lines a page begins with.
const logTail = 500

// colour matches what a terminal would take for one. The source has made every other control character visible.
var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// logEntry is one line of JSON in the answer. Text is the job's, and Note is about it.
type logEntry struct {
	Text string `json:"text,omitempty"`
	Note string `json:"note,omitempty"`
}

// followLogs answers for as long as the job runs and the browser listens.
func (s *Server) followLogs(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	w.Header().Set("Content-Type", "application/x-ndjson")
	stream := &logStream{to: w}
	defer stream.close()
	text := writerFunc(func(data []byte) error { return stream.send(logEntry{Text: string(colour.ReplaceAll(data, nil))}) })
	notes := writerFunc(func(data []byte) error { return stream.send(logEntry{Note: string(data)}) })

	ref, err := parseJobRef(query)
	if err == nil {
		err = s.Source.Logs(r.Context(), ref, LogChoice{Pod: query.Get("pod"), Run: query.Get("run"), Tail: logTail}, text, notes)
	}
	if err != nil {
		fmt.Fprintln(notes, sentence(err.Error()))
	} else {
		fmt.Fprintln(notes, "End of the logs.")
	}
}

// logStream takes entries from several goroutines, and drops those that come after the answer has ended.
type logStream struct {
	mu sync.Mutex
	to http.ResponseWriter
}

func (s *logStream) send(entry logEntry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.to == nil {
		return http.ErrAbortHandler
	}
	if err := json.NewEncoder(s.to).Encode(entry); err != nil {
		return err
	}
	return http.NewResponseController(s.to).Flush()
}

func (s *logStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = nil
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }

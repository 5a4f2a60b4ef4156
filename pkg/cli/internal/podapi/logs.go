package podapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/jobferry/jobferry/internal/relay"
)

const resumePause = time.Second

// flagIn reads a boolean as an API server does.
func flagIn(values url.Values, name string) (isSet bool) {
	// It has no way to fail.
	_ = runtime.Convert_Slice_string_To_bool(new(values[name]), &isSet, nil)
	return isSet
}

func parseLogOptions(values url.Values) (options corev1.PodLogOptions, err error) {
	options = corev1.PodLogOptions{
		Container: values.Get("container"), Follow: flagIn(values, "follow"), Previous: flagIn(values, "previous"), Timestamps: flagIn(values, "timestamps"),
	}
	for name, into := range map[string]**int64{"sinceSeconds": &options.SinceSeconds, "tailLines": &options.TailLines, "limitBytes": &options.LimitBytes} {
		if !values.Has(name) {
			continue
		}
		number, err := strconv.ParseInt(values.Get(name), 10, 64)
		if err != nil || number < 0 {
			return options, apierrors.NewBadRequest(fmt.Sprintf("%s is %q; give a whole number that is not negative", name, values.Get(name)))
		}
		*into = &number
	}
	if text := values.Get("sinceTime"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return options, apierrors.NewBadRequest(fmt.Sprintf("sinceTime is %q; give a time such as 2030-01-02T15:04:05Z", text))
		}
		options.SinceTime = new(metav1.NewTime(since))
	}
	return options, nil
}

// serveLog always asks for timestamps, by which a followed log goes on after its connection broke. The hub breaks each within an hour.
func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) error {
	wanted, err := parseLogOptions(r.URL.Query())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	pod, _, err := s.store.findPod(ctx, r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return err
	}
	connection := s.logs.use(ctx, pod.assignment)
	asked, started := wanted, time.Now()
	asked.Timestamps, asked.LimitBytes = true, nil
	log, err := s.openLog(ctx, connection, pod, asked)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	out := &logWriter{to: relay.Flushing(w), withTimestamps: wanted.Timestamps, room: wanted.LimitBytes, isFull: cancel}

	for out.copy(log) != nil && ctx.Err() == nil {
		if !wanted.Follow {
			// That tells the client that the log has not ended.
			panic(http.ErrAbortHandler)
		}
		if !out.cursor.Time.IsZero() {
			asked.SinceTime, asked.SinceSeconds, asked.TailLines = new(metav1.NewTime(out.cursor.Time)), nil, nil
		} else if asked.TailLines != nil {
			// What the tail left out stays out.
			asked.SinceTime, asked.SinceSeconds, asked.TailLines = new(metav1.NewTime(started)), nil, nil
		}
		if log = s.reopenLog(ctx, connection, pod, asked); log == nil {
			break
		}
	}
	return nil
}

// reopenLog returns nil once the log can have no more lines for this client.
func (s *Server) reopenLog(ctx context.Context, connection *logConnection, pod *entry, options corev1.PodLogOptions) io.ReadCloser {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(resumePause):
		}
		if log, err := s.openLog(ctx, connection, pod, options); err == nil || isFinal(err) {
			return log
		}
	}
}

func (s *Server) openLog(ctx context.Context, connection *logConnection, pod *entry, options corev1.PodLogOptions) (io.ReadCloser, error) {
	body, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	syncer, err := connection.get(ctx, func(ctx context.Context) (net.Conn, error) {
		connection, _, err := open(ctx, s, relay.PodLogs, pod, relay.Query{})
		return connection, err
	})
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "http", Host: syncerHost, Path: "/" + pod.object.GetName()}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := syncer.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	// The status says enough if the text is lost.
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	return nil, errors.Join(relay.Refusef(response.StatusCode, "%s", strings.TrimSpace(string(text))), response.Body.Close())
}

// logWriter gives a client each line once, as it has asked for them.
type logWriter struct {
	to             io.Writer
	withTimestamps bool
	// room is nil without a limit. isFull is called when none is left.
	room   *int64
	isFull func()

	cursor  relay.Cursor
	midLine bool
}

// copy reads a log that may repeat earlier lines, and closes it. It returns an error if the log broke off.
func (w *logWriter) copy(log io.ReadCloser) error {
	defer log.Close() //nolint:errcheck // It was only read.
	skip := w.cursor.Skipper()
	return relay.SplitLines(log, w.cursor.Time, func(stamp time.Time, text []byte) {
		if skip(stamp) {
			return
		}
		w.cursor.Advance(stamp)
		startsLine := !w.midLine
		w.midLine = !bytes.HasSuffix(text, []byte("\n"))
		if w.withTimestamps && startsLine {
			text = append(stamp.AppendFormat(nil, relay.TimestampFormat+" "), text...)
		}
		if w.room != nil {
			text = text[:min(int64(len(text)), *w.room)]
			*w.room -= int64(len(text))
		}
		if _, err := w.to.Write(text); err != nil || w.room != nil && *w.room == 0 {
			w.isFull()
		}
	})
}

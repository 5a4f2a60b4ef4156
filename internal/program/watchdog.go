package program

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/transport"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var hung = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "jobferry_hung_watches_total",
	Help: "Watches that were cut because they stayed silent past the time at which the server was to end them.",
})

// cutHungWatches returns what rest.Config.Wrap takes. No watch stays silent for longer than patience.
//
// HTTP/2 pings find a dead connection, but not a proxy that answers them and has lost the server
// behind it. So each watch asks the server to end it soon, and one that stays silent for longer
// than that is cut. The informer then watches again from where it was.
func cutHungWatches(patience time.Duration) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return &watchdog{next, patience} }
}

type watchdog struct {
	next     http.RoundTripper
	patience time.Duration
}

func (w *watchdog) WrappedRoundTripper() http.RoundTripper { return w.next }

func (w *watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	if query.Get("watch") != "true" {
		return w.next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancel(request.Context())
	request = request.Clone(ctx)
	// A watch that begins with a whole list may need longer, so it is only cut when it falls silent.
	bounded := query.Get("sendInitialEvents") != "true"
	if bounded {
		query.Set("timeoutSeconds", strconv.Itoa(max(1, int(w.patience.Seconds()*2/3))))
		request.URL.RawQuery = query.Encode()
	}
	alarm := time.AfterFunc(w.patience, func() {
		if bounded && ctx.Err() == nil {
			hung.Inc()
			ctrl.Log.WithName("watchdog").Info("Cutting a watch that hangs", "host", request.URL.Host, "path", request.URL.Path)
		}
		cancel()
	})

	response, err := w.next.RoundTrip(request)
	if err != nil {
		alarm.Stop()
		cancel()
		return nil, err
	}
	response.Body = &stream{response.Body, ctx, cancel, alarm, w.patience}
	return response, nil
}

// stream runs the alarm only while it waits for the server, so a slow reader does not set it off.
type stream struct {
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelFunc
	alarm    *time.Timer
	patience time.Duration
}

func (s *stream) Read(buffer []byte) (int, error) {
	s.alarm.Reset(s.patience)
	defer s.alarm.Stop()
	n, err := s.body.Read(buffer)
	if err != nil && s.ctx.Err() != nil {
		// After any other error an informer would list everything again.
		err = io.EOF
	}
	return n, err
}

func (s *stream) Close() error {
	s.alarm.Stop()
	defer s.cancel()
	return s.body.Close()
}

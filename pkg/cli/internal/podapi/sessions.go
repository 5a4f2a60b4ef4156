package podapi

import (
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/relay"
)

// session passes an upgrade on, and then only carries bytes. So whatever protocol a client and a cluster share, works.
func (s *Server) session(action string) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		request := sessionRequest(r, action)
		if err := request.Validate(); err != nil {
			return relay.Refusef(http.StatusBadRequest, "%v", err)
		}
		pod, _, err := s.store.findPod(r.Context(), r.PathValue("namespace"), request.Pod)
		if err != nil {
			return err
		}
		hub, opened, err := open(r.Context(), s, relay.Session, pod, request)
		if err != nil {
			return err
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return errors.Join(err, hub.Close())
		}
		// If these fail, so does the next read.
		fmt.Fprint(client, "HTTP/1.1 101 Switching Protocols\r\n")
		_ = relay.UpgradeHeaders(opened.Header).Write(client)
		fmt.Fprint(client, "\r\n")
		relay.Splice(r.Context(), client, hub, nil)
		return nil
	}
}

func sessionRequest(r *http.Request, action string) *relay.SessionRequest {
	values := r.URL.Query()
	request := &relay.SessionRequest{Action: action, Pod: r.PathValue("name"), Header: relay.UpgradeHeaders(r.Header)}
	if action == relay.PortForward {
		request.Ports = values["ports"]
		return request
	}
	request.Options = corev1.PodExecOptions{
		Container: values.Get("container"), Command: values["command"],
		Stdin: flagIn(values, "stdin"), Stdout: flagIn(values, "stdout"), Stderr: flagIn(values, "stderr"), TTY: flagIn(values, "tty"),
	}
	return request
}

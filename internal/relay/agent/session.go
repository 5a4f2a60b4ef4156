package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

// serveSession makes the request to the cluster itself, and then only carries bytes.
func (a *agent) serveSession(ctx context.Context, hub net.Conn, name string) error {
	var order relay.Order
	if err := relay.Hear(hub, &order); err != nil || order.Session == nil {
		return errors.Join(errors.New("the hub has described no session"), err)
	}
	cluster, opened, err := a.openSession(ctx, name, order.Session)
	if err != nil {
		return relay.Say(hub, relay.Frame{End: relay.EndWith(err)})
	}
	// If this fails, so does the next read.
	_ = relay.Say(hub, relay.Frame{Opened: opened})
	relay.Splice(ctx, hub, cluster, nil)
	return nil
}

func (a *agent) openSession(ctx context.Context, name string, request *relay.SessionRequest) (io.ReadWriteCloser, *relay.Opened, error) {
	assignment, err := a.readLive(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	if !a.AllowExec {
		return nil, nil, relay.Refusef(http.StatusForbidden,
			"cluster %s does not allow exec, cp or port-forward; its provider turns them on with 'kubectl kcp workload sync %[1]s --allow-exec'", assignment.Spec.Target)
	}
	pod, err := a.readPod(ctx, assignment, request.Pod)
	if err != nil {
		return nil, nil, err
	}
	if request.Action != relay.PortForward {
		if request.Options.Container, err = enterable(pod, writtenIn(assignment).templateOf(pod).Spec, request.Options.Container); err != nil {
			return nil, nil, err
		}
	}
	cluster, header, err := a.upgrade(ctx, a.sessionURL(pod, request), relay.UpgradeHeaders(request.Header))
	if apierrors.IsForbidden(err) {
		err = relay.Refusef(http.StatusForbidden, "cluster %s refuses the session: %v. Its provider can check the syncer's rights with 'kubectl kcp workload doctor'",
			assignment.Spec.Target, clustersRefusal(err, assignment))
	}
	return cluster, &relay.Opened{Header: header, Container: request.Options.Container}, clustersRefusal(err, assignment)
}

// enterable returns the container that is asked for, or else the default among the owner's own. One that the cluster or an
// operator has added may hold credentials and rights that the owner does not have.
func enterable(pod *corev1.Pod, written corev1.PodSpec, asked string) (string, error) {
	var own []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if protocol.HasContainer(&written, container.Name) {
			own = append(own, container.Name)
		}
	}
	wanted := cmp.Or(asked, protocol.DefaultContainer(pod))
	switch {
	case slices.Contains(own, wanted):
		return wanted, nil
	case len(own) == 0:
		return "", relay.Refusef(http.StatusForbidden, "pod %s has no container that is written in its job, and no other can be entered", pod.Name)
	case asked == "":
		return own[0], nil
	}
	return "", relay.Refusef(http.StatusForbidden, "container %s of pod %s is not written in its job, so it cannot be entered; choose one of: %s", asked, pod.Name, strings.Join(own, ", "))
}

func (a *agent) sessionURL(pod *corev1.Pod, request *relay.SessionRequest) *url.URL {
	address := a.cluster.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(request.Action)
	if request.Action != relay.PortForward {
		return address.VersionedParams(&request.Options, scheme.ParameterCodec).URL()
	}
	for _, ports := range request.Ports {
		address.Param("ports", ports)
	}
	return address.URL()
}

// upgrade returns the connection, and the headers of the answer.
func (a *agent) upgrade(ctx context.Context, address *url.URL, header http.Header) (io.ReadWriteCloser, http.Header, error) {
	method := http.MethodPost
	if strings.EqualFold(header.Get("Upgrade"), "websocket") {
		method = http.MethodGet
	}
	// An upgraded connection outlasts its context.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header = header
	response, err := a.upgrades.RoundTrip(request)
	if err != nil {
		return nil, nil, fmt.Errorf("the syncer cannot reach the pod: %w", err)
	}
	if connection, isUpgraded := response.Body.(io.ReadWriteCloser); isUpgraded && response.StatusCode == http.StatusSwitchingProtocols {
		return connection, relay.UpgradeHeaders(response.Header), nil
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	return nil, nil, errorIn(response)
}

// errorIn reads an API server's Status, or a kubelet's plain text.
func errorIn(response *http.Response) error {
	// The code says enough if the text is lost.
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	var status metav1.Status
	if json.Unmarshal(text, &status) != nil {
		status.Message = strings.TrimSpace(string(text))
	}
	status.Code, status.Message = int32(max(response.StatusCode, http.StatusBadRequest)), cmp.Or(status.Message, response.Status)
	return &apierrors.StatusError{ErrStatus: status}
}

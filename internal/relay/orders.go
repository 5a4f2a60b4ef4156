package relay

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Order is the hub's first message for NamespacePods, Session and Collection. No tenant writes one, so a syncer trusts it.
type Order struct {
	// Workspace and Namespace are the tenant's, for NamespacePods.
	Workspace string `json:"workspace,omitempty"`
	Namespace string `json:"namespace,omitempty"`

	Session *SessionRequest `json:"session,omitempty"`
}

// The actions of sessions, which are subresources of a pod.
const (
	Exec        = "exec"
	Attach      = "attach"
	PortForward = "portforward"
)

// SessionRequest is the tenant's first message for a Session.
type SessionRequest struct {
	Action string `json:"action"`
	Pod    string `json:"pod"`
	// Options apply to Exec and, without the command, to Attach.
	Options corev1.PodExecOptions `json:"options,omitzero"`
	// Ports is for a client that names them at the start, as those of the oldest WebSocket protocol do.
	Ports []string `json:"ports,omitempty"`
	// Header holds the client's UpgradeHeaders.
	Header http.Header `json:"header"`
}

// Validate says what is wrong with a request.
func (r *SessionRequest) Validate() error {
	switch {
	case !slices.Contains([]string{Exec, Attach, PortForward}, r.Action):
		return fmt.Errorf("a session is an exec, an attach or a portforward, and not %.40q", r.Action)
	case len(validation.IsDNS1123Subdomain(r.Pod)) > 0:
		return fmt.Errorf("%.80q cannot name a pod", r.Pod)
	case r.Options.Container != "" && len(validation.IsDNS1123Label(r.Options.Container)) > 0:
		return fmt.Errorf("%.80q cannot name a container", r.Options.Container)
	case (r.Action == Exec) != (len(r.Options.Command) > 0):
		return errors.New("an exec needs a command, and no other session takes one")
	case r.Header.Get("Upgrade") == "":
		return fmt.Errorf("%s needs a client that upgrades its connection to WebSocket or SPDY, as kubectl does", r.Action)
	}
	return nil
}

// UpgradeHeaders returns those by which a client and a cluster agree on a protocol. No other header travels, so neither
// does a credential, nor an extension that would hide the frames from the hub's watch for idleness.
func UpgradeHeaders(header http.Header) http.Header {
	kept := http.Header{}
	for _, name := range []string{
		"Connection", "Upgrade", "X-Stream-Protocol-Version", "Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Protocol", "Sec-Websocket-Accept",
	} {
		for _, value := range header.Values(name) {
			if name == "Sec-Websocket-Protocol" {
				value = withoutTokens(value)
			}
			if value != "" {
				kept.Add(name, value)
			}
		}
	}
	return kept
}

// withoutTokens takes out of a list of WebSocket protocols the one in which a browser sends its bearer token.
func withoutTokens(protocols string) string {
	isToken := func(protocol string) bool { return strings.Contains(protocol, "bearer.authorization.k8s.io") }
	return strings.Join(slices.DeleteFunc(strings.Split(protocols, ","), isToken), ",")
}

// Opened says that the syncer is ready for the other protocol.
type Opened struct {
	// Header holds the cluster's UpgradeHeaders, and Container is the one that was entered. Only a Session has them.
	Header    http.Header `json:"header,omitempty"`
	Container string      `json:"container,omitempty"`
}

// News is one change in what a cluster has of a namespace: a new Stage, or a Pod, or an Event.
type News struct {
	// Cluster is set by the hub.
	Cluster string `json:"cluster,omitempty"`
	Stage   Stage  `json:"stage,omitempty"`
	// Problem goes with the stage Failed.
	Problem string `json:"problem,omitempty"`

	Pod   *corev1.Pod   `json:"pod,omitempty"`
	Event *corev1.Event `json:"event,omitempty"`
	// IsGone comes with an object that has only its name.
	IsGone bool `json:"gone,omitempty"`
	// Job and Assignment are a pod's.
	Job        workload.JobReference `json:"job,omitzero"`
	Assignment string                `json:"assignment,omitempty"`
}

// Stage is how far the news of a cluster has got.
type Stage string

const (
	// Listing comes before all that the cluster has now, and Listed after it. What was not among that is gone.
	Listing Stage = "Listing"
	Listed  Stage = "Listed"
	// Failed means that no news comes until the next Listing.
	Failed Stage = "Failed"
	// Left means that the cluster has nothing more of the namespace.
	Left Stage = "Left"
	// Announced is of no cluster. It comes once, when each that has jobs of the namespace has had a stage.
	Announced Stage = "Announced"
)

// Package relay is the protocol by which a tenant, who cannot reach a cluster, reads from its pods.
//
// The tenant and the syncer both connect to the hub, each with a Pass that is good once. The hub, in
// package broker, joins the two connections and copies bytes. Over them the tenant sends a Query, and
// the syncer, in package agent, answers with Frames. For the subjects that take an Order, the hub
// speaks to the syncer itself.
package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Protocol is what a joined connection is upgraded to.
const Protocol = "jobferry.v1"

// Subject is what a pass is presented for. It is the last element of the path.
type Subject string

const (
	// Logs takes a LogRequest, and opens a Stream of lines.
	Logs Subject = "logs"
	// Pods takes a StatusRequest for a job, and opens a Stream of pods.
	Pods Subject = "pods"
	// Explanation takes a StatusRequest for a job, and returns its Explanation.
	Explanation Subject = "explanation"
	// Positions takes a StatusRequest for no job, and returns a PositionsByUID.
	Positions Subject = "positions"
	// Prospects takes the same, and returns by UID an Explanation that has only the position and the expected start.
	Prospects Subject = "prospects"
	// Deleted takes the same, and returns a list of DeletedJobs.
	Deleted Subject = "deleted"
	// History takes the same with a history.JobsQuery, Usage with a history.UsageQuery, and Waits with a history.WaitsQuery.
	// They are about the request's namespace or, for the provider, about every workspace.
	History Subject = "history"
	Usage   Subject = "usage"
	Waits   Subject = "waits"
	// FleetJobs takes the provider's StatusRequest with a FleetQuery, and returns a FleetPage.
	FleetJobs Subject = "jobs"
	// HistoryStatus takes the provider's StatusRequest, and returns a history.Status.
	HistoryStatus Subject = "history-status"
	// Quotas takes a StatusRequest for no job, and returns a Quota.
	Quotas Subject = "quota"
	// Pausing takes a StatusRequest for a job, and returns its PauseSwitch.
	Pausing Subject = "pausing"
	// KeptLogs takes a LogRequest with a history.LogsQuery, and returns history.Logs. The job need not exist.
	KeptLogs Subject = "kept-logs"

	// NamespacePods takes a StatusRequest for no job, and opens a Stream of News from every cluster.
	NamespacePods Subject = "namespace-pods"
	// PodLogs takes a LogRequest. Once it is opened, the connection carries HTTP/2 to the syncer, so that any number
	// of the job's logs share one request. Each is a POST of PodLogOptions to the pod's name.
	PodLogs Subject = "pod-logs"
	// Session takes an ExecRequest and a SessionRequest. Once it is opened, the connection carries the protocol that
	// the tenant's client and the cluster have agreed on.
	Session Subject = "session"
	// Collection is between the hub and a syncer, which sends the logs that are to be kept. The hub answers each Frame
	// with an empty one, once it has stored it.
	Collection Subject = "collection"
)

// DeletedJob is a job that is gone from its workspace, and may still have pods.
type DeletedJob struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Assigned is when it was sent to its cluster.
	Assigned metav1.Time `json:"assigned"`
	Queue    string      `json:"queue,omitempty"`
	Target   string      `json:"target"`
	Reason   string      `json:"reason"`
	Message  string      `json:"message"`
}

// PositionsByUID gives the jobs that are in line their places, from 1.
type PositionsByUID map[types.UID]int32

// StatusStandby is the answer of a replica that does not lead.
const StatusStandby = http.StatusMisdirectedRequest

const (
	dialTimeout = 10 * time.Second
	// A Service picks a replica for each connection. With three, all these tries miss the leader
	// about once in ten million times.
	standbyTries = 40
	standbyPause = 50 * time.Millisecond

	maxRefusal = 4 << 10
	maxAnswer  = 32 << 20
)

// NewToken returns a secret for one pass.
func NewToken() string { return rand.Text() }

// HashToken returns what may be stored and shown in a token's place.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Pass admits its holder to the hub, once.
type Pass struct {
	URL      string
	CABundle []byte
	Token    string
	// Proxy, if set, replaces the one from the environment. It belongs to whoever presents the pass, and never travels.
	Proxy func(*http.Request) (*url.URL, error)
}

// Refusal is the answer of a hub that does not serve a pass, or of a syncer that cannot do what is asked.
type Refusal struct {
	// Status is the HTTP status. It is 409 for a job that is on no cluster.
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refusef returns a Refusal.
func Refusef(status int, format string, args ...any) error {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// StatusOf returns the status of a Refusal, or 0 for any other error.
func StatusOf(err error) int {
	if refusal, isRefusal := errors.AsType[*Refusal](err); isRefusal {
		return refusal.Status
	}
	return 0
}

// Get uses the pass for a subject that the hub answers itself, and decodes the answer.
func (p Pass) Get(ctx context.Context, subject Subject, answer any) error {
	return p.Ask(ctx, subject, nil, answer)
}

// Ask is Get for a subject that takes a question.
func (p Pass) Ask(ctx context.Context, subject Subject, question, answer any) error {
	var encoded []byte
	if question != nil {
		var err error
		if encoded, err = json.Marshal(question); err != nil {
			return err
		}
	}
	body, err := p.present(ctx, subject, http.Header{}, encoded, http.StatusOK)
	if err != nil {
		return err
	}
	return errors.Join(json.NewDecoder(io.LimitReader(body, maxAnswer)).Decode(answer), body.Close())
}

// Open uses the pass to be joined with the other side. The stream outlasts the context.
func (p Pass) Open(ctx context.Context, subject Subject) (*Stream, error) {
	connection, err := p.Connect(ctx, subject)
	if err != nil {
		return nil, err
	}
	return NewStream(connection), nil
}

// Connect is Open for a subject whose connection goes on in another protocol.
func (p Pass) Connect(ctx context.Context, subject Subject) (net.Conn, error) {
	body, err := p.present(ctx, subject, http.Header{"Connection": {"Upgrade"}, "Upgrade": {Protocol}}, nil, http.StatusSwitchingProtocols)
	if err != nil {
		return nil, err
	}
	connection, upgraded := body.(io.ReadWriteCloser)
	if !upgraded {
		return nil, errors.Join(errors.New("the hub did not upgrade the connection"), body.Close())
	}
	return upgradedConn{connection}, nil
}

// present tries new connections until one reaches the leader. It follows no redirect.
func (p Pass) present(ctx context.Context, subject Subject, header http.Header, body []byte, want int) (io.ReadCloser, error) {
	roots := x509.NewCertPool()
	if !strings.HasPrefix(p.URL, "https://") || !roots.AppendCertsFromPEM(p.CABundle) {
		return nil, fmt.Errorf("the hub's address %q is not an https URL with a certificate authority", p.URL)
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		TLSHandshakeTimeout: dialTimeout,
		DisableKeepAlives:   true,
	}
	if p.Proxy != nil {
		transport.Proxy = p.Proxy
	}
	header.Set("Authorization", "Bearer "+p.Token)

	for try := 1; ; try++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+"/"+string(subject), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header = header
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, fmt.Errorf("cannot reach the hub at https://%s, which the provider sets with --logs-url: %w", request.URL.Host, err)
		}
		if response.StatusCode == want {
			return response.Body, nil
		}
		// The status says enough if the text is lost.
		message, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
		_ = response.Body.Close()
		if response.StatusCode != StatusStandby || try == standbyTries {
			return nil, &Refusal{Status: response.StatusCode, Message: cmp.Or(strings.TrimSpace(string(message)), response.Status)}
		}
		time.Sleep(standbyPause)
	}
}

// Cluster is where the hub sends an Invitation.
type Cluster struct {
	// Name is the SyncTarget's, and Namespace is its own in the compute workspace.
	Name, Namespace string
	// Assignment is the one that the invitation is about. Where it is about many, any will do: a syncer that is too old
	// for the subject reads it before it says so.
	Assignment  string
	IsReachable bool
}

// InvitationLabel marks the Secrets that hold an Invitation.
const InvitationLabel = workload.KeyPrefix + "invitation"

const (
	urlKey        = "url"
	caKey         = "ca.crt"
	tokenKey      = "token"
	subjectKey    = "subject"
	assignmentKey = "assignment"
)

// Invitation asks a syncer to connect to the hub, and bounds what the tenant may have of it there.
// It travels as a Secret in the target's namespace, which no other syncer can read.
type Invitation struct {
	Pass
	Subject    Subject
	Assignment string
}

// Secret wraps the invitation.
func (i Invitation) Secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{InvitationLabel: "true"}},
		Data: map[string][]byte{
			urlKey: []byte(i.URL), caKey: i.CABundle, tokenKey: []byte(i.Token),
			subjectKey: []byte(i.Subject), assignmentKey: []byte(i.Assignment),
		},
	}
}

// InvitationIn unwraps one.
func InvitationIn(secret *corev1.Secret) Invitation {
	data := secret.Data
	return Invitation{
		Pass:       Pass{URL: string(data[urlKey]), CABundle: data[caKey], Token: string(data[tokenKey])},
		Subject:    Subject(data[subjectKey]),
		Assignment: string(data[assignmentKey]),
	}
}

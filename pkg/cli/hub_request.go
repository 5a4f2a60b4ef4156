package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

// hubPatience is how long a command that can do without the hub waits for it.
const hubPatience = 10 * time.Second

// requestPass trades the user's right to create a request for a pass to the hub. The user's own
// credential goes only to kcp, and the token only to the hub.
func (t terminal) requestPass(ctx context.Context, ws *workspace, subject relay.Subject, namespace string, job *workload.JobReference) (relay.Pass, error) {
	token := relay.NewToken()
	metadata := metav1.ObjectMeta{Namespace: namespace, GenerateName: string(subject) + "-"}
	spec := workload.RequestSpec{Job: job, TokenHash: relay.HashToken(token)}
	var (
		kind    string
		request client.Object
		status  *workload.RequestStatus
	)
	switch subject {
	case relay.Logs, relay.PodLogs, relay.KeptLogs:
		typed := &workload.LogRequest{ObjectMeta: metadata, Spec: spec}
		kind, request, status = "LogRequest", typed, &typed.Status
	case relay.Session:
		typed := &workload.ExecRequest{ObjectMeta: metadata, Spec: workload.ExecRequestSpec{RequestSpec: spec}}
		kind, request, status = "ExecRequest", typed, &typed.Status
	default:
		typed := &workload.StatusRequest{ObjectMeta: metadata, Spec: spec}
		kind, request, status = "StatusRequest", typed, &typed.Status
	}

	err := ws.Create(ctx, request)
	if err == nil {
		err = t.waitFor(ctx, func() (string, error) {
			if err := ws.Get(ctx, client.ObjectKeyFromObject(request), request); err != nil || status.URL != "" || status.Refusal != "" {
				return "", err
			}
			return "the hub to answer", nil
		})
	}
	switch {
	case meta.IsNoMatchError(err):
		err = ws.notServed(kind)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("%w\nThis needs the verbs create and get on %ss in namespace %s. An admin of the workspace can grant them with '%s allow'.", err, kind, namespace, plugin)
	case apierrors.IsNotFound(err) && request.GetUID() != "":
		err = fmt.Errorf("the %s was deleted before it could be used; try again", kind)
	case err == nil && status.Refusal != "":
		err = errors.New(status.Refusal)
	}
	// The hub deletes the request, used or not.
	return relay.Pass{URL: status.URL, CABundle: status.CABundle, Token: token}, err
}

// askHub gets an answer that the hub gives itself.
func (t terminal) askHub(ctx context.Context, ws *workspace, subject relay.Subject, namespace string, job *workload.JobReference, answer any) error {
	// Time is left for what the command does without an answer.
	ctx, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	pass, err := t.requestPass(ctx, ws, subject, namespace, job)
	if err != nil {
		return err
	}
	return pass.Get(ctx, subject, answer)
}

// questionPatience leaves the hub time to search its history.
const questionPatience = 20 * time.Second

// putQuestion is askHub for a subject that takes a question, and a command that is nothing without the answer.
func (t terminal) putQuestion(ctx context.Context, ws *workspace, subject relay.Subject, namespace string, question, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, questionPatience)
	defer cancel()
	pass, err := t.requestPass(ctx, ws, subject, namespace, nil)
	if err == nil {
		return explainOldHub(pass.Ask(ctx, subject, question, answer))
	}
	if ctx.Err() != nil {
		return unansweredError{err}
	}
	return err
}

// unansweredError is the error of a question that the hub has not taken up in time.
type unansweredError struct{ cause error }

func (e unansweredError) Error() string {
	return fmt.Sprintf("%v\nOnly the hub knows this. '%s doctor' shows whether it is running.", e.cause, plugin)
}

func (e unansweredError) Unwrap() error { return e.cause }

// isOldHub reports whether the hub has refused a subject, as one of an earlier release does with those that came later.
func isOldHub(err error) bool {
	return relay.StatusOf(err) == http.StatusForbidden
}

func explainOldHub(err error) error {
	if isOldHub(err) {
		return errors.New("the hub is of an earlier release, which cannot answer this; the provider must upgrade it")
	}
	return err
}

// openStream reaches the syncer of a job's cluster, and sends it the query.
func (t terminal) openStream(ctx context.Context, ws *workspace, subject relay.Subject, job jobName, query relay.Query) (*relay.Stream, error) {
	pass, err := t.requestPass(ctx, ws, subject, job.namespace, job.reference())
	if err != nil {
		return nil, err
	}
	slow := time.AfterFunc(2*quietWait, func() { t.note("Waiting for the job's cluster to connect...") })
	stream, err := pass.Open(ctx, subject)
	if slow.Stop(); err != nil {
		return nil, err
	}
	if err := stream.SendNow(query); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

// finalError is one that another try would not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// receiveAll shows a stream's notices, hands over its other frames and closes it.
func (t terminal) receiveAll(ctx context.Context, stream *relay.Stream, take func(relay.Frame) error) (interrupted bool, err error) {
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	for {
		var frame relay.Frame
		if err := stream.Receive(&frame); err != nil {
			return false, fmt.Errorf("the stream broke off: %w", cmp.Or(ctx.Err(), err))
		}
		switch end := frame.End; {
		case end != nil && end.Error != "":
			return false, finalError{end.Err()}
		case end != nil:
			return end.Interrupted, nil
		case frame.Notice != "":
			t.note("%s", frame.Notice)
		default:
			if err := take(frame); err != nil {
				return false, finalError{err}
			}
		}
	}
}

// onNoCluster reports whether the hub refused a stream because the job is not placed.
func onNoCluster(err error) bool {
	return relay.StatusOf(err) == http.StatusConflict
}

// isDenied reports whether kcp has refused the user.
func isDenied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

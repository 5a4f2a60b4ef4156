// Package agent is the syncer's part of the relay. It follows the hub's invitations, connecting
// outwards, and serves the pods of the Assignment or the namespace that the hub names, and no others.
package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	// requestTimeout bounds every request but those that read a log.
	requestTimeout    = 20 * time.Second
	requestsPerSecond = 100
)

// Options configure the agent.
type Options struct {
	// KCP reaches the compute workspace, and Namespace is the target's there.
	KCP       *rest.Config
	Namespace string
	// AllowExec lets tenants open sessions.
	AllowExec   bool
	Assignments Assignments
	// IsCached is closed once Assignments has them all.
	IsCached <-chan struct{}
	// Collect serves the subject Collection.
	Collect func(context.Context, *relay.Stream) error
}

// Assignments is the syncer's cache of them.
type Assignments interface {
	// Get returns nil for an unknown name.
	Get(name string) *workload.Assignment
	// NamespacesOf returns those on the cluster in which a workspace's namespace has objects.
	NamespacesOf(workspace, namespace string) []string
}

// Setup adds the agent to the manager of the physical cluster. It runs while that leads.
func Setup(mgr ctrl.Manager, options Options) (err error) {
	a, kcp := &agent{Options: options}, WithOwnLimit(options.KCP)
	// A fixed mapping lets the syncer start while kcp is away.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(workload.GroupVersion.WithKind("Assignment"), meta.RESTScopeNamespace)
	if a.live, err = client.New(kcp, client.Options{Scheme: mgr.GetScheme(), Mapper: mapper}); err != nil {
		return err
	}
	if a.kcp, err = corev1client.NewForConfig(kcp); err != nil {
		return err
	}
	if a.cluster, err = corev1client.NewForConfig(WithOwnLimit(mgr.GetConfig())); err != nil {
		return err
	}
	// Only HTTP/1.1 can upgrade a connection.
	upgrading := rest.CopyConfig(mgr.GetConfig())
	upgrading.NextProtos = []string{"http/1.1"}
	if a.upgrades, err = rest.TransportFor(upgrading); err != nil {
		return err
	}
	return mgr.Add(a)
}

// WithOwnLimit keeps tenants who read many logs from using up the requests that start and stop jobs.
func WithOwnLimit(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, 2*requestsPerSecond)
	return config
}

type agent struct {
	Options
	live         client.Reader
	kcp, cluster corev1client.CoreV1Interface
	// upgrades reaches the cluster too.
	upgrades http.RoundTripper
}

// Start implements manager.Runnable.
func (a *agent) Start(ctx context.Context) error {
	log := ctrl.Log.WithName("logs")
	var sessions sync.WaitGroup
	defer sessions.Wait()
	_, invitations := newInformer(a.kcp, "secrets", a.Namespace, relay.InvitationLabel, toolscache.InformerOptions{
		ObjectType: &corev1.Secret{},
		Handler: controller.ChangeHandler(func(old, current *corev1.Secret) {
			if old != nil {
				return
			}
			invitation := relay.InvitationIn(current)
			// A cluster that needs a proxy to reach kcp has no other way out to the hub.
			invitation.Proxy = a.KCP.Proxy
			sessions.Go(func() {
				if err := a.accept(ctx, invitation); err != nil && ctx.Err() == nil {
					log.Error(err, "Cannot follow the hub's invitation", "assignment", invitation.Assignment)
				}
			})
		}),
	})
	invitations.RunWithContext(ctx)
	return nil
}

func (a *agent) readLive(ctx context.Context, name string) (*workload.Assignment, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var assignment workload.Assignment
	if err := a.live.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: name}, &assignment); err != nil {
		return nil, fmt.Errorf("the syncer cannot read the job's Assignment: %w", err)
	}
	return &assignment, nil
}

// accept returns only the errors that it cannot tell the other side.
func (a *agent) accept(ctx context.Context, invitation relay.Invitation) error {
	dialing, cancelDialing := context.WithTimeout(ctx, requestTimeout)
	defer cancelDialing()
	connection, err := invitation.Connect(dialing, invitation.Subject)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = connection.Close() })

	switch invitation.Subject {
	case relay.Session:
		return a.serveSession(ctx, connection, invitation.Assignment)
	case relay.PodLogs:
		return a.servePodLogs(ctx, connection, invitation.Assignment)
	case relay.Collection:
		return a.Collect(ctx, relay.NewStream(connection))
	case relay.NamespacePods:
		w := &namespaceWatch{agent: a}
		return stream(ctx, connection, &w.order, func(ctx context.Context, stream *relay.Stream) *relay.End { return relay.EndWith(w.run(ctx, stream)) })
	}
	s := &inquiry{agent: a, assignment: invitation.Assignment}
	return stream(ctx, connection, &s.query, func(ctx context.Context, stream *relay.Stream) *relay.End {
		s.stream = stream
		interrupted, err := s.serve(ctx, invitation.Subject)
		end := relay.EndWith(err)
		end.Interrupted = interrupted
		return end
	})
}

// stream reads the other side's one message, and lets serve send frames until either is done.
func stream[Message any](ctx context.Context, connection net.Conn, message *Message, serve func(context.Context, *relay.Stream) *relay.End) error {
	stream := relay.NewStream(connection)
	if err := stream.Receive(message); err != nil {
		return fmt.Errorf("reading what is asked: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go stream.KeepFlowing(ctx)
	go func() {
		stream.AwaitHangUp()
		cancel()
	}()

	end := serve(ctx, stream)
	// A syncer that is stopping sends no End, so that the tenant resumes with the next.
	if ctx.Err() == nil {
		_ = stream.SendNow(relay.Frame{End: end})
	}
	return nil
}

// Package agent is the syncer's part of the relay. It follows the hub's invitations, connecting
// outwards, and serves the pods of the Assignment that each one names and no others.
package agent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
}

// Setup adds the agent to the manager of the physical cluster. It runs while that leads.
func Setup(mgr ctrl.Manager, options Options) (err error) {
	a, kcp := &agent{namespace: options.Namespace, proxy: options.KCP.Proxy}, withOwnLimit(options.KCP)
	// A fixed mapping lets the syncer start while kcp is away.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(workload.GroupVersion.WithKind("Assignment"), meta.RESTScopeNamespace)
	if a.assignments, err = client.New(kcp, client.Options{Scheme: mgr.GetScheme(), Mapper: mapper}); err != nil {
		return err
	}
	if a.kcp, err = corev1client.NewForConfig(kcp); err != nil {
		return err
	}
	if a.cluster, err = corev1client.NewForConfig(withOwnLimit(mgr.GetConfig())); err != nil {
		return err
	}
	return mgr.Add(a)
}

// withOwnLimit keeps tenants who read many logs from using up the requests that start and stop jobs.
func withOwnLimit(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, 2*requestsPerSecond)
	return config
}

type agent struct {
	namespace    string
	assignments  client.Reader
	kcp, cluster corev1client.CoreV1Interface
	// proxy is the one that leads to kcp. A cluster that needs it for that has no other way out to the hub.
	proxy func(*http.Request) (*url.URL, error)
}

// Start implements manager.Runnable.
func (a *agent) Start(ctx context.Context) error {
	log := ctrl.Log.WithName("logs")
	var sessions sync.WaitGroup
	defer sessions.Wait()
	_, invitations := newInformer(a.kcp, "secrets", a.namespace, relay.InvitationLabel, toolscache.InformerOptions{
		ObjectType: &corev1.Secret{},
		Handler: controller.ChangeHandler(func(old, current *corev1.Secret) {
			if old != nil {
				return
			}
			invitation := relay.InvitationIn(current)
			invitation.Proxy = a.proxy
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

func newInformer(c corev1client.CoreV1Interface, resource, namespace, selector string, options toolscache.InformerOptions) (toolscache.Store, toolscache.Controller) {
	options.ListerWatcher = toolscache.NewFilteredListWatchFromClient(c.RESTClient(), resource, namespace,
		func(list *metav1.ListOptions) { list.LabelSelector = selector })
	return toolscache.NewInformerWithOptions(options)
}

// accept returns only the errors that it cannot tell the tenant.
func (a *agent) accept(ctx context.Context, invitation relay.Invitation) error {
	dialing, cancelDialing := context.WithTimeout(ctx, requestTimeout)
	defer cancelDialing()
	stream, err := invitation.Open(dialing, invitation.Subject)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, stream.Close)

	s := &session{agent: a, stream: stream, assignment: invitation.Assignment}
	if err := stream.Receive(&s.query); err != nil {
		return fmt.Errorf("reading the tenant's query: %w", err)
	}
	go stream.KeepFlowing(ctx)
	go func() {
		stream.AwaitHangUp()
		cancel()
	}()

	var end relay.End
	if end.Interrupted, err = s.serve(ctx, invitation.Subject); err != nil {
		end.Error = err.Error()
	}
	// A syncer that is stopping sends no End, so that the tenant resumes with the next.
	if ctx.Err() == nil {
		s.send(relay.Frame{End: &end})
		_ = stream.Flush()
	}
	return nil
}

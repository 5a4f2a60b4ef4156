package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/internal/workspacepath"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	fieldManager   = "kubectl-kcp-workload"
	clustersPrefix = "/clusters/"
)

// workspace is a connection to one kcp workspace.
type workspace struct {
	client.Client
	config *rest.Config
	// server is kcp's address, without a workspace.
	server string
	// path is how the kubeconfig names the workspace.
	path logicalcluster.Path
}

func newWorkspace(config *rest.Config) (*workspace, error) {
	server, path, found := strings.Cut(strings.TrimRight(config.Host, "/"), clustersPrefix)
	if !found {
		return nil, fmt.Errorf("the server %q is not a kcp workspace: choose a kubeconfig, --context or --server whose URL ends like /clusters/root:compute", config.Host)
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // Commands make one request at a time.
	c, err := client.New(config, client.Options{Scheme: program.NewScheme()})
	if err != nil {
		return nil, err
	}
	return &workspace{
		Client: client.WithFieldOwner(c, fieldManager), config: config, server: server, path: logicalcluster.NewPath(path),
	}, nil
}

// other connects to another workspace as the same user.
func (w *workspace) other(path logicalcluster.Path) (*workspace, error) {
	config := rest.CopyConfig(w.config)
	config.Host = w.server + path.RequestPath()
	return newWorkspace(config)
}

// apply creates or updates built-in objects, in order.
func (w *workspace) apply(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		u, err := manifests.Unstructured(object)
		if err != nil {
			return err
		}
		if err := w.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s %s: %w", u.GetKind(), u.GetName(), err)
		}
	}
	return nil
}

// createOrUpdate edits an object that others write too, and reports what it did in kubectl's words.
func (w *workspace) createOrUpdate(ctx context.Context, object client.Object, edit func() error) (string, error) {
	var result controllerutil.OperationResult
	err := retry.OnError(retry.DefaultBackoff, controller.LostRace, func() (err error) {
		result, err = controllerutil.CreateOrUpdate(ctx, w, object, edit)
		return err
	})
	if result == controllerutil.OperationResultUpdated {
		return "configured", err
	}
	return string(result), err
}

// explainMissing rewords a NotFound for an object that the user has named, and returns any other error as it is.
func (w *workspace) explainMissing(err error, kind, name string) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no %s %q in %s: 'kubectl get %ss' lists them", kind, name, w.path, strings.ToLower(kind))
	}
	return err
}

// resolve returns the logical cluster that a path leads to now. It takes a logical cluster name too.
func (w *workspace) resolve(ctx context.Context, path logicalcluster.Path) (logicalcluster.Name, error) {
	if name := path.String(); workspacepath.MayBeWord(name) {
		if _, err := w.resolve(ctx, logicalcluster.NewPath(workspacepath.Root).Join(name)); err == nil {
			return "", workspacepath.LoneName(name)
		}
	}
	cluster, err := workspacepath.Lookup(ctx, w.config, path)
	return cluster, explainLookup(path, err)
}

func explainLookup(path logicalcluster.Path, err error) error {
	switch parent, name := path.Split(); {
	case errors.Is(err, workspacepath.ErrNoWorkspace):
		return fmt.Errorf("there is no workspace %s: check the path. For one that was deleted, give its logical cluster name", path)
	case errors.Is(err, workspacepath.ErrNotReady):
		return fmt.Errorf("workspace %s has no logical cluster yet: try again when it is Ready", path)
	case err != nil:
		return fmt.Errorf("cannot read the Workspace %s in %s: %w\nCheck the path, or give the logical cluster name instead. '%s bind' shows it to the tenant.", name, parent, err, plugin)
	}
	return nil
}

// isRecent reports whether the workspace is known to be on kcp v0.31 or later.
func (w *workspace) isRecent(ctx context.Context) bool {
	server, err := discovery.NewDiscoveryClientForConfig(w.config)
	if err != nil {
		return false
	}
	recent, _ := kcp.IsRecent(ctx, server.RESTClient())
	return recent
}

// requireCompute guards the commands that would succeed, to no effect, in any other workspace.
func (w *workspace) requireCompute() error {
	_, err := w.RESTMapper().RESTMapping(workload.GroupVersion.WithKind("SyncTarget").GroupKind(), workload.GroupVersion.Version)
	return err
}

// requireProvider is requireCompute for a command that tenants have too.
func (w *workspace) requireProvider() error {
	err := w.requireCompute()
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%s is not a compute workspace, and only from there can other workspaces' jobs be reached: point the kubeconfig to it", w.path)
	}
	return err
}

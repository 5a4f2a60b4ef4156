package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	fieldManager   = "kubectl-kcp-workload"
	clustersPrefix = "/clusters/"
	rootWorkspace  = "root"
)

// homeParent is the start of the path of a user's home workspace, user:NAME. No such workspace exists.
const homeParent = "user"

var (
	// generatedClusterName matches the names that kcp gives to logical clusters.
	generatedClusterName = regexp.MustCompile(`^[a-z0-9]{16}$`)
	// homeClusterName matches those of home workspaces, which are 64 bits in base 36.
	homeClusterName = regexp.MustCompile(`^([a-z0-9]{10,12}|[0-3][a-z0-9]{12})$`)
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

// parseWorkspace takes an absolute path or a logical cluster name. It refuses a lone workspace
// name, which would be taken for a logical cluster that does not exist.
func parseWorkspace(text string) (logicalcluster.Path, error) {
	path := logicalcluster.NewPath(strings.TrimPrefix(strings.TrimSpace(text), ":"))
	_, hasParent := path.Parent()
	switch {
	case !path.IsValid() || path == logicalcluster.Wildcard:
		return path, fmt.Errorf("%q is not a workspace: give a path such as root:team-a, or a logical cluster name", text)
	case !hasParent && !isClusterName(path.String()):
		return path, errLoneName(path.String())
	}
	return path, nil
}

func isClusterName(name string) bool {
	return name == rootWorkspace || generatedClusterName.MatchString(name) || homeClusterName.MatchString(name)
}

func errLoneName(name string) error {
	return fmt.Errorf("%q is neither a whole path nor a logical cluster name: did you mean root:%s?", name, name)
}

// homeCluster returns the logical cluster of a user's home workspace, which kcp derives from the user's name.
func homeCluster(user string) logicalcluster.Name {
	hash := sha256.Sum224([]byte(user))
	digits := bytes.TrimLeft(hash[:8], "\x00")
	// Each leading zero byte is written as one zero.
	return logicalcluster.Name(strings.Repeat("0", 8-len(digits)) + new(big.Int).SetBytes(digits).Text(36))
}

// resolve finds a workspace's logical cluster in its parent's Workspace object, whose spec.cluster
// only kcp can write. What a workspace says of itself is in the hands of its admin.
func (w *workspace) resolve(ctx context.Context, path logicalcluster.Path) (logicalcluster.Name, error) {
	parentPath, name := path.Split()
	switch {
	case parentPath.String() == homeParent:
		return homeCluster(name), nil
	case parentPath.Empty() && homeClusterName.MatchString(name):
		// An ordinary word, such as engineering, has the shape of such a name too.
		if _, err := w.resolve(ctx, logicalcluster.NewPath(rootWorkspace).Join(name)); err == nil {
			return "", errLoneName(name)
		}
		return logicalcluster.Name(name), nil
	case parentPath.Empty():
		return logicalcluster.Name(name), nil
	}
	parent, err := w.other(parentPath)
	if err != nil {
		return "", err
	}
	var object tenancyv1alpha1.Workspace
	err = parent.Get(ctx, client.ObjectKey{Name: name}, &object)
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("there is no workspace %s: check the path. For one that was deleted, give its logical cluster name", path)
	case err != nil:
		return "", fmt.Errorf("cannot read the Workspace %s in %s: %w\nCheck the path, or give the logical cluster name instead. '%s bind' shows it to the tenant.", name, parentPath, err, plugin)
	case object.Spec.Cluster == "":
		return "", fmt.Errorf("workspace %s has no logical cluster yet: try again when it is Ready", path)
	}
	return logicalcluster.Name(object.Spec.Cluster), nil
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

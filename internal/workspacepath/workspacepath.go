// Package workspacepath reads the two ways in which people name a workspace, a path and a logical cluster name, and
// finds the one from the other.
package workspacepath

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/internal/controller"
)

const (
	// Root is both a path and a logical cluster name.
	Root = "root"
	// homeParent is the start of the path of a user's home workspace, user:NAME. No such workspace exists.
	homeParent = "user"
	maxLength  = 1024
)

var (
	// generatedClusterName matches the names that kcp gives to logical clusters.
	generatedClusterName = regexp.MustCompile(`^[a-z0-9]{16}$`)
	// homeClusterName matches those of home workspaces, which are 64 bits in base 36.
	homeClusterName = regexp.MustCompile(`^([a-z0-9]{10,12}|[0-3][a-z0-9]{12})$`)
)

// Parse takes an absolute path or a logical cluster name. It refuses a lone workspace name, which would be taken
// for a logical cluster that does not exist.
func Parse(text string) (logicalcluster.Path, error) {
	if len(text) > maxLength {
		return logicalcluster.None, fmt.Errorf("a workspace's path has at most %d characters, and this has %d", maxLength, len(text))
	}
	path := logicalcluster.NewPath(Trim(text))
	_, hasParent := path.Parent()
	switch {
	case !path.IsValid() || path == logicalcluster.Wildcard:
		return path, fmt.Errorf("%q is not a workspace: give a path such as root:team-a, or a logical cluster name", text)
	case !hasParent && !isClusterName(path.String()):
		return path, LoneName(path.String())
	}
	return path, nil
}

// Trim drops spaces, and the colon with which kcp's own plugin marks a path as absolute.
func Trim(text string) string { return strings.TrimPrefix(strings.TrimSpace(text), ":") }

// IsPath is false for a logical cluster name, which needs no resolving.
func IsPath(name string) bool { return strings.Contains(name, ":") }

func isClusterName(name string) bool {
	return name == Root || generatedClusterName.MatchString(name) || MayBeWord(name)
}

// MayBeWord reports whether a name has the shape of a home workspace's logical cluster. So has an ordinary word, such as engineering.
func MayBeWord(name string) bool { return homeClusterName.MatchString(name) }

// LoneName is the error for a workspace's name without its parent's.
func LoneName(name string) error {
	return fmt.Errorf("%q is neither a whole path nor a logical cluster name: did you mean root:%s?", name, name)
}

// The answers of Lookup that are no failure to ask.
var (
	ErrNoWorkspace = errors.New("no workspace has this path")
	ErrNotReady    = errors.New("the workspace has no logical cluster yet")
)

var workspaces = tenancyv1alpha1.SchemeGroupVersion.WithResource("workspaces")

// Lookup finds a workspace's logical cluster in its parent's Workspace object, whose spec.cluster only kcp can
// write. What a workspace says of itself is in the hands of its admin. The config is for any workspace of that kcp.
func Lookup(ctx context.Context, config *rest.Config, path logicalcluster.Path) (logicalcluster.Name, error) {
	parent, name := path.Split()
	switch {
	case parent.Empty():
		return logicalcluster.Name(name), nil
	case parent.String() == homeParent:
		return homeCluster(name), nil
	}
	children, err := childrenOf(config, parent)
	if err != nil {
		return "", err
	}
	workspace, err := children.Get(ctx, name, metav1.GetOptions{})
	switch {
	case controller.IsMissing(err, name):
		return "", ErrNoWorkspace
	case err != nil:
		return "", err
	case clusterOf(workspace) == "":
		return "", ErrNotReady
	}
	return logicalcluster.Name(clusterOf(workspace)), nil
}

// Children returns the paths of a workspace's children, by logical cluster name.
func Children(ctx context.Context, config *rest.Config, parent logicalcluster.Path) (map[string]string, error) {
	children, err := childrenOf(config, parent)
	if err != nil {
		return nil, err
	}
	list, err := children.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for _, workspace := range list.Items {
		paths[clusterOf(&workspace)] = parent.Join(workspace.GetName()).String()
	}
	return paths, nil
}

func childrenOf(config *rest.Config, parent logicalcluster.Path) (dynamic.ResourceInterface, error) {
	config = rest.CopyConfig(config)
	server, _, _ := strings.Cut(config.Host, "/clusters/")
	config.Host = server + parent.RequestPath()
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Resource(workspaces), nil
}

func clusterOf(workspace *unstructured.Unstructured) string {
	cluster, _, _ := unstructured.NestedString(workspace.Object, "spec", "cluster")
	return cluster
}

// homeCluster returns the logical cluster of a user's home workspace, which kcp derives from the user's name.
func homeCluster(user string) logicalcluster.Name {
	hash := sha256.Sum224([]byte(user))
	digits := bytes.TrimLeft(hash[:8], "\x00")
	// Each leading zero byte is written as one zero.
	return logicalcluster.Name(strings.Repeat("0", 8-len(digits)) + new(big.Int).SetBytes(digits).Text(36))
}

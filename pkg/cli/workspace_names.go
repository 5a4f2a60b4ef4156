package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kcp-dev/kcp/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

// recordedPaths is empty for a user who may not read them, and in the workspace of an earlier release's hub.
func (w *workspace) recordedPaths(ctx context.Context) (policy.Paths, error) {
	var list workload.WorkspacePathList
	if err := w.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return policy.NewPaths(list.Items), nil
}

// clusterFor returns the logical cluster that the provider means by a flag's text. A path that is recorded
// means what it does in the configuration, even once its workspace is deleted.
func (t terminal) clusterFor(ctx context.Context, ws *workspace, text string) (string, error) {
	if text == "" {
		return "", nil
	}
	path, err := workspacepath.Parse(text)
	if err != nil {
		return "", err
	}
	paths, err := ws.recordedPaths(ctx)
	if err != nil {
		return "", err
	}
	found, err := ws.resolve(ctx, path)
	record := paths[path.String()]
	if record == nil {
		return found.String(), err
	}
	if err == nil && found.String() != record.Spec.LogicalCluster {
		t.warn("%s", policy.ChangeOf(record, found.String(), nil))
	}
	return record.Spec.LogicalCluster, nil
}

// workspaceNames holds paths, by logical cluster name.
type workspaceNames map[string]string

// of returns the logical cluster name if no path is known.
func (n workspaceNames) of(cluster string) string { return cmp.Or(n[cluster], cluster) }

// namingPatience bounds the search for paths, without which a command can do.
const namingPatience = 5 * time.Second

// namesOf finds the paths of logical clusters: in the records, and then among the Workspaces that the user may read.
// A path that is recorded for one logical cluster is never shown for another.
func (w *workspace) namesOf(ctx context.Context, clusters ...string) workspaceNames {
	if len(clusters) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, namingPatience)
	defer cancel()
	// Each failure only leaves a workspace with its logical cluster name.
	paths, _ := w.recordedPaths(ctx)
	names, parents := workspaceNames{}, sets.New[string]()
	for _, path := range append(slices.Sorted(maps.Keys(paths)), w.path.String()) {
		if record := paths[path]; record != nil {
			names[record.Spec.LogicalCluster] = cmp.Or(names[record.Spec.LogicalCluster], path)
		}
		if parent, hasParent := logicalcluster.NewPath(path).Parent(); hasParent {
			parents.Insert(parent.String())
		}
	}
	unnamed := func() []string {
		return slices.DeleteFunc(sets.List(sets.New(clusters...)), func(cluster string) bool { return names[cluster] != "" || cluster == "" })
	}
	search := func(where []string, find func(string) map[string]string) {
		var found controller.Map[string, string]
		_ = controller.Each(where, func(place string) error {
			for cluster, path := range find(place) {
				found.Set(cluster, path)
			}
			return nil
		})
		for cluster, path := range found.Clone() {
			if names[cluster] == "" && paths[path] == nil {
				names[cluster] = path
			}
		}
	}

	if len(unnamed()) > 0 {
		search(sets.List(parents), func(parent string) map[string]string {
			children, _ := workspacepath.Children(ctx, w.config, logicalcluster.NewPath(parent))
			return children
		})
	}
	search(unnamed(), func(cluster string) map[string]string { return w.claimedPath(ctx, cluster) })
	return names
}

// claimedPath has the path that a logical cluster gives for itself, if that really leads to it.
func (w *workspace) claimedPath(ctx context.Context, cluster string) map[string]string {
	var object corev1alpha1.LogicalCluster
	inside, err := w.other(logicalcluster.NewPath(cluster))
	if err != nil || ctx.Err() != nil || inside.Get(ctx, client.ObjectKey{Name: corev1alpha1.LogicalClusterName}, &object) != nil {
		return nil
	}
	path, err := workspacepath.Parse(object.Annotations[core.LogicalClusterPathAnnotationKey])
	if err != nil {
		return nil
	}
	if found, err := workspacepath.Lookup(ctx, w.config, path); err != nil || found.String() != cluster {
		return nil
	}
	return map[string]string{cluster: path.String()}
}

// record notes a path's first resolution, and returns the record that then stands.
func (w *workspace) record(ctx context.Context, path, cluster string) (*workload.WorkspacePath, error) {
	record := policy.NewWorkspacePath(path, cluster)
	err := w.Create(ctx, record)
	if apierrors.IsAlreadyExists(err) {
		err = w.Get(ctx, client.ObjectKeyFromObject(record), record)
	}
	if err != nil {
		return nil, fmt.Errorf("recording the path %s: %w", path, err)
	}
	return record, nil
}

package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

// Paths holds the WorkspacePaths, by path. Nil holds none.
type Paths map[string]*workload.WorkspacePath

// NewPaths takes the oldest record of a path that has several.
func NewPaths(records []workload.WorkspacePath) Paths {
	paths := Paths{}
	for i := range records {
		record := &records[i]
		if known := paths[record.Spec.Path]; known == nil || compareAge(&record.ObjectMeta, &known.ObjectMeta) < 0 {
			paths[record.Spec.Path] = record
		}
	}
	return paths
}

func compareAge(a, b *metav1.ObjectMeta) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// NewWorkspacePath returns the record of a resolution. Its name follows from the path, so of two that race only one is stored.
func NewWorkspacePath(path, cluster string) *workload.WorkspacePath {
	return &workload.WorkspacePath{
		ObjectMeta: metav1.ObjectMeta{Name: protocol.WorkspacePathName(path)},
		Spec:       workload.WorkspacePathSpec{Path: path, LogicalCluster: cluster},
	}
}

// Cluster returns the logical cluster that a name stands for, or "" for a path that is not resolved.
func (p Paths) Cluster(name string) string {
	name = workspacepath.Trim(name)
	if !workspacepath.IsPath(name) {
		return name
	}
	if record := p[name]; record != nil {
		return record.Spec.LogicalCluster
	}
	return ""
}

// Of returns the paths that stand for a logical cluster, sorted.
func (p Paths) Of(cluster string) (paths []string) {
	for path, record := range p {
		if record.Spec.LogicalCluster == cluster {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Includes reports whether a list of paths and logical cluster names takes in a logical cluster.
func (p Paths) Includes(names []string, cluster string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == workload.AllWorkspaces || p.Cluster(name) == cluster })
}

// resolveCommand records a path.
const resolveCommand = "kubectl kcp workload paths resolve"

// Problem says why a name stands for no workspace, or for another than it seems to. It is empty if all is well.
func (p Paths) Problem(name string) string {
	if name == workload.AllWorkspaces {
		return ""
	}
	path, err := workspacepath.Parse(name)
	record := p[path.String()]
	switch {
	case err != nil:
		return err.Error()
	case p.IsAmbiguous(name):
		return fmt.Sprintf("%s is taken for the logical cluster of a home workspace. If it is one, write user:NAME. If it is a team's name, write root:%[1]s.", name)
	case !workspacepath.IsPath(path.String()):
		return ""
	case record == nil:
		return fmt.Sprintf("The path %s is not resolved, so it stands for no workspace. Run: %s", path, resolveCommand)
	}
	return record.Status.Problem
}

// IsAmbiguous reports whether a name could as well be a word as a logical cluster's.
func (p Paths) IsAmbiguous(name string) bool {
	return workspacepath.MayBeWord(name) && !strings.ContainsFunc(name, unicode.IsDigit) && len(p.Of(name)) == 0
}

// maxProblems keeps a long list's problems within a condition's message.
const maxProblems = 5

// Problems is Problem for a list.
func (p Paths) Problems(names []string) string {
	var problems []string
	for _, name := range names {
		if problem := p.Problem(name); problem != "" && len(problems) < maxProblems {
			problems = append(problems, protocol.Shorten(problem))
		}
	}
	return strings.Join(problems, "\n")
}

// ChangeOf compares a record with what a lookup of its path has just found. It returns the record's
// status.problem, which stays as it is if the lookup failed.
func ChangeOf(record *workload.WorkspacePath, found string, err error) string {
	path, recorded := record.Spec.Path, record.Spec.LogicalCluster
	switch {
	case errors.Is(err, workspacepath.ErrNoWorkspace):
		return fmt.Sprintf("The workspace %s was deleted. The path still stands for its logical cluster, %s.", path, recorded)
	case err != nil:
		return record.Status.Problem
	case found != recorded:
		return fmt.Sprintf("The path %s stands for the logical cluster %s, and now leads to %s, which gets nothing by it. To hand it over, run: %s --again %[1]s",
			path, recorded, found, resolveCommand)
	}
	return ""
}

// Configuration is all in which the provider names workspaces.
type Configuration struct {
	Queues   []kueue.ClusterQueue
	Policies []workload.WorkspacePolicy
	Targets  []workload.SyncTarget
}

// Names returns each name that is used, and the objects that use it, as kind/name.
func (c Configuration) Names() map[string][]string {
	users := map[string][]string{}
	add := func(user string, names ...string) {
		for _, name := range names {
			name = workspacepath.Trim(name)
			if name != workload.AllWorkspaces && !slices.Contains(users[name], user) {
				users[name] = append(users[name], user)
			}
		}
	}
	for i := range c.Queues {
		add("clusterqueue/"+c.Queues[i].Name, Granted(&c.Queues[i])...)
	}
	for i := range c.Policies {
		add("workspacepolicy/"+c.Policies[i].Name, WorkspaceOf(&c.Policies[i]))
	}
	for i := range c.Targets {
		add("synctarget/"+c.Targets[i].Name, OfferedTo(&c.Targets[i])...)
	}
	return users
}

// Paths returns the well-formed paths among the names, sorted.
func (c Configuration) Paths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Names())), func(name string) bool {
		_, err := workspacepath.Parse(name)
		return err != nil || !workspacepath.IsPath(name)
	})
}

package harness

import (
	"context"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"

	"github.com/jobferry/jobferry/test/sandbox"
)

// KCP returns the shared kcp.
func KCP(t testing.TB) *sandbox.KCP {
	t.Helper()
	return once(t, "kcp", Sandbox().StartKCP)
}

// KCPMinor returns the minor version of the kcp under test, such as 26 for v0.26.0.
func KCPMinor(t testing.TB) int {
	t.Helper()
	server, err := discovery.NewDiscoveryClientForConfig(KCP(t).Root.Admin.Config)
	Must(t, err)
	info, err := server.ServerVersion()
	Must(t, err)
	_, release, _ := strings.Cut(info.GitVersion, "+kcp-")
	parsed, err := version.ParseGeneric(release)
	if err != nil {
		t.Fatalf("kcp reports %s, with no version of its own: build it as its Makefile does", info.GitVersion)
	}
	return int(parsed.Minor())
}

// NewShardedKCP starts a kcp with a front-proxy, two shards and a cache server, for this test alone.
func NewShardedKCP(t testing.TB) *sandbox.ShardedKCP {
	t.Helper()
	kcp, err := Sandbox().StartShardedKCP(t.Context(), UniqueName(t))
	Must(t, err)
	cleanup(t, func(context.Context) error { return kcp.Stop() })
	return kcp
}

// NewWorkspace returns an empty workspace under root.
func NewWorkspace(t testing.TB) *sandbox.Workspace {
	t.Helper()
	workspace, err := KCP(t).Root.CreateWorkspace(t.Context(), UniqueName(t))
	Must(t, err)
	return workspace
}

// East returns the shared cluster east: 4 nodes of 16 CPU and 64Gi, with JobSet. Tests share the
// nodes, so those that fill or change them need a NewCluster.
func East(t testing.TB) *sandbox.Cluster {
	t.Helper()
	return once(t, "east", Sandbox().StartEast)
}

// West returns the shared cluster west, which is like East with 8 GPUs on each node.
func West(t testing.TB) *sandbox.Cluster {
	t.Helper()
	return once(t, "west", Sandbox().StartWest)
}

// FleetWith is Fleet with a real operator on east, whose kinds are enabled.
func FleetWith(t testing.TB, operator sandbox.Operator) *Compute {
	t.Helper()
	compute, east := Fleet(t), East(t)
	once(t, operator.Name, func(ctx context.Context) (struct{}, error) {
		if err := east.InstallOperator(ctx, operator); err != nil {
			return struct{}{}, err
		}
		return struct{}{}, Sandbox().EnableKinds(ctx, compute.Access, operator.Kinds...)
	})
	ShowLogOnFailure(t, Sandbox().Process(east.Name+"-"+operator.Name))
	return compute
}

// OldCluster returns a shared cluster of version 1.24, 1.29 or 1.30, named such as v1-24. It has
// 4 nodes and no JobSet.
func OldCluster(t testing.TB, version string) *sandbox.Cluster {
	t.Helper()
	options := sandbox.ClusterOptions{
		Name:   "v" + notNameCharacters.ReplaceAllString(version, "-"),
		BinDir: OldBinDir(t, version),
		Nodes:  sandbox.Nodes{Count: 4},
	}
	return once(t, options.Name, func(ctx context.Context) (*sandbox.Cluster, error) {
		return Sandbox().StartCluster(ctx, options)
	})
}

// OldBinDir returns the directory of an older Kubernetes. Without it the test is skipped, or in CI fails.
func OldBinDir(t testing.TB, version string) string {
	t.Helper()
	dir := Sandbox().Bin("kubernetes-" + version)
	requireTool(t, dir, "Kubernetes "+version+" is not installed: put micromamba on PATH and run make test-tools")
	return dir
}

// requireTool skips the test, or in CI fails it, unless a file exists.
func requireTool(t testing.TB, path, otherwise string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		stop := t.Skip
		if os.Getenv("CI") == "true" {
			stop = t.Fatal
		}
		stop(otherwise)
	}
}

// NewCluster starts a cluster for this test alone, which costs about ten seconds of CPU. The name
// defaults to a unique one.
func NewCluster(t testing.TB, options sandbox.ClusterOptions) *sandbox.Cluster {
	t.Helper()
	if options.Name == "" {
		options.Name = UniqueName(t)
	}
	cluster, err := Sandbox().StartCluster(t.Context(), options)
	Must(t, err)
	cleanup(t, func(context.Context) error { return cluster.Stop() })
	return cluster
}

// Start runs a server until the test ends, and shows its log if the test fails. The name defaults
// to a unique one.
func Start(t testing.TB, command sandbox.Command) *sandbox.Process {
	t.Helper()
	if command.Name == "" {
		command.Name = UniqueName(t)
	}
	process, err := Sandbox().Start(t.Context(), command)
	Must(t, err)
	adopt(t, process)
	return process
}

// adopt ties a process to the test.
func adopt(t testing.TB, process *sandbox.Process) {
	cleanup(t, func(context.Context) error { return process.Kill() })
	ShowLogOnFailure(t, process)
}

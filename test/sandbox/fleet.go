package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var fleetKubeconfigs = []string{"compute", "team-a", "team-b", "east", "west"}

// Fleet is the standard sandbox: one compute workspace, two clusters and two teams.
type Fleet struct {
	KCP                    *KCP
	Compute                *Workspace
	Hub                    *Hub
	East, West             *Cluster
	SyncerEast, SyncerWest *Syncer
	TeamA, TeamB           *Tenant
}

// StartEast starts the cluster east, from the directory in EAST_KUBE if that is set.
func (s *Sandbox) StartEast(ctx context.Context) (*Cluster, error) {
	return s.startRegion(ctx, "east", nil)
}

// StartWest starts the cluster west, which has GPUs, from the directory in WEST_KUBE if that is set.
func (s *Sandbox) StartWest(ctx context.Context) (*Cluster, error) {
	return s.startRegion(ctx, "west", corev1.ResourceList{GPU: resource.MustParse("8")})
}

func (s *Sandbox) startRegion(ctx context.Context, name string, extra corev1.ResourceList) (*Cluster, error) {
	return s.StartCluster(ctx, ClusterOptions{
		Name:   name,
		BinDir: s.fromEnvironment(strings.ToUpper(name)+"_KUBE", ""),
		Nodes:  Nodes{Count: 4, Resources: extra, Labels: map[string]string{"region": name}},
		JobSet: true,
	})
}

// Up starts whatever part of the fleet is not running, and reports each step that it completes.
// It may call report from several goroutines.
func (s *Sandbox) Up(ctx context.Context, report func(step string)) (*Fleet, error) {
	if s.hasStarted(realClusterName + "-registry") {
		return nil, errors.New("this sandbox has a real node. Add NODE=real, or run make down first")
	}
	f := &Fleet{}
	group, groupCtx := errgroup.WithContext(ctx)
	start := func(step string, run func() error) {
		group.Go(func() error {
			err := run()
			if err == nil {
				report(step)
			}
			return err
		})
	}
	start("kcp is serving", func() (err error) { f.KCP, err = s.StartKCP(groupCtx); return err })
	start("east is running: 4 nodes", func() (err error) { f.East, err = s.StartEast(groupCtx); return err })
	start("west is running: 4 nodes, 32 GPUs", func() (err error) { f.West, err = s.StartWest(groupCtx); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return f, s.Assemble(ctx, f, report)
}

// Assemble is the second half of Up. Given a Fleet with KCP, East and West, it starts the rest.
func (s *Sandbox) Assemble(ctx context.Context, f *Fleet, report func(step string)) (err error) {
	if f.Compute, err = f.KCP.Root.CreateWorkspace(ctx, "compute"); err != nil {
		return err
	}
	if f.Hub, err = f.Compute.StartHub(ctx, HubOptions{ProcessName: "hub"}); err != nil {
		return err
	}
	report("the hub serves " + f.Compute.Path)

	if err := f.joinClusters(ctx); err != nil {
		return fmt.Errorf("%w\nThe hub's log is %s", err, f.Hub.LogFile())
	}
	report("east and west have joined, and Jobs and JobSets are published")

	if err := s.createQueues(ctx, f.Compute); err != nil {
		return err
	}
	if err := f.onboardTeams(ctx); err != nil {
		return fmt.Errorf("%w\nThe hub's log is %s", err, f.Hub.LogFile())
	}
	report("team-a and team-b are bound, each with a queue")
	return s.writeInterface(f)
}

func (f *Fleet) joinClusters(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	join := func(cluster *Cluster) (*Syncer, error) {
		syncer, err := f.Compute.StartSyncer(ctx, cluster, SyncerOptions{
			ProcessName: "syncer-" + cluster.Name,
			SyncFlags:   []string{"--labels", "region=" + cluster.Name, "--allow-exec"},
		})
		if err != nil {
			return nil, err
		}
		return syncer, syncer.WaitUsable(ctx)
	}
	group.Go(func() (err error) { f.SyncerEast, err = join(f.East); return err })
	group.Go(func() (err error) { f.SyncerWest, err = join(f.West); return err })
	return group.Wait()
}

// createQueues leaves alone the queues that exist, as the user may have edited them.
func (s *Sandbox) createQueues(ctx context.Context, compute *Workspace) error {
	data, err := os.ReadFile(s.Sample("queues.yaml"))
	if err != nil {
		return err
	}
	objects, err := DecodeManifests(data)
	if err != nil {
		return fmt.Errorf("reading %s: %w", s.Sample("queues.yaml"), err)
	}
	for _, object := range objects {
		if err := compute.Admin.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (f *Fleet) onboardTeams(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	onboard := func(team string) (*Tenant, error) {
		workspace, err := f.KCP.Root.CreateWorkspace(ctx, team)
		if err != nil {
			return nil, err
		}
		return f.Compute.Onboard(ctx, workspace, team)
	}
	group.Go(func() (err error) { f.TeamA, err = onboard("team-a"); return err })
	group.Go(func() (err error) { f.TeamB, err = onboard("team-b"); return err })
	return group.Wait()
}

// writeInterface writes the files that people and scripts use.
func (s *Sandbox) writeInterface(f *Fleet) error {
	export := func(name string, access Access) error {
		data, err := os.ReadFile(access.Kubeconfig)
		if err != nil {
			return err
		}
		return writeFile(s.Kubeconfig(name), data)
	}
	env := fmt.Sprintf("export PATH=%s:\"$PATH\"\n", ShellQuote(s.Bin("")))
	err := errors.Join(
		export("compute", f.Compute.Admin),
		export("team-a", f.TeamA.Owner),
		export("team-b", f.TeamB.Owner),
		export("east", f.East.Admin),
		writeFile(s.EnvFile(), []byte(env)),
	)
	if f.West != nil {
		err = errors.Join(err, export("west", f.West.Admin))
	}
	return err
}

// Kubeconfig returns the path of the fleet's kubeconfig compute, team-a, team-b, east or west.
func (s *Sandbox) Kubeconfig(name string) string { return filepath.Join(s.Dir, name+".kubeconfig") }

// EnvFile returns the path of the shell script that puts the programs on PATH.
func (s *Sandbox) EnvFile() string { return filepath.Join(s.Dir, "env") }

// Sample returns the path of a file in config/samples.
func (s *Sandbox) Sample(name string) string {
	return filepath.Join(s.Checkout, "config", "samples", name)
}

// ShellQuote returns text as one word of a POSIX shell.
func ShellQuote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

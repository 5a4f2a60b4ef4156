package harness

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/test/sandbox"
)

// DefaultFlavor is the ResourceFlavor, with no node labels, that the harness's queues use.
const DefaultFlavor = "default"

// Compute is a compute workspace with a hub. Its Session is the provider's.
type Compute struct {
	Session
	Workspace *sandbox.Workspace
	Hub       *sandbox.Hub
	// Syncers are keyed by the name of their SyncTarget.
	Syncers map[string]*sandbox.Syncer
}

// teamsInUse lets one test at a time have the quota of team-a and team-b.
var teamsInUse sync.Mutex

func fleet(t testing.TB) *sandbox.Fleet {
	t.Helper()
	s := Sandbox()
	begin("kcp", s.StartKCP)
	begin("east", s.StartEast)
	begin("west", s.StartWest)
	buildPrograms(t)
	f := &sandbox.Fleet{KCP: KCP(t), East: East(t), West: West(t)}
	return once(t, "fleet", func(ctx context.Context) (*sandbox.Fleet, error) {
		return f, s.Assemble(ctx, f, func(string) {})
	})
}

func buildPrograms(t testing.TB) {
	t.Helper()
	for _, name := range []string{"sandbox", "kubectl-kcp-workload", "hub", "syncer"} {
		Program(t, name)
	}
}

// Fleet returns the shared compute workspace, as make up leaves it: east and west have joined, and
// queueing is on.
func Fleet(t testing.TB) *Compute {
	t.Helper()
	f := fleet(t)
	for _, p := range []*sandbox.Process{f.SyncerWest.Process, f.SyncerEast.Process, f.Hub.Process} {
		ShowLogOnFailure(t, p)
	}
	return &Compute{
		Session:   As(f.Compute.Admin),
		Workspace: f.Compute,
		Hub:       f.Hub,
		Syncers:   map[string]*sandbox.Syncer{"east": f.SyncerEast, "west": f.SyncerWest},
	}
}

// Teams returns the fleet's team-a and team-b. Other tests that ask for them wait until this one has
// ended and its jobs are deleted, so most tests should use NewTenant.
func Teams(t testing.TB) (a, b *Tenant) {
	t.Helper()
	compute, f := Fleet(t), fleet(t)
	teamsInUse.Lock()
	t.Cleanup(teamsInUse.Unlock)
	return compute.tenant(t, f.TeamA.Workspace, f.TeamA.Owner, "team-a"), compute.tenant(t, f.TeamB.Workspace, f.TeamB.Owner, "team-b")
}

// NewCompute returns a compute workspace of the test's own, with a hub and no cluster or queue.
func NewCompute(t testing.TB, hubFlags ...string) *Compute {
	t.Helper()
	begin("kcp", Sandbox().StartKCP)
	buildPrograms(t)
	return NewComputeIn(t, NewWorkspace(t), sandbox.HubOptions{Flags: hubFlags})
}

// NewComputeIn is NewCompute in a workspace that exists.
func NewComputeIn(t testing.TB, workspace *sandbox.Workspace, options sandbox.HubOptions) *Compute {
	t.Helper()
	buildPrograms(t)
	hub, err := workspace.StartHub(t.Context(), options)
	Must(t, err)
	adopt(t, hub.Process)
	return &Compute{Session: As(workspace.Admin), Workspace: workspace, Hub: hub, Syncers: map[string]*sandbox.Syncer{}}
}

// AddHub starts another replica of the hub.
func (c *Compute) AddHub(t testing.TB, flags ...string) *sandbox.Hub {
	t.Helper()
	hub, err := c.Workspace.StartHub(t.Context(), sandbox.HubOptions{ProcessName: "hub-" + UniqueName(t), Flags: flags})
	Must(t, err)
	adopt(t, hub.Process)
	return hub
}

// Join adds a cluster under its own name, with these flags for workload sync, and waits until jobs
// can go there. The syncer has Stop, Kill, Pause, Resume and Start, and its Link has Cut and Heal.
func (c *Compute) Join(t testing.TB, cluster *sandbox.Cluster, syncFlags ...string) *sandbox.Syncer {
	t.Helper()
	return c.JoinWith(t, cluster, sandbox.SyncerOptions{SyncFlags: syncFlags})
}

// JoinWith is Join with a choice of target name and syncer flags.
func (c *Compute) JoinWith(t testing.TB, cluster *sandbox.Cluster, options sandbox.SyncerOptions) *sandbox.Syncer {
	t.Helper()
	syncer := c.StartSyncer(t, cluster, options)
	Must(t, syncer.WaitUsable(t.Context()))
	return syncer
}

// StartSyncer is JoinWith without the wait, for a target that is not meant to become usable.
func (c *Compute) StartSyncer(t testing.TB, cluster *sandbox.Cluster, options sandbox.SyncerOptions) *sandbox.Syncer {
	t.Helper()
	Program(t, "syncer")
	syncer, err := c.Workspace.StartSyncer(t.Context(), cluster, options)
	Must(t, err)
	target := c.Target(t, syncer.Target)
	cleanup(t, func(ctx context.Context) error {
		return errors.Join(syncer.Link.Close(), releaseNodes(ctx, cluster, target))
	})
	adopt(t, syncer.Process)
	c.Syncers[syncer.Target] = syncer
	return syncer
}

// AddSyncer starts another replica of the syncer of a cluster that has joined.
func (c *Compute) AddSyncer(t testing.TB, cluster *sandbox.Cluster, options sandbox.SyncerOptions) *sandbox.Syncer {
	t.Helper()
	options.ProcessName = "syncer-" + UniqueName(t)
	syncer, err := c.Workspace.StartSyncer(t.Context(), cluster, options)
	Must(t, err)
	cleanup(t, func(context.Context) error { return syncer.Link.Close() })
	adopt(t, syncer.Process)
	return syncer
}

// releaseNodes removes what a syncer that is gone has left running on a shared cluster.
func releaseNodes(ctx context.Context, cluster *sandbox.Cluster, target *workload.SyncTarget) error {
	var namespaces corev1.NamespaceList
	err := cluster.Admin.Client.List(ctx, &namespaces, client.MatchingLabels{workload.OwnerLabel: string(target.UID)})
	for _, namespace := range namespaces.Items {
		err = errors.Join(err, client.IgnoreNotFound(cluster.Admin.Client.Delete(ctx, &namespace)))
	}
	return err
}

// Target reads a SyncTarget.
func (c *Compute) Target(t testing.TB, name string) *workload.SyncTarget {
	t.Helper()
	target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: name}}
	c.Get(t, target)
	return target
}

// NewQueue creates a ClusterQueue, after any edits, and returns its name.
func (c *Compute) NewQueue(t testing.TB, quota string, edits ...func(*kueue.ClusterQueue)) string {
	t.Helper()
	flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: DefaultFlavor}}
	Must(t, client.IgnoreAlreadyExists(c.Client.Create(t.Context(), flavor)))
	queue := ClusterQueue(UniqueName(t), quota)
	for _, edit := range edits {
		edit(queue)
	}
	c.Create(t, queue)
	return queue.Name
}

// ClusterQueue builds a queue that admits every namespace, with a quota such as "cpu=2,memory=1Gi"
// in DefaultFlavor.
func ClusterQueue(name, quota string) *kueue.ClusterQueue {
	amounts := Resources(quota)
	group := kueue.ResourceGroup{
		CoveredResources: slices.Sorted(maps.Keys(amounts)),
		Flavors:          []kueue.FlavorQuotas{{Name: DefaultFlavor}},
	}
	for _, resource := range group.CoveredResources {
		group.Flavors[0].Resources = append(group.Flavors[0].Resources, kueue.ResourceQuota{Name: resource, NominalQuota: amounts[resource]})
	}
	return &kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.ClusterQueueSpec{NamespaceSelector: &metav1.LabelSelector{}, ResourceGroups: []kueue.ResourceGroup{group}},
	}
}

// NewTenant returns a fresh workspace whose LocalQueue default points to a ClusterQueue of its own,
// with a quota such as "cpu=2,memory=1Gi".
func (c *Compute) NewTenant(t testing.TB, quota string, edits ...func(*kueue.ClusterQueue)) *Tenant {
	t.Helper()
	return c.NewTenantOf(t, c.NewQueue(t, quota, edits...))
}

// Team returns a fresh namespace with a ClusterQueue of its own, in a workspace of the fleet that
// tests share. It costs kcp far less than NewTenant.
func Team(t testing.TB, quota string, edits ...func(*kueue.ClusterQueue)) *Tenant {
	t.Helper()
	compute, root, name := Fleet(t), KCP(t).Root, UniqueName(t)
	common := once(t, "common workspace", func(ctx context.Context) (*sandbox.Tenant, error) {
		workspace, err := root.CreateWorkspace(ctx, name)
		if err != nil {
			return nil, err
		}
		return compute.Workspace.Onboard(ctx, workspace, "")
	})
	return (&Tenant{Session: As(common.Owner), Workspace: common.Workspace, Compute: compute}).WithQueue(t, quota, edits...)
}

// WithQueue returns the same tenant in a fresh namespace, with a ClusterQueue of its own.
func (n *Tenant) WithQueue(t testing.TB, quota string, edits ...func(*kueue.ClusterQueue)) *Tenant {
	t.Helper()
	granted := *n
	granted.ClusterQueue = n.Compute.NewQueue(t, quota, append(edits, func(queue *kueue.ClusterQueue) { policy.SetGranted(queue, []string{n.Workspace.Cluster}) })...)
	tenant := granted.NewNamespace(t)
	deleteJobsAfter(t, client.NewNamespacedClient(n.Workspace.Admin.Client, tenant.Namespace))
	return tenant
}

// NewTenantOf returns a fresh workspace that is granted an existing ClusterQueue. With "" it is only bound.
func (c *Compute) NewTenantOf(t testing.TB, clusterQueue string) *Tenant {
	t.Helper()
	return c.Onboard(t, NewWorkspace(t), clusterQueue)
}

// Onboard is NewTenantOf for a workspace that exists.
func (c *Compute) Onboard(t testing.TB, workspace *sandbox.Workspace, clusterQueue string) *Tenant {
	t.Helper()
	tenant, err := c.Workspace.Onboard(t.Context(), workspace, clusterQueue)
	Must(t, err)
	return c.tenant(t, tenant.Workspace, tenant.Owner, clusterQueue)
}

// Self returns the compute workspace as its own tenant, which saves creating another workspace.
func (c *Compute) Self(t testing.TB) *Tenant {
	t.Helper()
	Must(t, c.Workspace.WaitPublished(t.Context(), c.Workspace))
	return c.tenant(t, c.Workspace, c.Workspace.Admin, "")
}

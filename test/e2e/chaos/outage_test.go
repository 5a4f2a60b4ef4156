package chaos

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	kcpclient "github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// site is a compute workspace whose tenant runs a JobSet throughout. The JobSet would fail over at
// the first excuse, and must keep its pods.
type site struct {
	compute *harness.Compute
	tenant  *harness.Tenant
	jobs    int
}

func TestOutagesAndFloodsMoveNothing(t *testing.T) {
	s := &site{compute: harness.NewCompute(t, "--heartbeat-timeout=20s")}
	s.compute.Join(t, harness.East(t))
	s.compute.Join(t, harness.West(t))
	s.tenant = s.compute.Self(t)
	requireUndisturbed := startJobSet(t, s.tenant)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a short disconnection", s.disconnect},
		{"an outage of kcp that outlasts failover-after", s.loseKCP},
		{"a shard joins, stalls, leaves and is retired", s.addShard},
		{"a tenant submits thousands of jobs", s.flood},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
		s.requireJobsRun(t)
		requireUndisturbed()
	}
}

func startJobSet(t *testing.T, tenant *harness.Tenant) (requireUndisturbed func()) {
	set := harness.JobSet("steady", harness.UntilFinished, harness.Annotation(workload.FailoverAfterAnnotation, "1s"))
	tenant.Create(t, set)
	uids := func(pods []harness.Pod) (sorted []types.UID) {
		for _, pod := range pods {
			sorted = append(sorted, pod.UID)
		}
		return slices.Sorted(slices.Values(sorted))
	}
	first := uids(tenant.WaitForRunningPods(t, set, 3))
	return func() {
		t.Helper()
		all := tenant.Assignments(t, set)
		if now := uids(tenant.RunningPods(t, set)); !slices.Equal(now, first) || len(all) != 1 || all[0].Spec.State != workload.StateRunning {
			t.Fatalf("the JobSet had the pods %v, and now has %v and the Assignments %+v", first, now, all)
		}
	}
}

func steadyIn(t *testing.T, tenant *harness.Tenant) client.Object {
	set := harness.JobSet("steady")
	tenant.Get(t, set)
	return set
}

func (s *site) requireJobsRun(t *testing.T) {
	t.Helper()
	s.jobs++
	job := harness.Job(fmt.Sprint("job-", s.jobs))
	s.tenant.Create(t, job)
	s.tenant.WaitForCondition(t, job, "Complete")
}

func (s *site) disconnect(t *testing.T) {
	for _, syncer := range s.compute.Syncers {
		harness.Must(t, syncer.Link.Cut())
	}
	time.Sleep(3 * time.Second)
	for _, syncer := range s.compute.Syncers {
		harness.Must(t, syncer.Link.Heal(t.Context()))
	}
}

func (s *site) loseKCP(t *testing.T) {
	harness.Must(t, harness.KCP(t).Kill())
	time.Sleep(20 * time.Second)
	harness.Must(t, harness.KCP(t).Start(t.Context()))
	harness.Must(t, s.compute.Workspace.WaitPublished(t.Context(), s.compute.Workspace))
}

func (s *site) addShard(t *testing.T) {
	ctx, hubPID := t.Context(), s.compute.Hub.PID()
	shard, err := harness.KCP(t).StartShard(ctx, "second")
	harness.Must(t, err)
	defer func() { harness.Must(t, shard.Kill()) }()
	workspace, err := shard.CreateDetachedWorkspace(ctx, "faraway")
	harness.Must(t, err)
	far := &harness.Tenant{Session: harness.As(workspace.Admin), Workspace: workspace, Compute: s.compute}
	// The plugin would look for the export on its own shard, since there is no front proxy.
	own := &apisv1alpha1.APIBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}}
	s.compute.Get(t, own)
	own.Spec.Reference.Export.Path = s.compute.Workspace.Path
	harness.Eventually(t, "the other shard to bind the export", func() error {
		return far.TryCreate(t, &apisv1alpha1.APIBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}, Spec: own.Spec})
	})
	harness.Must(t, s.compute.Workspace.WaitPublished(ctx, workspace))
	requireUndisturbed := startJobSet(t, far)
	endpoint := far.Assignments(t, steadyIn(t, far))[0].Annotations[workload.ShardAnnotation]
	if s.compute.Hub.PID() != hubPID {
		t.Error("the hub was restarted")
	}

	// A new leader finds Assignments whose workspace no shard that answers has.
	harness.Must(t, shard.Pause())
	harness.Must(t, s.compute.Hub.Stop())
	harness.Must(t, s.compute.Hub.Start(ctx))
	s.requireJobsRun(t)
	harness.Eventually(t, "the hub to give up a request to the shard", func() error {
		if harness.Metric(t, s.compute.Hub.Metrics, `jobferry_reconcile_errors_total{controller="job"}`) == 0 {
			return errors.New("it has given up none")
		}
		return nil
	})
	requireUndisturbed()

	// The shard's leaving the slice proves nothing. Only the provider can say that its workspaces are gone.
	harness.Must(t, shard.Kill())
	harness.As(harness.KCP(t).Root.Admin).Delete(t, &corev1alpha1.Shard{ObjectMeta: metav1.ObjectMeta{Name: "second"}})
	lost := &workload.ShardEndpoint{ObjectMeta: metav1.ObjectMeta{Name: protocol.ShardEndpointName(endpoint)}}
	// From v0.27 only a shard itself withdraws its address, so a dead one is retired while it is still listed.
	if harness.KCPMinor(t) < 27 {
		harness.Eventually(t, "the shard to leave the slices", func() error {
			listed, err := kcpclient.Endpoints(ctx, s.compute.Client)
			if listed.Has(endpoint) {
				return errors.New("it is listed")
			}
			return err
		})
	}
	s.compute.WaitForCondition(t, lost, "Ready=False")
	s.requireJobsRun(t)
	requireUndisturbed()

	s.compute.Plugin(t, "retire-shard", lost.Name)
	far.WaitForNoPods(t, harness.JobSet("steady"))
}

func (s *site) flood(t *testing.T) {
	const jobs = 2000
	workspace, err := s.compute.Workspace.Onboard(t.Context(), harness.NewWorkspace(t), "")
	harness.Must(t, err)
	flooder := harness.As(workspace.Owner)

	// They pile up while the hub is down, so they are all ahead of the other tenant's one.
	harness.Must(t, s.compute.Hub.Stop())
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range jobs {
		creating.Go(func() error { return flooder.TryCreate(t, harness.Job(fmt.Sprint("flood-", i), harness.Queue("full"))) })
	}
	harness.Must(t, creating.Wait())
	harness.Must(t, s.compute.Hub.Launch())
	s.requireJobsRun(t)

	served := &metav1.PartialObjectMetadataList{}
	served.SetGroupVersionKind(kueue.SchemeGroupVersion.WithKind("WorkloadList"))
	flooder.List(t, served, client.Limit(jobs))
	t.Logf("%d of the %d had been served when the one was done", len(served.Items), jobs)
	if len(served.Items) == jobs {
		t.Error("the one job waited for all the others")
	}
}

package e2e

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/rest"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// sharded is a compute workspace on the root shard, and a team on the second.
type sharded struct {
	kcp     *sandbox.ShardedKCP
	compute *harness.Compute
	team    *harness.Tenant
	// published is the second shard's address as its Shard object gives it. Nothing listens there, as nothing
	// answers to a Service's name outside its cluster.
	published sandbox.Address
	second    *workload.ShardEndpoint
	// job runs from the second step on, and must keep its pods.
	job  *batchv1.Job
	pods []harness.Pod
}

func TestShardsBehindAFrontProxy(t *testing.T) {
	t.Parallel()
	s := &sharded{kcp: harness.NewShardedKCP(t), job: harness.Job("steady", harness.UntilFinished)}
	var err error
	s.published, err = harness.Sandbox().Address(harness.UniqueName(t))
	harness.Must(t, err)
	shard := &corev1alpha1.Shard{ObjectMeta: named(sandbox.SecondShard)}
	team := s.workspaceOn(t, sandbox.SecondShard)
	harness.As(s.kcp.Proxy.Root.Admin).Edit(t, shard, func() { shard.Spec.VirtualWorkspaceURL = s.published.HTTPS() })

	s.compute = harness.NewComputeIn(t, s.workspaceOn(t, sandbox.RootShard), sandbox.HubOptions{})
	s.compute.Join(t, harness.East(t))
	s.team = s.compute.Onboard(t, team, s.compute.NewQueue(t, "cpu=1"))
	s.second = &workload.ShardEndpoint{ObjectMeta: named(protocol.ShardEndpointName(kcp.EndpointOn(shard, s.compute.Workspace.Cluster)))}

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a shard that the hub cannot reach is reported", s.reportUnreachable},
		{"a route and an authority let the team's job run", s.routeAndTrust},
		{"the slices are rebuilt while the shard is paused", s.rebuildSlices},
		{"a token that the front-proxy refuses is not handed out", s.refuseTokens},
		{"the hub runs with a client certificate", s.useCertificate},
		{"a syncer's token is revoked though kcp never looks its account up", s.revokeSyncer},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
		requireSamePods(t, s.team, s.job, s.pods)
	}

	// The shard's own answer does prove a deletion.
	s.team.Delete(t, &apisv1alpha1.APIBinding{ObjectMeta: named(protocol.Export)})
	s.team.WaitForNoPods(t, s.job)
}

func (s *sharded) workspaceOn(t *testing.T, shard string) *sandbox.Workspace {
	workspace, err := s.kcp.Proxy.Root.CreateWorkspaceOn(t.Context(), "on-"+shard, shard)
	harness.Must(t, err)
	return workspace
}

// restartHub runs init again, and replaces the hub by one that looks for the second shard at an address.
func (s *sharded) restartHub(t *testing.T, address string, options sandbox.HubOptions) {
	t.Helper()
	harness.Must(t, s.compute.Hub.Stop())
	options.Flags = append(options.Flags, "--shard-url="+s.published.HTTPS()+"="+address)
	hub, err := s.compute.Workspace.StartHub(t.Context(), options)
	harness.Must(t, err)
	s.compute.Hub = hub
}

func (s *sharded) secondAddress() string { return s.kcp.Shards[sandbox.SecondShard].Address.HTTPS() }

func (s *sharded) waitForMetric(t *testing.T, want float64) {
	t.Helper()
	series := fmt.Sprintf("jobferry_shard_ready{shard=%q}", s.second.Name)
	harness.Eventually(t, fmt.Sprint(series, " to be ", want), func() error {
		got, found := harness.FindMetric(t, s.compute.Hub.Metrics, series)
		return trueOr(found && got == want, fmt.Sprintf("it is %v, found: %t", got, found))
	})
}

func (s *sharded) reportUnreachable(t *testing.T) {
	s.team.Create(t, s.job)
	waitUntilSays(t, s.compute.Session, s.second, "Ready=False", s.published.HTTPS(), "--shard-url")
	s.waitForMetric(t, 0)
	waitForDoctor(t, s.compute.Session, "shards", s.second.Name, "--shard-url")
	waitForDoctor(t, s.team.Session, "shards", "Ask the provider")
}

func (s *sharded) routeAndTrust(t *testing.T) {
	ingress, caFile := s.startIngress(t)
	s.restartHub(t, ingress, sandbox.HubOptions{})
	waitUntilSays(t, s.compute.Session, s.second, "Ready=False", "--shard-ca-file")

	s.restartHub(t, ingress, sandbox.HubOptions{Flags: []string{"--shard-ca-file=" + caFile}})
	s.pods = s.team.WaitForRunningPods(t, s.job, 1)

	// The shard's own authority needs no flag, since kcp publishes it.
	s.restartHub(t, s.secondAddress(), sandbox.HubOptions{})
	s.waitForMetric(t, 1)
	waitForDoctor(t, s.compute.Session, "", "The hub reaches 2 shards")
	waitForDoctor(t, s.team.Session, "")
	requirePluginFails(t, s.compute.TryPlugin(t, "retire-shard", s.second.Name), "answered when the hub last tried it")
}

// startIngress puts a proxy before the second shard, with a certificate from an authority that kcp does not know.
func (s *sharded) startIngress(t *testing.T) (address, caFile string) {
	shard := s.kcp.Shards[sandbox.SecondShard].Anonymous()
	upstream, err := url.Parse(shard.Host)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(shard)
	harness.Must(t, err)

	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = proxy.ErrorLog
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() })
	caFile = filepath.Join(t.TempDir(), "ca.crt")
	harness.Must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.URL, caFile
}

func (s *sharded) rebuildSlices(t *testing.T) {
	shard := s.kcp.Shards[sandbox.SecondShard]
	harness.Must(t, shard.Pause())
	harness.Must(t, s.compute.Hub.Stop())
	// Without its Shard object the shard stays out of the slices on every version of kcp.
	root, registration := harness.As(s.kcp.Proxy.Root.Admin), &corev1alpha1.Shard{ObjectMeta: named(sandbox.SecondShard)}
	root.Get(t, registration)
	root.Delete(t, registration)
	s.compute.Kubectl(t, "delete", "apiexportendpointslices", "--all", "--wait=false")
	harness.Must(t, s.compute.Hub.Start(t.Context()))

	harness.Eventually(t, "the slices to list the root shard alone", func() error {
		listed, err := kcp.Endpoints(t.Context(), s.compute.Client)
		return errors.Join(err, trueOr(listed.Len() == 1 && !listed.Has(s.second.Spec.URL), fmt.Sprint("they list ", listed)))
	})
	waitUntilSays(t, s.compute.Session, s.second, "Ready=False", "Running jobs of its workspaces go on", "retire-shard")
	harness.Eventually(t, "the hub to have asked the shard about the job in vain", func() error {
		return trueOr(harness.Metric(t, s.compute.Hub.Metrics, `jobferry_reconcile_errors_total{controller="job"}`) > 0, "it has not")
	})
	requireSamePods(t, s.team, s.job, s.pods)
	if all := s.team.Assignments(t, s.job); len(all) != 1 || all[0].Spec.State != workload.StateRunning || all[0].DeletionTimestamp != nil {
		t.Fatalf("the job has the Assignments %+v", all)
	}

	harness.Must(t, shard.Resume())
	registration.ResourceVersion, registration.UID = "", ""
	root.Create(t, registration)
	s.compute.WaitForCondition(t, s.second, "Ready")
	harness.Must(t, s.compute.Workspace.WaitPublished(t.Context(), s.team.Workspace))
}

// refuseTokens uses a front-proxy that checks bearer tokens, as one with OIDC does, and lacks the shards' keys.
func (s *sharded) refuseTokens(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "tokens.csv")
	harness.Must(t, os.WriteFile(tokens, []byte("secret,someone,1\n"), 0o600))
	proxy, err := s.kcp.StartProxy(t.Context(), "strict-proxy", "--token-auth-file="+tokens)
	harness.Must(t, err)
	defer func() { harness.Must(t, proxy.Kill()) }()

	file := filepath.Join(t.TempDir(), "output")
	for _, command := range [][]string{{"init"}, {"sync", "east", "--syncer-image=syncer"}} {
		result := s.compute.TryPlugin(t, append(command, "--kcp-url="+proxy.Address.HTTPS(), "--output-file="+file)...)
		requirePluginFails(t, result, "does not accept a ServiceAccount's token", "--service-account-key-file", "spec.auth.serviceAccount.enabled")
		if written, _ := os.ReadFile(file); len(written) > 0 {
			t.Errorf("%s wrote a credential that does not work", command[0])
		}
	}
}

func (s *sharded) useCertificate(t *testing.T) {
	flags := func(certFile, keyFile string, err error) []string {
		harness.Must(t, err)
		return []string{"--hub-certificate=" + certFile, "--hub-key=" + keyFile}
	}
	result := s.compute.TryPlugin(t, slices.Concat([]string{"init", "--output-file=-"}, flags(s.kcp.UserCertificate("jobferry")))...)
	harness.Must(t, result.Err)
	requirePluginSays(t, result.Stderr, "the hub will not see the workspaces on the shard at "+s.kcp.Shards[sandbox.RootShard].Address.HTTPS(), "--client-ca-file")

	s.restartHub(t, s.secondAddress(), sandbox.HubOptions{InitFlags: flags(s.kcp.InternalCertificate("jobferry"))})
	if s.compute.Hub.Access.Config.BearerToken != "" {
		t.Error("the hub's kubeconfig holds a token")
	}
	s.requireJobRuns(t, "by-certificate")
}

func (s *sharded) revokeSyncer(t *testing.T) {
	syncer := s.compute.Syncers["east"]
	const ownTarget = "/apis/workload.kcp.io/v1alpha1/synctargets/east"
	harness.Must(t, rawGet(t, syncer.OnKCP, syncer.OnKCP.Config.Host+ownTarget))
	s.compute.Plugin(t, "revoke-credential", "east")
	waitUntilRevoked(t, syncer.OnKCP, ownTarget)

	harness.Must(t, syncer.Stop())
	_, err := s.compute.Workspace.StartSyncer(t.Context(), syncer.Cluster, sandbox.SyncerOptions{})
	harness.Must(t, err)
	s.requireJobRuns(t, "by-new-token")
	if err := rawGet(t, syncer.OnKCP, syncer.OnKCP.Config.Host+ownTarget); err == nil {
		t.Error("running sync again brought the revoked token back")
	}
}

func (s *sharded) requireJobRuns(t *testing.T, name string) {
	t.Helper()
	job := harness.Job(name)
	s.team.Create(t, job)
	s.team.WaitForCondition(t, job, "Complete")
}

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

const hubTokenLifetime = time.Hour

// readiness returns what a kubelet's probe of a hub or a syncer would get.
func readiness(t *testing.T, process *sandbox.Process) int {
	t.Helper()
	address, err := harness.Sandbox().Address(process.Name())
	harness.Must(t, err)
	response, err := http.Get(address.HTTP() + "/readyz")
	harness.Must(t, err)
	harness.Must(t, response.Body.Close())
	return response.StatusCode
}

func (o *operations) startWithoutKCP(t *testing.T) {
	harness.Must(t, o.syncer.Stop())
	harness.Must(t, o.syncer.Link.Close())
	harness.Must(t, o.syncer.Start(t.Context()))
	if status := readiness(t, o.syncer.Process); status == http.StatusOK {
		t.Error("the syncer is ready, though it has never reached kcp")
	}

	harness.Must(t, o.syncer.Link.Heal(t.Context()))
	harness.Eventually(t, "the syncer to be ready", func() error {
		status := readiness(t, o.syncer.Process)
		return trueOr(status == http.StatusOK, fmt.Sprint("it answers ", status))
	})
}

func (o *operations) hubTokenFile() string {
	return filepath.Join(filepath.Dir(o.compute.Hub.Access.Kubeconfig), "hub.token")
}

// expireHubTokens follows doctor's advice.
func (o *operations) expireHubTokens(t *testing.T) {
	waitForDoctor(t, o.compute.Session, "", "warning  credential", "never expires", "revoke-credential --hub")
	lasting := o.compute.Hub.Access
	harness.Must(t, o.compute.Hub.Stop())
	o.compute.Plugin(t, "revoke-credential", "--hub")
	waitUntilRevoked(t, lasting, "/apis/workload.kcp.io/v1alpha1/assignments")

	hub, err := o.compute.Workspace.StartHub(t.Context(), sandbox.HubOptions{
		InitFlags: []string{"--token-lifetime=" + hubTokenLifetime.String()},
		Flags:     []string{"--token-file=" + o.hubTokenFile()},
	})
	harness.Must(t, err)
	o.compute.Hub = hub
	waitForDoctor(t, o.compute.Session, "", "ok       credential")
}

// waitUntilRevoked waits until a credential may no longer read a path in its workspace.
func waitUntilRevoked(t *testing.T, access sandbox.Access, path string) {
	t.Helper()
	harness.Eventually(t, "the credential to be useless", func() error {
		err := rawGet(t, access, access.Config.Host+path)
		return trueOr(errors.Is(err, errForbidden) || errors.Is(err, errUnauthorized), fmt.Sprint("reading gives ", err))
	})
}

func (o *operations) restartHubLate(t *testing.T) {
	hub := o.compute.Hub
	saved, err := os.Stat(o.hubTokenFile())
	harness.Must(t, err)
	if saved.Mode().Perm() != 0o600 {
		t.Errorf("the token's file has the mode %s", saved.Mode())
	}
	harness.Must(t, hub.Stop())

	config, err := clientcmd.LoadFromFile(hub.Access.Kubeconfig)
	harness.Must(t, err)
	for _, user := range config.AuthInfos {
		user.Token, err = harness.KCP(t).Backdate(user.Token, 2*hubTokenLifetime)
		harness.Must(t, err)
	}
	harness.Must(t, clientcmd.WriteToFile(*config, hub.Access.Kubeconfig))
	waitUntilUnauthorized(t, hub.Access.Kubeconfig)

	harness.Must(t, hub.Start(t.Context()))
	o.requireJobsRun(t)
	expiry := time.Unix(int64(harness.Metric(t, hub.Metrics, "jobferry_credential_expiry_timestamp_seconds")), 0)
	if left := time.Until(expiry); left < hubTokenLifetime/2 || left > hubTokenLifetime {
		t.Errorf("the hub's token expires in %s, want a little under %s", left, hubTokenLifetime)
	}
}

// loseAPIServer checks the process's ID, since a kubelet waits longer and longer to restart a program that exits.
func (o *operations) loseAPIServer(t *testing.T) {
	cluster := harness.NewCluster(t, sandbox.ClusterOptions{Nodes: sandbox.Nodes{Count: 1}})
	syncer := o.compute.Join(t, cluster, "--labels=region=remote")
	defer delete(o.compute.Syncers, syncer.Target)
	pid := syncer.PID()

	harness.Must(t, cluster.APIServer.Kill())
	time.Sleep(time.Minute)
	if harness.Leads(syncer.Metrics) {
		t.Error("the syncer still leads, a minute after it last renewed its Lease")
	}
	harness.Must(t, cluster.APIServer.Start(t.Context()))
	returned := time.Now()
	harness.Eventually(t, "the syncer to lead again", func() error { return trueOr(harness.Leads(syncer.Metrics), "it does not") })
	t.Logf("The syncer led again %.1fs after its API server was ready", time.Since(returned).Seconds())
	if syncer.PID() != pid {
		t.Error("the syncer exited")
	}

	job := harness.Job("after-the-outage", harness.TargetSelector("region=remote"))
	o.tenant.Create(t, job)
	o.tenant.WaitForCondition(t, job, "Complete")
}

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/jobcases"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The steps share a compute workspace, and the last ones stop its hub.
func TestAdmissionOfAHub(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t))
	compute.Plugin(t, "cordon", "east")
	tenant := compute.NewTenantOf(t, "")
	waitForWebhooks(t, tenant.Session)

	t.Run("Pod Security", func(t *testing.T) { checkPodSecurity(t, compute, tenant) })
	t.Run("own namespaces", func(t *testing.T) {
		self := compute.Self(t)
		for _, namespace := range []string{protocol.HubNamespace, protocol.TargetNamespace("east", compute.Target(t, "east").UID)} {
			harness.RequireMentions(t, fmt.Sprint(dryRun(t, self.In(namespace), harness.Job("spy"))), "metadata.namespace", "use another namespace")
		}
		tenant.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: protocol.HubNamespace}})
		harness.Must(t, dryRun(t, tenant.In(protocol.HubNamespace), harness.Job("namesake")))
	})
	t.Run("suspension", func(t *testing.T) { checkSuspension(t, compute, tenant) })
	t.Run("repair", func(t *testing.T) { checkRepair(t, compute, tenant) })
	t.Run("outage", func(t *testing.T) { checkOutage(t, compute, tenant) })
	t.Run("replicas", func(t *testing.T) { checkReplicas(t, compute, tenant) })
}

func checkPodSecurity(t *testing.T, compute *harness.Compute, tenant *harness.Tenant) {
	plain := func() error { return dryRun(t, tenant.Session, harness.Job("plain")) }
	hostile := func() error {
		return dryRun(t, tenant.Session, harness.JobSet("host", harness.PodSpec(func(pod *corev1.PodSpec) { pod.HostPID = true })))
	}
	// A level that has been lowered applies once the hub has seen it.
	requireRefused := func(submit func() error, level string) {
		t.Helper()
		harness.Eventually(t, "a refusal at the level "+level, func() error {
			if err := submit(); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("violates PodSecurity %q", level)) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
	}
	harness.RequireMentions(t, fmt.Sprint(hostile()), "spec.replicatedJobs[1].template.spec.template: Forbidden", `"baseline"`, "hostPID=true", tenant.Workspace.Cluster)

	// One permissive target is enough, unless the workspace's own level is stricter.
	lab := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "lab"}, Spec: workload.SyncTargetSpec{PodSecurity: workload.PodSecurityPrivileged}}
	compute.Create(t, lab)
	harness.Must(t, hostile())
	policy := workspacePolicy(tenant, workload.PodSecurityRestricted)
	compute.Create(t, policy)
	requireRefused(plain, "restricted")

	compute.Delete(t, lab)
	compute.Edit(t, policy, func() { policy.Spec.PodSecurity = workload.PodSecurityPrivileged })
	harness.Must(t, hostile())
	east := compute.Target(t, "east")
	compute.Edit(t, east, func() { east.Spec.PodSecurity = workload.PodSecurityBaseline })
	requireRefused(hostile, "baseline")
}

func checkSuspension(t *testing.T, compute *harness.Compute, tenant *harness.Tenant) {
	suspended := func(edits string) bool {
		job := jobcases.Build(t, "JobSet", edits)
		harness.Must(t, dryRun(t, tenant.Session, job))
		return kinds.Suspended(job)
	}
	for edits, want := range map[string]bool{"": false, "set: {suspend: true}": true, "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}": true} {
		if got := suspended(edits); got != want {
			t.Errorf("with queueing off and %q, suspend is %t", edits, got)
		}
	}
	compute.Plugin(t, "queueing", "on")
	harness.Eventually(t, "a job without a queue name to be queued", func() error {
		if !suspended("") {
			return errors.New("it is not suspended")
		}
		return nil
	})
}

func registeredWebhook(t *testing.T, compute *harness.Compute) (*registrationv1.ValidatingWebhookConfiguration, *registrationv1.WebhookClientConfig) {
	t.Helper()
	configuration := &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: protocol.WebhookConfiguration}}
	compute.Get(t, configuration)
	return configuration, configuration.Webhooks[0].ClientConfig.DeepCopy()
}

func checkRepair(t *testing.T, compute *harness.Compute, tenant *harness.Tenant) {
	validating, before := registeredWebhook(t, compute)
	if validating.Generation != 1 {
		t.Errorf("a registration in good order has reached generation %d", validating.Generation)
	}
	compute.Edit(t, validating, func() { validating.Webhooks[0].Rules = nil })
	compute.Delete(t,
		&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: protocol.WebhookConfiguration}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.WebhookSecret}})
	compute.WaitFor(t, validating, "trust a new authority", func() bool {
		return !bytes.Equal(validating.Webhooks[0].ClientConfig.CABundle, before.CABundle)
	})
	waitForWebhooks(t, tenant.Session)
}

// checkOutage stores jobs that no webhook has seen, and changes them once the hub is back.
func checkOutage(t *testing.T, compute *harness.Compute, tenant *harness.Tenant) {
	harness.Must(t, compute.Hub.Stop())
	invalid := jobcases.Build(t, "Job", "metadata: {finalizers: [example.com/hold]}\nspec: {template: {metadata: {labels: {a: b c}}}}")
	bare := jobcases.Build(t, "JobSet", "set: {network: {subdomain: net}}")
	// The probes of waitForWebhooks have the default name.
	invalid.SetName("invalid")
	bare.SetName("bare")
	tenant.Create(t, invalid, bare)
	harness.Must(t, compute.Hub.Start(t.Context()))
	waitForWebhooks(t, tenant.Session)

	tenant.WaitForCondition(t, invalid, "Failed")
	tenant.Delete(t, invalid)
	tenant.Edit(t, invalid, func() { invalid.SetFinalizers(nil) })
	tenant.WaitUntilGone(t, invalid)

	// Its network has no defaults and cannot change, and the hub must still suspend it for the queue.
	tenant.WaitFor(t, bare, "be suspended", func() bool { return kinds.Suspended(bare) })
	if network, _, _ := unstructured.NestedMap(bare.Object, "spec", "network"); len(network) != 1 {
		t.Errorf("spec.network became %v", network)
	}
}

// checkReplicas starts a second hub, which has no webhook flags at all when it takes over.
func checkReplicas(t *testing.T, compute *harness.Compute, tenant *harness.Tenant) {
	address, err := harness.Sandbox().Address(harness.UniqueName(t))
	harness.Must(t, err)
	health, err := harness.Sandbox().Address(harness.UniqueName(t))
	harness.Must(t, err)
	command := sandbox.Command{Path: harness.Program(t, "hub"), ReadyURL: health.HTTP() + "/readyz", Args: []string{
		"--kubeconfig=" + compute.Hub.Access.Kubeconfig, "--health-probe-bind-address=" + health.String(), "--manage-jobs-without-queue-name=false",
		"--webhook-bind-address=" + address.String(),
	}}
	follower := harness.Start(t, command)

	_, registered := registeredWebhook(t, compute)
	leader, err := url.Parse(*registered.URL)
	harness.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(registered.CABundle)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	for path, want := range map[string]int{leader.Path: http.StatusOK, "/guess/validate": http.StatusNotFound} {
		response, err := client.Post(address.HTTPS()+path, "application/json", strings.NewReader("{}"))
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("the follower answered %s with %s, want %d", path, response.Status, want)
		}
	}
	if leader.Host == address.String() {
		t.Error("the follower took the registration from the leader")
	}

	harness.Must(t, follower.Stop())
	harness.Must(t, compute.Hub.Stop())
	command.Args = command.Args[:len(command.Args)-1]
	harness.Start(t, command)
	waitForWebhooks(t, tenant.Session)
	job := jobcases.Build(t, "Job", "")
	if harness.Must(t, dryRun(t, tenant.Session, job)); kinds.Suspended(job) {
		t.Error("a job without a queue name was suspended despite --manage-jobs-without-queue-name=false")
	}
}

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/credential"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// operations is a compute workspace in which one JobSet runs throughout, and must keep its pods.
type operations struct {
	compute *harness.Compute
	syncer  *sandbox.Syncer
	tenant  *harness.Tenant
	cluster harness.Session
	jobs    int
}

var quickPoll = sandbox.SyncerOptions{SyncFlags: []string{"--api-import-poll-interval=2s", "--token-lifetime=1h"}}

func TestOperatingTheHubAndTheSyncer(t *testing.T) {
	t.Parallel()
	o := &operations{compute: harness.NewCompute(t)}
	o.syncer = o.compute.JoinWith(t, harness.East(t), quickPoll)
	o.tenant, o.cluster = o.compute.Self(t), harness.As(o.syncer.Cluster.Admin).In(o.syncer.Namespace)
	set := harness.JobSet("set", harness.UntilFinished)
	o.tenant.Create(t, set)
	pods := o.tenant.WaitForRunningPods(t, set, 3)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"both are replaced in the middle of a JobSet", o.replaceBoth},
		{"a token is renewed when it is due", o.renewToken},
		{"an old manifest is applied after its token has died", o.applyOldManifest},
		{"a dead credential is recovered by running sync again", o.recoverCredential},
		{"a missing right is named", o.loseRight},
		{"a syncer is ready only once it has reached kcp", o.startWithoutKCP},
		{"the hub trades its lasting token for one that expires", o.expireHubTokens},
		{"the hub restarts after its first token has expired", o.restartHubLate},
		{"a malformed job and one past a limit fail alone", o.storeBadJobs},
		{"a larger fleet shares what it may report", o.growFleet},
		{"a syncer outlasts a minute without its API server", o.loseAPIServer},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
		requireSamePods(t, o.tenant, set, pods)
	}
	o.tenant.Finish(t, set)
	o.tenant.WaitForCondition(t, set, "Completed")
}

func (o *operations) requireJobsRun(t *testing.T) {
	t.Helper()
	o.jobs++
	job := harness.Job(fmt.Sprint("job-", o.jobs))
	o.tenant.Create(t, job)
	o.tenant.WaitForCondition(t, job, "Complete")
}

// replaceBoth does what a Deployment's rolling update does: the new replica is up before the old one goes.
func (o *operations) replaceBoth(t *testing.T) {
	hub := o.compute.AddHub(t)
	harness.Must(t, o.compute.Hub.Stop())
	syncer := o.compute.AddSyncer(t, o.syncer.Cluster, quickPoll)
	harness.Must(t, o.syncer.Stop())
	o.requireJobsRun(t)

	// The replacements end with this step.
	harness.Must(t, o.compute.Hub.Start(t.Context()))
	harness.Must(t, o.syncer.Start(t.Context()))
	harness.Must(t, hub.Stop())
	harness.Must(t, syncer.Stop())
}

func (o *operations) storedToken(t *testing.T) string {
	secret := &corev1.Secret{ObjectMeta: named(manifests.TokenSecret(o.syncer.Namespace))}
	o.cluster.WaitFor(t, secret, "hold a token", func() bool { return len(secret.Data["token"]) > 0 })
	return string(secret.Data["token"])
}

func (o *operations) renewToken(t *testing.T) {
	first := o.storedToken(t)
	left := time.Until(time.Unix(int64(harness.Metric(t, o.syncer.Metrics, "jobferry_credential_expiry_timestamp_seconds")), 0))
	if left < 30*time.Minute || left > time.Hour {
		t.Errorf("the token expires in %s, want a little under the hour that was asked for", left)
	}

	// The syncer's own code and rights, at a later time.
	keeper, err := credential.Keep(rest.CopyConfig(o.syncer.OnKCP.Config), credential.Options{
		Namespace: o.syncer.Namespace,
		Store: credential.Secret{
			Cluster: o.syncer.OnCluster.Config,
			Name:    client.ObjectKey{Namespace: o.syncer.Namespace, Name: manifests.TokenSecret(o.syncer.Namespace)},
		},
	})
	harness.Must(t, err)
	if harness.Must(t, keeper.Refresh(t.Context(), time.Now())); o.storedToken(t) != first {
		t.Error("a fresh token was renewed")
	}
	if harness.Must(t, keeper.Refresh(t.Context(), time.Now().Add(20*time.Minute))); o.storedToken(t) == first {
		t.Error("a token that is due was not renewed")
	}
}

// No token expires within ten minutes, so this one is bound to a Secret, and dies with it.
func (o *operations) applyOldManifest(t *testing.T) {
	home := o.compute.In(o.syncer.Namespace)
	anchor := &corev1.Secret{ObjectMeta: named("anchor")}
	home.Create(t, anchor)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name, UID: anchor.UID},
	}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: home.Namespace, Name: protocol.SyncerServiceAccount}}
	harness.Must(t, home.Client.SubResource("token").Create(t.Context(), account, request))
	mounted, err := clientcmd.LoadFromFile(o.syncer.OnKCP.Kubeconfig)
	harness.Must(t, err)
	mounted.AuthInfos[protocol.SyncerServiceAccount].Token = request.Status.Token
	harness.Must(t, clientcmd.WriteToFile(*mounted, o.syncer.OnKCP.Kubeconfig))

	o.cluster.Delete(t, &corev1.Secret{ObjectMeta: named(manifests.TokenSecret(o.syncer.Namespace))})
	harness.Must(t, o.syncer.Stop())
	harness.Must(t, o.syncer.Start(t.Context()))
	renewed := o.storedToken(t)
	home.Delete(t, anchor)
	waitUntilUnauthorized(t, o.syncer.OnKCP.Kubeconfig)

	manifest, err := os.ReadFile(o.syncer.Manifest)
	harness.Must(t, err)
	o.cluster.Apply(t, strings.Replace(string(manifest), "replicas: 1", "replicas: 0", 1))
	harness.Must(t, o.syncer.Stop())
	harness.Must(t, o.syncer.Start(t.Context()))
	o.requireJobsRun(t)
	if o.storedToken(t) != renewed {
		t.Error("the manifest replaced the renewed token")
	}
}

func waitUntilUnauthorized(t *testing.T, kubeconfig string) {
	t.Helper()
	access, err := sandbox.LoadAccess(kubeconfig)
	harness.Must(t, err)
	harness.Eventually(t, "kcp to refuse the token", func() error {
		err := access.Client.List(t.Context(), &corev1.SecretList{})
		return trueOr(apierrors.IsUnauthorized(err), fmt.Sprint("it answers ", err))
	})
}

func (o *operations) recoverCredential(t *testing.T) {
	o.compute.In(o.syncer.Namespace).Delete(t, &corev1.ServiceAccount{ObjectMeta: named(protocol.SyncerServiceAccount)})
	harness.Must(t, o.syncer.Stop())
	_, err := o.compute.Workspace.StartSyncer(t.Context(), o.syncer.Cluster, quickPoll)
	harness.Must(t, err)
	o.requireJobsRun(t)
}

func (o *operations) loseRight(t *testing.T) {
	target, role := o.compute.Target(t, "east"), &rbacv1.ClusterRole{ObjectMeta: named(o.syncer.Namespace)}
	o.compute.WaitForCondition(t, target, workload.SyncTargetPermitted)
	var rules []rbacv1.PolicyRule
	o.cluster.Edit(t, role, func() {
		rules = role.DeepCopy().Rules
		i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Equal(rule.Resources, []string{"jobsets"}) })
		role.Rules[i].Verbs = []string{"get", "list", "watch", "update", "patch"}
	})
	waitUntilSays(t, o.compute.Session, target, "Permitted=False", "may not create, delete jobsets.jobset.x-k8s.io.")
	o.cluster.Edit(t, role, func() { role.Rules = rules })
	o.compute.WaitForCondition(t, target, workload.SyncTargetPermitted)
}

func (o *operations) storeBadJobs(t *testing.T) {
	huge := harness.Job("huge", harness.PodSpec(func(pod *corev1.PodSpec) { pod.Containers[0].Args = []string{strings.Repeat("x", 600<<10)} }))
	if err := o.tenant.TryCreate(t, huge.DeepCopy()); err == nil || !strings.Contains(err.Error(), "512") {
		t.Errorf("a job past the limit got %v", err)
	}

	// With the hub down, the webhook lets anything in.
	harness.Must(t, o.compute.Hub.Stop())
	empty := &batchv1.Job{ObjectMeta: named("empty")}
	o.tenant.Apply(t, `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "empty"}}`)
	o.tenant.Create(t, huge)
	harness.Must(t, o.compute.Hub.Start(t.Context()))
	waitUntilSays(t, o.tenant.Session, empty, "Failed", "can never run", "spec.template")
	waitUntilSays(t, o.tenant.Session, huge, "Failed", "can never run", "512")
	o.requireJobsRun(t)
}

func (o *operations) growFleet(t *testing.T) {
	var others []client.Object
	for i := range 4 {
		others = append(others, &workload.SyncTarget{ObjectMeta: named(fmt.Sprint("other-", i))})
	}
	o.compute.Create(t, others...)
	target := o.compute.Target(t, o.syncer.Target)
	o.compute.WaitFor(t, target, "have half of the most", func() bool { return target.Status.ReportBytesPerSecond == 64<<10 })
	o.compute.Delete(t, others...)
	o.compute.WaitFor(t, target, "have no share to keep to", func() bool { return target.Status.ReportBytesPerSecond == 0 })
}

func TestMetricsFollowAQueue(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=100m", preemptsLowerPriority)
	low := harness.Job("low", harness.UntilFinished)
	high := harness.Job("high", harness.UntilFinished, harness.Priority(newPriorityClass(t, tenant.Compute, 10)))
	tenant.Create(t, low)
	tenant.WaitForRunningPods(t, low, 1)
	tenant.Create(t, high)
	tenant.WaitForRunningPods(t, high, 1)

	queue := `{cluster_queue="` + tenant.ClusterQueue + `"`
	for series, want := range map[string]float64{
		"jobferry_pending_jobs" + queue:                                         1,
		"jobferry_admitted_jobs" + queue:                                        1,
		"jobferry_admission_wait_seconds_count" + queue:                         2,
		"jobferry_preemptions_total" + queue + `,reason="InClusterQueue"}`:      1,
		`jobferry_target_ready{target="` + tenant.WaitForTarget(t, high) + `"}`: 1,
	} {
		harness.Eventually(t, fmt.Sprint(series, " to be ", want), func() error {
			got := harness.Metric(t, tenant.Compute.Hub.Metrics, series)
			return trueOr(got == want, fmt.Sprint("it is ", got))
		})
	}
	if harness.Metric(t, tenant.Compute.Hub.Metrics, "jobferry_dispatch_seconds_count") == 0 {
		t.Error("no dispatch was timed")
	}
}

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	psa "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// The steps share a hub, two syncers and two tenants, which take longer to set up than to test.
func TestTargetSettings(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t), "--labels=region=east", "--downstream-namespace-clean-delay=1s")
	compute.Join(t, harness.West(t), "--labels=region=west", "--downstream-namespace-clean-delay=1s")
	tenant, other := compute.Self(t), compute.NewTenantOf(t, "")

	t.Run("storage", func(t *testing.T) { checkOfferedStorage(t, tenant.NewNamespace(t), other) })
	t.Run("retained claims", func(t *testing.T) { checkRetainedClaims(t, tenant.NewNamespace(t), tenant.NewNamespace(t)) })
	t.Run("volumes", func(t *testing.T) { checkVolumePolicy(t, tenant.NewNamespace(t)) })
	t.Run("network", func(t *testing.T) { checkNetworkIsolation(t, tenant.NewNamespace(t)) })
	t.Run("capabilities", func(t *testing.T) { checkAllowedCapabilities(t, other.NewNamespace(t)) })
	t.Run("pod security", func(t *testing.T) { checkPodSecurityPlacement(t, tenant.NewNamespace(t)) })
	t.Run("namespace names", func(t *testing.T) { checkKeptNamespaceNames(t, tenant.NewNamespace(t), other) })
}

func editTarget(t *testing.T, compute *harness.Compute, name string, change func(*workload.SyncTargetSpec)) {
	t.Helper()
	target := &workload.SyncTarget{ObjectMeta: named(name)}
	compute.Edit(t, target, func() { change(&target.Spec) })
}

func usesClaim(name string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	})
}

func newVolume(t *testing.T, cluster harness.Session) *corev1.PersistentVolume {
	t.Helper()
	volume := &corev1.PersistentVolume{ObjectMeta: named(harness.UniqueName(t)), Spec: corev1.PersistentVolumeSpec{
		Capacity:               harness.Resources("storage=1Ti"),
		AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files.invalid", Path: "/datasets"}},
	}}
	volume.Spec.StorageClassName = volume.Name
	harness.Must(t, cluster.Client.Create(t.Context(), volume))
	return volume
}

func checkOfferedStorage(t *testing.T, tenant, other *harness.Tenant) {
	job, outsider := harness.Job("job", usesClaim("datasets")), harness.Job("outsider", usesClaim("datasets"))
	tenant.Create(t, job)
	other.Create(t, outsider)
	waitUntilSays(t, tenant.Session, job, "Suspended", "east has no claim datasets", "west has no claim datasets")

	west := tenant.On("west")
	volume := newVolume(t, west)
	editTarget(t, tenant.Compute, "west", func(spec *workload.SyncTargetSpec) {
		spec.Storage = []workload.StorageOffer{{ClaimName: "datasets", PersistentVolume: volume.Name, Workspaces: []string{tenant.Workspace.Path}}}
	})
	tenant.Compute.Plugin(t, "paths", "resolve")
	tenant.WaitForCondition(t, job, "Complete")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("datasets")}
	west.Get(t, claim)
	bound := &corev1.PersistentVolume{ObjectMeta: named(claim.Spec.VolumeName)}
	west.Get(t, bound)
	if claim.Status.Phase != corev1.ClaimBound || *bound.Spec.NFS != *volume.Spec.NFS || bound.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("the claim is %s, with the volume %v", claim.Status.Phase, bound.Spec)
	}
	waitUntilSays(t, other.Session, outsider, "Suspended", "west has no claim datasets")
	requireNotPlaced(t, other, outsider)
}

func checkRetainedClaims(t *testing.T, tenant, plain *harness.Tenant) {
	east := tenant.On("east")
	volume := newVolume(t, east)
	set := harness.JobSet("train", harness.TargetSelector("region=east"), harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "checkpoints", MountPath: "/checkpoints"}}
	}))
	set.Spec.VolumeClaimPolicies = []jobset.VolumeClaimPolicy{{
		RetentionPolicy: &jobset.VolumeRetentionPolicy{WhenDeleted: new(jobset.RetentionPolicyRetain)},
		Templates: []corev1.PersistentVolumeClaim{{ObjectMeta: named("checkpoints"), Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &volume.Name, AccessModes: volume.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		}}},
	}}
	job := harness.Job("job", harness.TargetSelector("region=east"))
	tenant.Create(t, set)
	plain.Create(t, job)
	tenant.WaitForCondition(t, set, "Completed")
	plain.WaitForCondition(t, job, "Complete")

	// The namespace that was emptied later goes, which shows that the one with the claim was passed over.
	tenant.Delete(t, set)
	tenant.WaitForNoPods(t, set)
	plain.Delete(t, job)
	east.WaitUntilGone(t, &corev1.Namespace{ObjectMeta: named(plain.On("east").Namespace)})
	kept := &corev1.Namespace{ObjectMeta: named(east.Namespace)}
	if east.Get(t, kept); kept.DeletionTimestamp != nil {
		t.Fatal("the namespace with a retained claim is being deleted")
	}

	evaluate := harness.Job("evaluate", usesClaim("checkpoints-train"))
	tenant.Create(t, evaluate)
	tenant.WaitForCondition(t, evaluate, "Complete")
	if target := tenant.WaitForTarget(t, evaluate); target != "east" {
		t.Errorf("the job that names the retained claim ran on %s", target)
	}
}

func checkPodSecurityPlacement(t *testing.T, tenant *harness.Tenant) {
	editTarget(t, tenant.Compute, "west", func(spec *workload.SyncTargetSpec) { spec.PodSecurity = workload.PodSecurityPrivileged })
	hostPID := harness.PodSpec(func(pod *corev1.PodSpec) { pod.HostPID = true })
	job, confined := harness.Job("job", hostPID), harness.Job("confined", hostPID, harness.TargetSelector("region=east"))
	harness.Eventually(t, "the webhook to learn the level", func() error { return tenant.TryCreate(t, job) })
	tenant.Create(t, confined)

	tenant.WaitForCondition(t, job, "Complete")
	namespace := &corev1.Namespace{ObjectMeta: named(tenant.On("west").Namespace)}
	if tenant.On("west").Get(t, namespace); namespace.Labels[psa.EnforceLevelLabel] != "privileged" {
		t.Errorf("the namespace on west has the labels %v", namespace.Labels)
	}
	waitUntilSays(t, tenant.Session, confined, "Suspended", "east does not allow these pods", "hostPID")
	requireNotPlaced(t, tenant, confined)
}

func checkKeptNamespaceNames(t *testing.T, tenant, other *harness.Tenant) {
	editTarget(t, tenant.Compute, "east", func(spec *workload.SyncTargetSpec) { spec.KeepNamespaceNames = true })
	// The syncer has seen the setting once it refuses a namespace that is the cluster's own.
	harness.Eventually(t, "east to keep names", func() error {
		probe := harness.Job(harness.UniqueName(t), harness.TargetSelector("region=east"))
		other.Create(t, probe)
		defer other.Delete(t, probe)
		other.WaitFor(t, probe, "run or be refused", func() bool {
			return probe.Status.Succeeded > 0 || strings.Contains(harness.Condition(probe, "Suspended").Message, "namespace default exists on the cluster")
		})
		if probe.Status.Succeeded > 0 {
			return errors.New("the job ran in a mapped namespace")
		}
		return nil
	})

	job := harness.Job("job", harness.TargetSelector("region=east"))
	tenant.Create(t, job)
	tenant.WaitForCondition(t, job, "Complete")
	tenant.On("east").In(tenant.Namespace).Get(t, harness.Job("job"))

	other.Create(t, &corev1.Namespace{ObjectMeta: named(tenant.Namespace)})
	clash := harness.Job("clash", harness.TargetSelector("region=east"))
	other.In(tenant.Namespace).Create(t, clash)
	waitUntilSays(t, other.In(tenant.Namespace), clash, "Suspended", "serves another workspace")
	requireAbsent(t, tenant.On("east").In(tenant.Namespace), harness.Job("clash"))

	// The name stays with its workspace for longer than an empty namespace is otherwise kept.
	tenant.Delete(t, job)
	waitForNoAssignments(t, tenant, job)
	kept := &corev1.Namespace{ObjectMeta: named(tenant.Namespace)}
	harness.Consistently(t, 4*time.Second, "the namespace stays", func() error {
		tenant.On("east").Get(t, kept)
		return trueOr(kept.DeletionTimestamp == nil && kept.Labels[workload.WorkspaceLabel] == tenant.Workspace.Cluster, "it is given up")
	})
}

func checkVolumePolicy(t *testing.T, tenant *harness.Tenant) {
	mounting := func(name string, source corev1.VolumeSource) client.Object {
		return harness.Job(name, harness.PodSpec(func(pod *corev1.PodSpec) { pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }))
	}
	nfs := mounting("nfs", corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files.invalid", Path: "/"}})
	grabbing := harness.JobSet("grabbing", harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}))
	grabbing.Spec.VolumeClaimPolicies = []jobset.VolumeClaimPolicy{{Templates: []corev1.PersistentVolumeClaim{{ObjectMeta: named("data"), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: "anothers", AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources: corev1.VolumeResourceRequirements{Requests: harness.Resources("storage=1Gi")},
	}}}}}
	for job, remedy := range map[client.Object]string{
		nfs: "nfs in spec.volumes.types",
		mounting("csi", corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "files.example.com"}}): "files.example.com in spec.volumes.csiDrivers",
		grabbing: "spec.volumes.chooseVolume",
	} {
		harness.RequireMentions(t, fmt.Sprint(tenant.TryCreate(t, job)), remedy)
	}

	editTarget(t, tenant.Compute, "west", func(spec *workload.SyncTargetSpec) { spec.Volumes.Types = []string{"nfs"} })
	confined := nfs.DeepCopyObject().(client.Object)
	confined.SetName("confined")
	confined.SetAnnotations(map[string]string{workload.TargetSelectorAnnotation: "region=east"})
	tenant.Create(t, nfs, confined)
	tenant.WaitForCondition(t, nfs, "Complete")
	waitUntilSays(t, tenant.Session, confined, "Suspended", "east does not allow its storage")
	requireNotPlaced(t, tenant, confined)
}

func checkNetworkIsolation(t *testing.T, tenant *harness.Tenant) {
	job := harness.Job("job", harness.TargetSelector("region=east"))
	tenant.Create(t, job)
	tenant.WaitForCondition(t, job, "Complete")
	east, policy := tenant.On("east"), &networkingv1.NetworkPolicy{ObjectMeta: named("jobferry-isolation")}
	east.Get(t, policy)
	admits := func(namespace labels.Set) bool {
		return slices.ContainsFunc(policy.Spec.Ingress[0].From, func(peer networkingv1.NetworkPolicyPeer) bool {
			selector, err := metav1.LabelSelectorAsSelector(peer.NamespaceSelector)
			return err == nil && selector.Matches(namespace)
		})
	}
	own := &corev1.Namespace{ObjectMeta: named(east.Namespace)}
	if east.Get(t, own); !admits(own.Labels) || !admits(nil) || admits(labels.Set{workload.WorkspaceLabel: "another"}) {
		t.Errorf("the policy is %v", policy.Spec)
	}

	// A target from before these settings stays as it is, and doctor warns of it.
	editTarget(t, tenant.Compute, "east", func(spec *workload.SyncTargetSpec) { spec.Volumes, spec.NetworkIsolation = nil, false })
	east.WaitUntilGone(t, policy)
	tenant.Compute.Plugin(t, "sync", "east", "--syncer-image=unused", "--output-file=-")
	harness.RequireMentions(t, tenant.Compute.TryPlugin(t, "doctor").Stdout, "east lets any tenant's pod mount NFS", "east lets one tenant's pods connect to another's")
}

func checkAllowedCapabilities(t *testing.T, tenant *harness.Tenant) {
	adding := func(name string, capabilities ...corev1.Capability) client.Object {
		return harness.Job(name, harness.PodSpec(func(pod *corev1.PodSpec) {
			pod.Containers[0].SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: capabilities}}
		}))
	}
	rdma := adding("rdma", "IPC_LOCK")
	harness.RequireMentions(t, fmt.Sprint(tenant.TryCreate(t, rdma)), "IPC_LOCK", "spec.allowedCapabilities")
	policy := &workload.WorkspacePolicy{ObjectMeta: named(tenant.Workspace.Cluster), Spec: workload.WorkspacePolicySpec{AllowedCapabilities: []corev1.Capability{"IPC_LOCK"}}}
	tenant.Compute.Create(t, policy)
	tenant.Create(t, rdma)
	tenant.WaitForCondition(t, rdma, "Complete")
	harness.RequireMentions(t, fmt.Sprint(tenant.TryCreate(t, adding("more", "IPC_LOCK", "SYS_ADMIN"))), `must not include "SYS_ADMIN"`)
	tenant.Compute.Delete(t, policy)
}

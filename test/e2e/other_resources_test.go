package e2e

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

const (
	gadgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.sync.example.com}
spec:
  group: sync.example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          # As in Argo's Workflow. kcp publishes such a field, and then cannot serve the resource to the hub.
          spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, properties: {mood: {type: string}}}
`
	application = `
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  replicas: 2
  selector: {matchLabels: {app: store}}
  template:
    metadata:
      labels: {app: store}
      annotations: {sandbox.workload.kcp.io/run-for: 1h}
    spec:
      containers: [{name: store, image: store, envFrom: [{configMapRef: {name: settings}}]}]
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {selector: {app: store}, ports: [{port: 80}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec: {storageClassName: CLASS, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: sync.example.com/v1
kind: Gadget
metadata: {name: gadget}
spec: {size: 3}
`
)

func TestOtherResourcesAreSyncedToAPinnedTarget(t *testing.T) {
	t.Parallel()
	harness.As(harness.West(t).Admin).Apply(t, gadgetCRD)
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t), "--labels=region=east", "--resources=deployments.apps,services,jobs.batch")
	compute.Join(t, harness.West(t), "--labels=region=west", "--resources=deployments.apps,services,pvc,gadgets.sync.example.com")
	tenant := compute.Self(t).NewNamespace(t)
	west := tenant.On("west")

	namespace := &corev1.Namespace{ObjectMeta: named(tenant.Namespace)}
	tenant.Edit(t, namespace, func() { namespace.Annotations[workload.TargetSelectorAnnotation] = "region=west" })
	manifest := strings.ReplaceAll(application, "CLASS", newVolume(t, west).Name)
	harness.Eventually(t, "the workspace to serve the resources", func() error { return tenant.TryApply(t, manifest).Err })
	tenant.WaitFor(t, namespace, "show its pin", func() bool { return namespace.Annotations[workload.TargetAnnotation] == "west" })

	deployment, service := &appsv1.Deployment{ObjectMeta: named("store")}, &corev1.Service{ObjectMeta: named("store")}
	tenant.Kubectl(t, "rollout", "status", "deployment/store", "--timeout="+harness.Timeout.String())
	tenant.Edit(t, deployment, func() { deployment.Spec.Replicas = new(int32(1)) })
	tenant.WaitFor(t, deployment, "scale down", func() bool {
		return deployment.Status.Replicas == 1 && deployment.Status.ObservedGeneration == deployment.Generation
	})
	west.Get(t, &corev1.ConfigMap{ObjectMeta: named("settings")})
	west.WaitFor(t, service, "get an address", func() bool { return service.Spec.ClusterIP != "" })
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("scratch")}
	tenant.WaitFor(t, claim, "be bound", func() bool { return claim.Status.Phase == corev1.ClaimBound })

	gadget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "sync.example.com/v1", "kind": "Gadget", "metadata": map[string]any{"name": "gadget"}}}
	west.WaitFor(t, gadget, "arrive", func() bool { return true })
	west.Kubectl(t, "patch", "gadget/gadget", "--subresource=status", "--type=merge", "--patch", `{"status":{"mood":"fine"}}`)
	tenant.Kubectl(t, "wait", "gadget/gadget", "--for=jsonpath={.status.mood}=fine", "--timeout="+harness.Timeout.String())

	waitForProblem := func(object client.Object, text string) {
		t.Helper()
		tenant.WaitFor(t, object, "say "+text, func() bool { return strings.Contains(object.GetAnnotations()[workload.ProblemAnnotation], text) })
		tenant.WaitForEvent(t, object, "NotSynced", text)
	}
	// The isolation of jobs holds for these too.
	for text, change := range map[string]func(*corev1.PodSpec){
		"hostPID":  func(pod *corev1.PodSpec) { pod.HostPID = true },
		"nodeName": func(pod *corev1.PodSpec) { pod.NodeName = "any" },
	} {
		hostile := &appsv1.Deployment{ObjectMeta: named(strings.ToLower(text)), Spec: *deployment.Spec.DeepCopy()}
		change(&hostile.Spec.Template.Spec)
		tenant.Create(t, hostile)
		waitForProblem(hostile, text)
		requireAbsent(t, west, &appsv1.Deployment{ObjectMeta: named(hostile.Name)})
		tenant.Delete(t, hostile)
	}
	hijack := &corev1.Service{ObjectMeta: named("hijack"), Spec: corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}, Ports: []corev1.ServicePort{{Port: 80}}}}
	tenant.Create(t, hijack)
	waitForProblem(hijack, "spec.externalIPs")

	// The pin outlasts the selector that chose it, holds the jobs, and survives a drain.
	tenant.Edit(t, namespace, func() { delete(namespace.Annotations, workload.TargetSelectorAnnotation) })
	job := harness.Job("job", usesClaim("scratch"), harness.UntilFinished)
	tenant.Create(t, job)
	tenant.WaitForRunningPods(t, job, 1)
	requirePluginFails(t, compute.TryPlugin(t, "drain", "west"), "pinned namespaces still have 1 pod on west", "--leave-pinned")
	harness.RequireMentions(t, compute.Plugin(t, "drain", "west", "--leave-pinned"), "namespace "+tenant.Namespace, "stays pinned", "and 1 pod", "drained")
	waitUntilSays(t, tenant.Session, job, "Suspended", "is pinned to west", "west is being drained")
	west.Get(t, &corev1.PersistentVolumeClaim{ObjectMeta: named("scratch")})
	west.Get(t, &appsv1.Deployment{ObjectMeta: named("store")})
	compute.Plugin(t, "uncordon", "west")
	tenant.WaitForRunningPods(t, job, 1)
	tenant.Delete(t, job)

	compute.Plugin(t, "queueing", "on")
	harness.Eventually(t, "the hub to learn that queueing is on", func() error {
		probe := harness.Job("probe")
		if err := dryRun(t, tenant.Session, probe); err != nil || *probe.Spec.Suspend {
			return err
		}
		return errors.New("a new job is not queued")
	})
	unqueued := &appsv1.Deployment{ObjectMeta: named("unqueued"), Spec: *deployment.Spec.DeepCopy()}
	unqueued.Spec.Selector.MatchLabels["app"], unqueued.Spec.Template.Labels["app"] = "unqueued", "unqueued"
	tenant.Create(t, unqueued)
	waitForProblem(unqueued, "spec.outsideQuota")
	compute.Create(t, &workload.WorkspacePolicy{ObjectMeta: named(tenant.Workspace.Cluster), Spec: workload.WorkspacePolicySpec{OutsideQuota: []string{"deployments.apps"}}})
	tenant.WaitFor(t, unqueued, "run", func() bool {
		return unqueued.Status.ReadyReplicas == 1 && unqueued.Annotations[workload.ProblemAnnotation] == ""
	})

	tenant.Kubectl(t, "delete", "deployments,services,persistentvolumeclaims,gadgets", "--all")
	west.WaitUntilGone(t, &appsv1.Deployment{ObjectMeta: named("store")})
	west.WaitUntilGone(t, &corev1.PersistentVolumeClaim{ObjectMeta: named("scratch")})
	tenant.WaitFor(t, namespace, "lose its pin", func() bool { return namespace.Annotations[workload.TargetAnnotation] == "" })

	t.Run("only what is synced pins", func(t *testing.T) {
		compute.Plugin(t, "queueing", "off")
		tenant := tenant.NewNamespace(t)
		// Only west has claims.
		refused := &corev1.PersistentVolumeClaim{ObjectMeta: named("refused"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "anothers"}}
		tenant.Create(t, refused)
		tenant.WaitForEvent(t, refused, "NotSynced", "volumeName")
		job := harness.Job("free", harness.TargetSelector("region=east"))
		tenant.Create(t, job)
		tenant.WaitForCondition(t, job, "Complete")
	})

	t.Run("a job goes on once the object that has no cluster is deleted", func(t *testing.T) {
		tenant := tenant.NewNamespace(t)
		namespace := &corev1.Namespace{ObjectMeta: named(tenant.Namespace)}
		tenant.Edit(t, namespace, func() { namespace.Annotations[workload.TargetSelectorAnnotation] = "region=east" })
		homeless := &corev1.PersistentVolumeClaim{ObjectMeta: named("homeless")}
		tenant.Create(t, homeless)
		tenant.WaitForEvent(t, homeless, "NotSynced", "east")
		job := harness.Job("held")
		tenant.Create(t, job)
		waitUntilSays(t, tenant.Session, job, "Suspended", "persistentvolumeclaims/homeless")
		tenant.Delete(t, homeless)
		tenant.WaitForCondition(t, job, "Complete")
	})
}

package manifests

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	podsecurity "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

const (
	kubeconfigDir = "/kcp"
	kubeconfigKey = "kubeconfig"
	healthPort    = "health"

	// kubeconfigHashAnnotation restarts the syncer when its kubeconfig changes.
	kubeconfigHashAnnotation = workload.KeyPrefix + "kubeconfig-hash"
)

// Syncer describes the syncer of one cluster.
type Syncer struct {
	Target *workload.SyncTarget
	// Namespace is where it runs. The default is a namespace of its own.
	Namespace string
	Image     string
	Replicas  int32
	// Resources are what it syncs. A version is optional.
	Resources []schema.GroupVersionResource
	// KindResources are those of JobKinds. The syncer gets the rights for them, and finds them by itself.
	KindResources []schema.GroupVersionResource
	// Kubeconfig reaches the compute workspace.
	Kubeconfig []byte
	// ExtraArgs follow the arguments that every syncer has.
	ExtraArgs []string
	Placement Placement
	// AllowExec lets tenants open sessions in their pods.
	AllowExec bool
}

// Placement is what a cluster asks of a pod before it runs it.
type Placement struct {
	Tolerations []corev1.Toleration
	// NodeSelector adds to the operating system.
	NodeSelector  map[string]string
	PriorityClass string
	PullSecrets   []corev1.LocalObjectReference
}

// Name names every one of the syncer's objects.
func (s Syncer) Name() string {
	return protocol.TargetNamespace(s.Target.Name, s.Target.UID)
}

// Objects returns what runs the syncer on its cluster, in the order in which to apply it.
func (s Syncer) Objects() []client.Object {
	name := s.Name()
	meta := metav1.ObjectMeta{Namespace: cmp.Or(s.Namespace, name), Name: name}
	account := newServiceAccount(meta.Namespace, name)
	rules := SyncerClusterRules(slices.Concat(s.Resources, s.KindResources))
	if s.AllowExec {
		rules = append(rules, ExecRule())
	}

	objects := slices.Concat(
		[]client.Object{account},
		boundClusterRole(name, subjects(account), rules...),
		boundRole(meta.Namespace, name, subjects(account), SyncerNamespaceRules()...),
		[]client.Object{
			&corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{kubeconfigKey: s.Kubeconfig}},
			&appsv1.Deployment{ObjectMeta: meta, Spec: s.deployment(meta)},
		},
	)
	for _, object := range objects {
		object.SetLabels(s.labels())
	}

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}
	// A namespace that the user chose may hold pods that the level would refuse.
	if meta.Namespace == name {
		namespace.Labels = s.labels()
		namespace.Labels[podsecurity.EnforceLevelLabel] = string(podsecurity.LevelRestricted)
	}
	return append([]client.Object{namespace}, objects...)
}

func (s Syncer) labels() map[string]string { return SyncerLabels(s.Name()) }

// SyncerLabels returns the labels of the objects that make up the syncer of this name.
func SyncerLabels(name string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "jobferry-syncer", "app.kubernetes.io/instance": name}
}

// SyncerNamespaceRules returns the rights that a syncer needs in its own namespace on its cluster.
func SyncerNamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow([]string{"get", "create", "update", "patch"}, coordinationv1.GroupName, "leases"),
		allow(record, corev1.GroupName, "events"),
		allow(record, eventsv1.GroupName, "events"),
	}
}

// ResourceRules returns the rights that a syncer needs for the objects of these resources.
func ResourceRules(resources []schema.GroupVersionResource) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	allowed := sets.New[schema.GroupResource]()
	for _, synced := range resources {
		if !allowed.Has(synced.GroupResource()) {
			allowed.Insert(synced.GroupResource())
			rules = append(rules, allow(readWrite, synced.Group, synced.Resource))
		}
	}
	return rules
}

// SyncerClusterRules returns the rights that a syncer of these resources needs on its whole cluster.
func SyncerClusterRules(resources []schema.GroupVersionResource) []rbacv1.PolicyRule {
	return append(ResourceRules(resources),
		allow(getUpdate, batchv1.GroupName, "jobs/status"),
		allow(readWrite, corev1.GroupName, "namespaces"),
		allow([]string{"get", "list", "create", "update", "delete"}, corev1.GroupName, "configmaps", "secrets", "serviceaccounts"),
		allow(read, corev1.GroupName, "nodes", "pods", "events"),
		allow([]string{"get"}, corev1.GroupName, "pods/log"),
		// For the pods that are left when someone deletes a job and orphans them.
		allow([]string{"delete"}, corev1.GroupName, "pods"),
		// For dry runs, which show whether the cluster refuses what a job lacks.
		allow([]string{"create"}, corev1.GroupName, "pods"),
		// For the finished pods that stand for a moved Job's results, where its controller counts nothing else.
		allow([]string{"update"}, corev1.GroupName, "pods/status"),
		allow([]string{"get", "create"}, corev1.GroupName, "services"),
		// For what the cluster makes of a pod.
		allow(read, nodev1.GroupName, "runtimeclasses"),
		allow(read, schedulingv1.GroupName, "priorityclasses"),
		allow(read, resourcev1.GroupName, "deviceclasses", "resourceslices", "resourceclaims"),
		allow([]string{"create", "patch", "delete"}, networkingv1.GroupName, "networkpolicies"),
		// For offered storage, and to know which namespaces hold data.
		allow([]string{"get", "list", "watch", "create"}, corev1.GroupName, "persistentvolumeclaims"),
		allow([]string{"get", "create"}, corev1.GroupName, "persistentvolumes"),
	)
}

// ExecRule returns the right that a syncer needs for sessions. One over WebSocket begins with a get.
func ExecRule() rbacv1.PolicyRule {
	return allow([]string{"get", "create"}, corev1.GroupName, "pods/exec", "pods/attach", "pods/portforward")
}

func (s Syncer) deployment(meta metav1.ObjectMeta) appsv1.DeploymentSpec {
	return appsv1.DeploymentSpec{
		Replicas: &s.Replicas,
		Selector: &metav1.LabelSelector{MatchLabels: s.labels()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{
				Labels:      s.labels(),
				Annotations: map[string]string{kubeconfigHashAnnotation: protocol.Hash(string(s.Kubeconfig))},
			},
			Spec: corev1.PodSpec{
				ServiceAccountName: meta.Name,
				NodeSelector:       labels.Merge(labels.Set{corev1.LabelOSStable: string(corev1.Linux)}, s.Placement.NodeSelector),
				Tolerations:        s.Placement.Tolerations,
				PriorityClassName:  s.Placement.PriorityClass,
				ImagePullSecrets:   s.Placement.PullSecrets,
				SecurityContext: &corev1.PodSecurityContext{
					RunAsNonRoot:   new(true),
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
				Containers: []corev1.Container{s.container(meta.Namespace)},
				Volumes: []corev1.Volume{{
					Name:         kubeconfigKey,
					VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: meta.Name}},
				}},
			},
		},
	}
}

func (s Syncer) container(namespace string) corev1.Container {
	args := []string{
		"--from-kubeconfig=" + kubeconfigDir + "/" + kubeconfigKey,
		"--sync-target-name=" + s.Target.Name,
		"--sync-target-uid=" + string(s.Target.UID),
		"--leader-election-namespace=" + namespace,
		"--health-probe-bind-address=:8081",
		"--metrics-bind-address=:8080",
	}
	for _, synced := range s.Resources {
		args = append(args, "--resources="+resourceArg(synced))
	}
	if s.AllowExec {
		args = append(args, "--allow-exec")
	}
	return corev1.Container{
		Name:           "syncer",
		Image:          s.Image,
		Command:        []string{"/syncer"},
		Args:           append(args, s.ExtraArgs...),
		Ports:          []corev1.ContainerPort{{Name: healthPort, ContainerPort: 8081}, {Name: "metrics", ContainerPort: 8080}},
		LivenessProbe:  probe("/healthz"),
		ReadinessProbe: probe("/readyz"),
		// There is no limit: the syncer's memory grows with the cluster's pods.
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("100m"),
			corev1.ResourceMemory: resource.MustParse("128Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		VolumeMounts:             []corev1.VolumeMount{{Name: kubeconfigKey, MountPath: kubeconfigDir, ReadOnly: true}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// resourceArg spells a resource as kubectl takes it: plural[.version][.group].
func resourceArg(r schema.GroupVersionResource) string {
	if r.Version == "" || r.Group == "" {
		return r.GroupResource().String()
	}
	return r.Resource + "." + r.Version + "." + r.Group
}

func probe(path string) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString(healthPort)}},
		TimeoutSeconds: 5,
	}
}

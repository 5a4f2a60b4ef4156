package manifests

import (
	"cmp"
	"slices"

	kcpapis "github.com/kcp-dev/kcp/sdk/apis/apis"
	kcpcore "github.com/kcp-dev/kcp/sdk/apis/core"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

const (
	// HubRole names the hub's roles and their bindings.
	HubRole  = "jobferry-hub"
	bindRole = "jobferry-bind"
)

// HubNamespace returns the compute workspace's namespace for the hub.
func HubNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: protocol.HubNamespace}}
}

// HubIdentity is who has the hub's rights.
type HubIdentity struct {
	// Account is a ServiceAccount in the hub's namespace.
	Account string
	// User, if set, is the common name of the hub's client certificate.
	User string
}

// HubIdentityOf reads the identity from the hub's namespace and the binding of HubRole. Either may be empty.
func HubIdentityOf(namespace *corev1.Namespace, binding *rbacv1.ClusterRoleBinding) HubIdentity {
	identity := HubIdentity{Account: cmp.Or(namespace.Annotations[workload.AccountAnnotation], protocol.HubServiceAccount)}
	for _, subject := range binding.Subjects {
		if subject.Kind == rbacv1.UserKind {
			identity.User = subject.Name
		}
	}
	return identity
}

// HubAccess returns the hub's ServiceAccount and its rights in the compute workspace.
func HubAccess(identity HubIdentity) []client.Object {
	account := newServiceAccount(protocol.HubNamespace, identity.Account)
	hub := subjects(account)
	if identity.User != "" {
		hub = append(hub, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: identity.User})
	}
	workloadGroup, apiresourceGroup := workload.GroupVersion.Group, apiresource.GroupVersion.Group
	kueueGroup := kueue.SchemeGroupVersion.Group
	keep := []string{"get", "list", "watch", "create", "update", "patch"}

	return slices.Concat(
		[]client.Object{HubNamespace(), account},
		boundClusterRole(HubRole, hub,
			// kcp lets a workspace's own ServiceAccounts in without this, but no user.
			rbacv1.PolicyRule{Verbs: []string{"access"}, NonResourceURLs: []string{"/"}},
			allow(keep, apiextensionsv1.GroupName, "customresourcedefinitions"),

			allow(readWrite, apiresourceGroup, "apiresourceimports", "negotiatedapiresources"),
			allow(getUpdate, apiresourceGroup, "apiresourceimports/status", "negotiatedapiresources/status"),
			allow(readWrite, kcpapis.GroupName, "apiresourceschemas"),
			allow(keep, kcpapis.GroupName, "apiexports", "apiexportendpointslices", "apibindings"),
			named(protocol.Export, allow([]string{"bind"}, kcpapis.GroupName, "apiexports")),
			// Every tenant's jobs and claimed objects, through the export's virtual workspace.
			named(protocol.Export, allow(readWrite, kcpapis.GroupName, "apiexports/content")),
			allow(read, kcpcore.GroupName, "logicalclusters"),

			allow(readWrite, workloadGroup, "assignments", "shardendpoints"),
			allow(read, workloadGroup, "synctargets", "workspacepolicies", "jobkinds"),
			allow([]string{"patch"}, workloadGroup, "synctargets", "workspacepolicies"),
			allow([]string{"get", "list", "watch", "delete"}, workloadGroup, "jobstops"),
			allow([]string{"get", "list", "watch", "create"}, workloadGroup, "workspacepaths"),
			allow(getUpdate, workloadGroup, "synctargets/status", "shardendpoints/status", "jobkinds/status", "jobstops/status", "workspacepaths/status"),
			allow(read, kueueGroup, "clusterqueues", "cohorts", "resourceflavors", "topologies", "workloadpriorityclasses"),
			allow(getUpdate, kueueGroup, "clusterqueues/status"),
			// These have no conditions, so their problems go in an annotation.
			allow([]string{"patch"}, kueueGroup, "cohorts", "resourceflavors"),

			allow(read, corev1.GroupName, "namespaces"),
			// Dependencies and heartbeats are in the targets' namespaces, which come and go.
			allow(readWrite, corev1.GroupName, "secrets"),
			allow(read, coordinationv1.GroupName, "leases"),
			allow(record, corev1.GroupName, "events"),
			allow(record, eventsv1.GroupName, "events"),
			allow(readWrite, admissionregistrationv1.GroupName, "mutatingwebhookconfigurations", "validatingwebhookconfigurations"),
		),
		boundRole(protocol.HubNamespace, HubRole, hub,
			allow(keep, coordinationv1.GroupName, "leases"),
			allow(keep, corev1.GroupName, "configmaps"),
			named(account.Name, allow([]string{"create"}, corev1.GroupName, "serviceaccounts/token")),
		),
	)
}

// BindRole returns the right to bind the export, and nothing else in the compute workspace.
func BindRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: bindRole},
		Rules:      []rbacv1.PolicyRule{named(protocol.Export, allow([]string{"bind"}, kcpapis.GroupName, "apiexports"))},
	}
}

// BindRoleBinding returns the binding of BindRole, with no subjects.
func BindRoleBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: bindRole}, RoleRef: roleRef("ClusterRole", bindRole)}
}

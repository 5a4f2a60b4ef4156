package manifests

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// The ClusterRoles of a tenant's workspace. Their bindings in a namespace have the same names.
const (
	ViewRole = "jobferry-view"
	EditRole = "jobferry-edit"
)

const aggregateTo = rbacv1.GroupName + "/aggregate-to-"

// TenantRoles returns ViewRole and EditRole, for the built-in kinds of job and for some resources of the export's.
func TenantRoles(exported []schema.GroupResource) []client.Object {
	own, queues := workload.GroupVersion.Group, kueue.SchemeGroupVersion.Group
	byGroup := map[string]sets.Set[string]{batchv1.GroupName: sets.New("jobs", "cronjobs"), jobset.GroupVersion.Group: sets.New("jobsets")}
	for _, resource := range exported {
		if resource.Group != own && resource.Group != queues {
			byGroup[resource.Group] = byGroup[resource.Group].Union(sets.New(resource.Resource))
		}
	}
	// No role has a request's status: whoever writes that can send another user's token to a server of their own.
	request := []string{"create", "get"}
	view := []rbacv1.PolicyRule{
		allow(request, own, "statusrequests", "logrequests"),
		allow(read, queues, "localqueues", "workloads"),
		allow(read, corev1.GroupName, "namespaces", "configmaps", "events"),
		allow(read, eventsv1.GroupName, "events"),
		// These grant nothing, since the requests decide. They are for the tools that ask what they may do before they try.
		allow(read, corev1.GroupName, "pods", "pods/log"),
	}
	edit := []rbacv1.PolicyRule{
		allow(request, own, "execrequests"),
		allow([]string{"update", "patch"}, queues, "workloads"),
		allow(readWrite, corev1.GroupName, "configmaps", "secrets", "serviceaccounts"),
		ExecRule(),
	}
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		view = append(view, allow(read, group, sets.List(byGroup[group])...))
		edit = append(edit, allow([]string{"create", "update", "patch", "delete", "deletecollection"}, group, sets.List(byGroup[group])...))
	}
	return []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: ViewRole, Labels: map[string]string{aggregateTo + "view": "true"}}, Rules: view},
		&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: EditRole, Labels: map[string]string{aggregateTo + "edit": "true", aggregateTo + "admin": "true"}},
			Rules:      slices.Concat(view, edit),
		},
	}
}

// AggregatingRoles returns a workspace's own view, edit and admin. kcp's roles of these names take in no role of a
// workspace, but it adds the rules of a workspace's namesake to theirs.
func AggregatingRoles() (roles []*rbacv1.ClusterRole) {
	for _, name := range []string{"view", "edit", "admin"} {
		selector := metav1.LabelSelector{MatchLabels: map[string]string{aggregateTo + name: "true"}}
		roles = append(roles, &rbacv1.ClusterRole{
			ObjectMeta:      metav1.ObjectMeta{Name: name},
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{selector}},
		})
	}
	return roles
}

// TenantRoleBinding returns the binding of one of the two roles in a namespace, with no subjects.
func TenantRoleBinding(namespace, role string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: role}, RoleRef: roleRef("ClusterRole", role)}
}

// AccessRoleBinding returns the binding that lets users into a workspace and gives them nothing in it, with no subjects.
func AccessRoleBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "jobferry-allowed"}, RoleRef: roleRef("ClusterRole", "system:kcp:workspace:access")}
}

package manifests

import (
	"cmp"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// SyncerPolicy names the ValidatingAdmissionPolicy that confines each syncer to its own imports.
const SyncerPolicy = "jobferry-syncer-imports"

// SyncerAccount names the ServiceAccount that has the rights of a target's syncer.
func SyncerAccount(target *workload.SyncTarget) string {
	return cmp.Or(target.Annotations[workload.AccountAnnotation], protocol.SyncerServiceAccount)
}

// TargetAccess returns a target's namespace in the compute workspace, its syncer's credential and
// that credential's rights. Deleting the SyncTarget removes all that no other target needs.
func TargetAccess(target *workload.SyncTarget) []client.Object {
	namespace := protocol.TargetNamespace(target.Name, target.UID)
	account := newServiceAccount(namespace, SyncerAccount(target))
	group := workload.GroupVersion.Group

	owned := slices.Concat(
		[]client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, account},
		boundClusterRole(namespace, subjects(account),
			named(target.Name, allow(read, group, "synctargets")),
			named(target.Name, allow(getUpdate, group, "synctargets/status")),
			allow(read, group, "jobkinds"),
			// RBAC cannot tell one target's imports from another's. SyncerPolicy does.
			allow(readWrite, apiresource.GroupVersion.Group, "apiresourceimports"),
		),
		boundRole(namespace, namespace, subjects(account),
			allow(read, group, "assignments"),
			allow(getUpdate, group, "assignments/status"),
			allow(read, corev1.GroupName, "secrets"),
			named(account.Name, allow([]string{"create"}, corev1.GroupName, "serviceaccounts/token")),
			allow([]string{"create"}, coordinationv1.GroupName, "leases"),
			named(protocol.HeartbeatLease, allow(getUpdate, coordinationv1.GroupName, "leases")),
		),
		boundRole(protocol.HubNamespace, namespace, subjects(account),
			named(protocol.HubLease, allow([]string{"get"}, coordinationv1.GroupName, "leases")),
		),
	)
	for _, object := range owned {
		object.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: workload.GroupVersion.String(), Kind: "SyncTarget", Name: target.Name, UID: target.UID,
		}})
	}
	return slices.Concat(syncerPolicy(), []client.Object{HubNamespace()}, owned)
}

// syncerPolicy reads the target's name from the syncer's user name, which holds
// protocol.TargetNamespace, so one policy serves every target and none ends with a SyncTarget.
func syncerPolicy() []client.Object {
	forbidden := metav1.StatusReasonForbidden
	meta := metav1.ObjectMeta{Name: SyncerPolicy}
	policy := &admissionregistrationv1.ValidatingAdmissionPolicy{
		ObjectMeta: meta,
		Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionregistrationv1.Fail),
			MatchConstraints: &admissionregistrationv1.MatchResources{
				ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{
					RuleWithOperations: admissionregistrationv1.RuleWithOperations{
						Operations: []admissionregistrationv1.OperationType{
							admissionregistrationv1.Create, admissionregistrationv1.Update, admissionregistrationv1.Delete,
						},
						Rule: admissionregistrationv1.Rule{
							APIGroups:   []string{apiresource.GroupVersion.Group},
							APIVersions: []string{"*"},
							Resources:   []string{"apiresourceimports"},
							Scope:       new(admissionregistrationv1.ClusterScope),
						},
					},
				}},
			},
			MatchConditions: []admissionregistrationv1.MatchCondition{{
				Name:       "is-a-syncer",
				Expression: `request.userInfo.username.startsWith('system:serviceaccount:kcp-syncer-')`,
			}},
			Variables: []admissionregistrationv1.Variable{
				{Name: "home", Expression: `request.userInfo.username.split(':')[2]`},
				{Name: "target", Expression: `variables.home.substring('kcp-syncer-'.size(), variables.home.lastIndexOf('-'))`},
			},
			Validations: []admissionregistrationv1.Validation{{
				Expression: `(object == null || object.spec.location == variables.target) && ` +
					`(oldObject == null || oldObject.spec.location == variables.target)`,
				Message: "a syncer may write only the imports of its own SyncTarget",
				Reason:  &forbidden,
			}, {
				Expression: `object == null || oldObject == null || ` +
					`object.spec.schemaUpdateStrategy == oldObject.spec.schemaUpdateStrategy`,
				Message: "a syncer may not change spec.schemaUpdateStrategy",
				Reason:  &forbidden,
			}},
		},
	}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta,
		Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        SyncerPolicy,
			ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
		},
	}
	return []client.Object{policy, binding}
}

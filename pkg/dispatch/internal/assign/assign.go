// Package assign holds the rules that jobs and other objects share on their way into an Assignment. It is pure.
//
// An objection is why a target cannot take something, worded to follow the target's name. It is empty if it can.
package assign

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// New returns an attempt of a tenant's object on a target, with nothing to run yet. Shard is that of its workspace.
func New(source workload.Source, shard string, target *fleet.Offer, attempt int32) *workload.Assignment {
	return &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   target.Namespace,
			Name:        protocol.AssignmentName(source.Workspace, source.Name, source.UID, attempt),
			Labels:      map[string]string{workload.WorkspaceLabel: source.Workspace, workload.NamespaceLabel: source.Namespace},
			Annotations: map[string]string{workload.ShardAnnotation: shard},
			Finalizers:  []string{ledger.Finalizer},
		},
		Spec: workload.AssignmentSpec{Source: source, Target: target.Name, Attempt: attempt},
	}
}

// Source identifies a tenant's object in an Assignment.
func Source(resource schema.GroupVersionResource, kind string, key kcp.Key, uid types.UID) workload.Source {
	return workload.Source{
		Workspace: key.Workspace, Namespace: key.Namespace, Name: key.Name, UID: uid,
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: kind,
	}
}

// Needs is what an object's pods must find on their cluster.
type Needs struct {
	// Accounts holds the ServiceAccounts that the pods run as, where the workspace has them.
	Accounts map[string]*corev1.ServiceAccount
	// Dependencies include the pull secrets that the pods inherit from those accounts.
	Dependencies []workload.Dependency
	Claims       []string
	// WorkspacePaths are those by which an offer can name the workspace. They are read only if there are claims.
	WorkspacePaths []string
}

// NeedsOf returns the needs of pods, and of the references that their job has elsewhere.
func NeedsOf(templates []*corev1.PodTemplateSpec, accounts map[string]*corev1.ServiceAccount, references ...workload.Dependency) Needs {
	var pods []*corev1.PodSpec
	for _, template := range templates {
		pod := template.Spec
		if account := accounts[kinds.ServiceAccount(&pod)]; account != nil && len(pod.ImagePullSecrets) == 0 {
			pod.ImagePullSecrets = account.ImagePullSecrets
		}
		pods = append(pods, &pod)
	}
	return Needs{Accounts: accounts, Dependencies: kinds.MergeDependencies(kinds.Dependencies(pods...), references), Claims: kinds.Claims(pods...)}
}

// InheritAccount does for a template's pod spec what Kubernetes does for a pod. The cluster's own default
// account is not ours to change, so the workspace's could not act there.
func (n Needs) InheritAccount(pod map[string]any, template *corev1.PodTemplateSpec) {
	account := n.Accounts[kinds.ServiceAccount(&template.Spec)]
	if account == nil {
		return
	}
	if len(tree.Objects(pod, "imagePullSecrets")) == 0 && len(account.ImagePullSecrets) > 0 {
		var secrets []any
		for _, secret := range account.ImagePullSecrets {
			secrets = append(secrets, map[string]any{"name": secret.Name})
		}
		pod["imagePullSecrets"] = secrets
	}
	if pod["automountServiceAccountToken"] == nil && account.AutomountServiceAccountToken != nil {
		pod["automountServiceAccountToken"] = *account.AutomountServiceAccountToken
	}
}

// CheckClaims wants each claim to be among those that the namespace has on the target, or offered to the workspace.
func (n Needs) CheckClaims(workspace string, target *fleet.Offer, existing []string) (objection string) {
	for _, name := range n.Claims {
		if !slices.Contains(existing, name) && policy.StorageOffer(target.Storage, workspace, n.WorkspacePaths, name) == nil {
			return fmt.Sprintf("has no claim %s for this workspace (the provider can offer one)", name)
		}
	}
	return ""
}

// CarriedTo leaves out the ResourceClaimTemplates for a syncer that is too old to open their envelopes.
func (n Needs) CarriedTo(target *fleet.Offer) []workload.Dependency {
	return slices.DeleteFunc(slices.Clone(n.Dependencies), func(dependency workload.Dependency) bool {
		return dependency.Kind == protocol.ClaimTemplateKind && target.Classes == nil
	})
}

// CheckPods wants all pods to keep the rules.
func CheckPods(rules policy.PodRules, templates []*corev1.PodTemplateSpec) (objection string) {
	var violations []error
	for _, template := range templates {
		violations = append(violations, rules.Check(template))
	}
	if err := errors.Join(violations...); err != nil {
		return "does not allow these pods: " + protocol.Shorten(err.Error())
	}
	return ""
}

// CheckVolumes wants an object to reach only the storage that a target allows.
func CheckVolumes(target *fleet.Offer, object *unstructured.Unstructured) (objection string) {
	if err := policy.CheckVolumes(target.Volumes, object.Object); err != nil {
		return fmt.Sprintf("does not allow its storage: %s of the SyncTarget", protocol.Shorten(err.Error()))
	}
	return ""
}

// TrimMetadata leaves in an object's or a template's metadata only what may travel.
func TrimMetadata(metadata map[string]any) {
	for _, name := range []string{"namespace", "ownerReferences", "finalizers", "creationTimestamp"} {
		delete(metadata, name)
	}
	for _, name := range []string{"labels", "annotations"} {
		maps.DeleteFunc(tree.Object(metadata, name), func(key string, _ any) bool { return protocol.StaysInWorkspace(key) })
	}
}

// Encode returns an unstructured object as an Assignment holds it.
func Encode(object map[string]any) runtime.RawExtension {
	// What was decoded from JSON encodes.
	encoded, _ := json.Marshal(object)
	return runtime.RawExtension{Raw: encoded}
}

// Waitf returns a reason to wait.
func Waitf(reason, format string, args ...any) *queue.Wait {
	return &queue.Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// NamespaceNotVisible is the wait of anything whose namespace is not in the hub's cache.
func NamespaceNotVisible(name string) *queue.Wait {
	return Waitf("NamespaceNotVisible", "The hub cannot see namespace %s yet. If this lasts, `kubectl kcp workload doctor` says which of the export's claims the workspace does not accept in full.", name)
}

// ParseSelector reads a target-selector. Owner names the object that has it, for the message.
func ParseSelector(text, owner string) (labels.Selector, *queue.Wait) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, Waitf("InvalidTargetSelector", "The annotation %s of %s is not a label selector: %s. Correct or remove it.",
			workload.TargetSelectorAnnotation, owner, protocol.Shorten(err.Error()))
	}
	return selector, nil
}

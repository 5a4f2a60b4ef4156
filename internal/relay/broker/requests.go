package broker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kcp"
)

var (
	logRequests      = workload.GroupVersion.WithResource("logrequests")
	statusRequests   = workload.GroupVersion.WithResource("statusrequests")
	execRequests     = workload.GroupVersion.WithResource("execrequests")
	requestResources = []schema.GroupVersionResource{logRequests, statusRequests, execRequests}
)

var errNoCertificate = errors.New("the logs endpoint has no certificate yet")

type requestKey struct {
	resource schema.GroupVersionResource
	kcp.Key
}

func (k requestKey) String() string { return k.resource.Resource + " " + k.Key.String() }

func (b *broker) watchRequests() {
	b.tenants.Subscribe(func(change kcp.Change) {
		if slices.Contains(requestResources, change.Resource) {
			b.requests.Add(requestKey{change.Resource, change.Key})
		}
	})
	for _, resource := range requestResources {
		for _, key := range b.tenants.Keys(resource, kcp.Key{}) {
			b.requests.Add(requestKey{resource, key})
		}
	}
}

// reconcileRequest answers a new request, and deletes one that is spent.
func (b *broker) reconcileRequest(ctx context.Context, key requestKey) error {
	// It has all the fields of the other two kinds.
	var request workload.ExecRequest
	if !b.tenants.GetInto(key.resource, key.Key, &request) || request.DeletionTimestamp != nil {
		b.tickets.forget(key)
		return nil
	}
	t, now := b.tickets.of(key), time.Now()
	if t != nil && t.uid != request.UID {
		b.tickets.forget(key)
		t = nil
	}

	answered := request.Status.URL != "" || request.Status.Refusal != ""
	if t == nil && !answered {
		t = b.tickets.issue(key, request.UID, request.Spec, b.objection(key, request.Spec), now)
	}
	// An answer without a ticket is an earlier leader's, and its token may have been used.
	if t == nil || b.tickets.spent(t, now) {
		return b.tenants.Delete(ctx, key.resource, key.Key, metav1.Preconditions{UID: &request.UID})
	}
	b.requests.AddAfter(key, t.expires.Sub(now))
	if answered {
		return nil
	}
	return b.answer(ctx, t, request.ResourceVersion)
}

// objection says why a request gets no ticket, or returns "".
func (b *broker) objection(key requestKey, spec workload.ExecRequestSpec) string {
	if key.resource != execRequests || spec.Job != nil && b.notary.isSealed(key.Workspace, key.Namespace, spec) {
		return ""
	}
	return "the hub opens no session without knowing its user, and its webhook did not see this request. " +
		"Try again; if this lasts, the provider's 'kubectl kcp workload doctor' says why kcp cannot reach the webhook"
}

func (b *broker) answer(ctx context.Context, t *ticket, resourceVersion string) error {
	identity := b.server.Identity()
	if identity == nil {
		return errNoCertificate
	}
	status := workload.RequestStatus{Refusal: t.refusal}
	if t.refusal == "" {
		status.URL, status.CABundle = b.server.URL().JoinPath(requestsPath, t.id).String(), identity.CABundle
	}
	patch, err := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{ResourceVersion: resourceVersion}, "status": status})
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(b.tenants.Patch(ctx, t.key.resource, t.key.Key, types.MergePatchType, patch, "status"))
}

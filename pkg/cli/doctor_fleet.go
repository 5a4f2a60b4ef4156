package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
)

// hubRenewalWait is longer than a leading hub leaves between renewals of its Lease.
const hubRenewalWait = 5 * time.Second

const (
	jobsResource    = "jobs.batch"
	jobSetsResource = "jobsets.jobset.x-k8s.io"
	noReadyCluster  = "No cluster is ready."
)

// hubLeader returns the host of the leading hub, or "" if none leads. The user's clock may be
// wrong, so a Lease that looks stale is watched for a renewal.
func hubLeader(ctx context.Context, ws *workspace) (string, error) {
	var firstSeen *metav1.MicroTime
	for deadline := time.Now().Add(hubRenewalWait); time.Now().Before(deadline); time.Sleep(pollInterval) {
		var lease coordinationv1.Lease
		err := ws.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &lease)
		holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.RenewTime
		if err != nil || holder == "" || renewed == nil {
			return "", client.IgnoreNotFound(err)
		}
		if time.Since(renewed.Time).Abs() < hubRenewalWait || firstSeen != nil && !firstSeen.Equal(renewed) {
			host, _, _ := strings.Cut(holder, "_")
			return host, nil
		}
		firstSeen = renewed
	}
	return "", nil
}

func (x *examination) checkHub(ctx context.Context, r *linkReport) error {
	leader, err := hubLeader(ctx, x.ws)
	if err == nil && leader == "" {
		r.broken("No hub holds and renews the Lease "+protocol.HubNamespace+"/"+protocol.HubLease+".",
			fmt.Sprintf("Start the hub with the kubeconfig from '%s init'. If it is running, its log says why it cannot lead.", plugin))
	}
	r.Summary = fmt.Sprintf("The hub on %s leads.", leader)
	return err
}

// checkCredential looks for the Secret of a token that never expires. That is a risk whether or not the hub uses it.
func (x *examination) checkCredential(ctx context.Context, r *linkReport) error {
	identity, err := x.ws.hubIdentity(ctx)
	if err != nil {
		return err
	}
	key := client.ObjectKey{Namespace: protocol.HubNamespace, Name: manifests.TokenSecret(identity.Account)}
	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	switch err := x.ws.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		r.Summary = "The hub has only credentials that expire."
	case err != nil:
		return err
	default:
		r.warn(fmt.Sprintf("The hub's token, in Secret %s, never expires.", key),
			fmt.Sprintf("Run '%s revoke-credential --hub' and '%[1]s init --token-lifetime 24h', and restart the hub with the new kubeconfig, "+
				"from the chart or with --token-file.", plugin))
	}
	return nil
}

func (x *examination) checkHeartbeats(ctx context.Context, r *linkReport) error {
	var targets workload.SyncTargetList
	if err := x.ws.List(ctx, &targets); err != nil {
		return err
	}
	if len(targets.Items) == 0 {
		r.broken("No cluster has joined.", fmt.Sprintf("Run '%s sync NAME', and apply its manifest to the cluster.", plugin))
	}
	for _, target := range targets.Items {
		switch ready := meta.FindStatusCondition(target.Status.Conditions, workload.SyncTargetReady); {
		case target.Spec.Dead:
			r.warn(target.Name+" was declared dead.", fmt.Sprintf("Delete its SyncTarget or, if it is back, run '%s uncordon %s'.", plugin, target.Name))
		case ready == nil:
			r.broken("The hub has not seen the SyncTarget "+target.Name+" yet.", "Try again in a moment. If this lasts, read the hub's log.")
		case ready.Status != metav1.ConditionTrue:
			r.broken(target.Name+": "+asSentence(ready.Message), x.heartbeatFix(&target))
		default:
			x.targets = append(x.targets, target)
		}
	}
	r.Summary = "Heard from " + counted(len(x.targets), "cluster") + "."
	return nil
}

func (x *examination) heartbeatFix(target *workload.SyncTarget) string {
	name := protocol.TargetNamespace(target.Name, target.UID)
	fix := fmt.Sprintf("On the cluster, read 'kubectl logs -n %s deployment/%[1]s'.", name)
	if isLocalAddress(x.ws.server) {
		return fix + fmt.Sprintf(" No pod can reach kcp at %s: if the manifest has that address, run sync again with --kcp-url.", x.ws.server)
	}
	return fix + " If it cannot reach kcp, run sync again with a --kcp-url that it can."
}

func (x *examination) checkPermissions(_ context.Context, r *linkReport) error {
	r.Summary = "Every syncer has the rights that it needs."
	if len(x.targets) == 0 {
		r.skip(noReadyCluster)
	}
	for _, target := range x.targets {
		switch permitted := meta.FindStatusCondition(target.Status.Conditions, workload.SyncTargetPermitted); {
		case permitted == nil || permitted.Status == metav1.ConditionUnknown:
			r.warn(target.Name+" has not reported on its rights.", "Try again in a moment. If this lasts, read its syncer's log.")
		case permitted.Status == metav1.ConditionFalse:
			r.broken(target.Name+": "+asSentence(permitted.Message),
				fmt.Sprintf("Run '%s sync %s' with all its --resources, and apply the manifest to the cluster.", plugin, target.Name))
		}
	}
	return nil
}

func (x *examination) checkImports(ctx context.Context, r *linkReport) error {
	imported := 0
	for _, target := range x.targets {
		if len(target.Status.SyncedResources) == 0 {
			r.broken(target.Name+" has imported nothing yet.", "Try again in a moment. If this lasts, read its syncer's log.")
		}
		for _, synced := range target.Status.SyncedResources {
			// An import is large, and the syncer calls a resource accepted only while it sees it usable.
			if name := declaredAndAbsent(target.Status.JobKinds, synced); name != "" {
				r.warn(fmt.Sprintf("%s takes no %s: %s", target.Name, name, asSentence(synced.Message)), "To run them there, install their operator on the cluster.")
			} else if synced.State != workload.ResourceAccepted {
				if err := x.checkImport(ctx, r, target.Name, synced); err != nil {
					return err
				}
			}
			imported++
		}
	}
	r.Summary = fmt.Sprintf("%s from %s.", counted(imported, "import"), counted(len(x.targets), "cluster"))
	if len(x.targets) == 0 {
		r.skip(noReadyCluster)
	}
	return nil
}

// declaredAndAbsent returns the name of the JobKind whose resource a cluster lacks, or "". Every syncer asks for
// each JobKind's, by a name that has the version before the group.
func declaredAndAbsent(reported []workload.JobKindSupport, synced workload.SyncedResource) string {
	_, group, _ := strings.Cut(synced.Group, ".")
	for _, kind := range reported {
		if synced.Kind == "" && kind.Name == synced.Resource+"."+group {
			return kind.Name
		}
	}
	return ""
}

func (x *examination) checkImport(ctx context.Context, r *linkReport, target string, synced workload.SyncedResource) error {
	resource := schema.GroupVersionResource{Group: synced.Group, Version: synced.Version, Resource: synced.Resource}
	if synced.Version != "" {
		var found apiresource.APIResourceImport
		err := x.ws.Get(ctx, client.ObjectKey{Name: apiresource.ImportName(resource, target)}, &found)
		if err == nil {
			x.unaccepted = append(x.unaccepted, found)
		}
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	// Every syncer asks for these, which only Kubernetes 1.34 and later serve.
	if resource.GroupResource() == protocol.ClaimTemplates.GroupResource() && synced.Kind == "" {
		return nil
	}
	// Every syncer asks for JobSets, whether or not the provider wants them.
	if resource.GroupResource().String() == jobSetsResource && synced.Kind == "" {
		r.warn(target+" takes no JobSets: "+asSentence(synced.Message), "To run JobSets there, install JobSet on the cluster.")
		return nil
	}
	r.broken(fmt.Sprintf("%s has not imported %s: %s", target, resource.GroupResource(), asSentence(synced.Message)),
		"Make the cluster serve it, or run sync again with other --resources and apply the manifest.")
	return nil
}

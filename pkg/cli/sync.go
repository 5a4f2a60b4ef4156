package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// hubSilence is far above the hub's renewal period, to allow for the user's clock.
const hubSilence = 2 * time.Minute

// syncRequest is the checked input of the sync command.
type syncRequest struct {
	name          string
	labels        map[string]string
	route         route
	tokenLifetime time.Duration
	// syncer lacks its Target and Kubeconfig.
	syncer manifests.Syncer
}

func (e *environment) sync(ctx context.Context, ws *workspace, request syncRequest, output secretOutput) error {
	if err := e.installCRDs(ctx, ws); err != nil {
		return err
	}
	target, err := e.ensureTarget(ctx, ws, request)
	if err != nil {
		return err
	}
	syncer := request.syncer
	syncer.Target = target
	declared, err := ws.jobKinds(ctx)
	if err != nil {
		return err
	}
	// With the rights for the shipped kinds, enabling one needs no visit to the cluster.
	for _, kind := range append(shipped.Shipped(), declared...) {
		if kinds.CheckName(kind.Name) == nil {
			syncer.KindResources = append(syncer.KindResources, protocol.ResourcesOf(&kind)...)
		}
	}

	if err := ws.apply(ctx, manifests.TargetAccess(target)...); err != nil {
		return err
	}
	credential, err := requestCredential(ctx, ws, client.ObjectKey{Namespace: syncer.Name(), Name: manifests.SyncerAccount(target)}, request.tokenLifetime)
	if err != nil {
		return err
	}
	cluster, err := request.route.cluster(ctx, ws)
	if err != nil {
		return err
	}
	asSyncer, err := e.try(ctx, credential, cluster)
	if errors.Is(err, errUntried) {
		e.warn("%v. The syncer's pod gets ready only if it can reach it.", err)
		asSyncer, err = credential.connect(ws)
	}
	if err != nil {
		return err
	}
	if err := e.waitUntilConfined(ctx, asSyncer, target.Name); err != nil {
		return err
	}
	if syncer.Kubeconfig, err = clientcmd.Write(credential.kubeconfig(cluster)); err != nil {
		return err
	}
	manifest, err := manifests.YAML(syncer.Objects())
	if err != nil {
		return err
	}
	if err := output.write(manifest); err != nil {
		return err
	}

	e.warnOfRoute(cluster)
	e.warnOfDroppedResources(syncer, declared)
	if isLocalAddress(cluster.Server) && cluster.ProxyURL == "" {
		e.warn("a pod cannot reach kcp at %s. Unless the syncer runs on this machine, pass --kcp-url with an address that the cluster can reach.", cluster.Server)
	}
	e.note("The manifest holds a token: keep it secret. Apply it to the cluster within %s, then watch the target become ready here:\n\n"+
		"  kubectl --context CLUSTER apply -f %s\n  kubectl get synctarget %s --watch\n", duration.HumanDuration(request.tokenLifetime), output, target.Name)
	e.noteMissingHub(ctx, ws)
	return nil
}

// ensureTarget leaves alone what the provider has set on a SyncTarget that exists.
func (t terminal) ensureTarget(ctx context.Context, ws *workspace, request syncRequest) (*workload.SyncTarget, error) {
	target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: request.name}}
	outcome, err := ws.createOrUpdate(ctx, target, func() error {
		if target.DeletionTimestamp != nil {
			return errors.New("it is being deleted; try again when it is gone")
		}
		if isNew := target.UID == ""; isNew {
			target.Spec.Volumes = &workload.VolumePolicy{}
			target.Spec.NetworkIsolation = true
		}
		for key, value := range request.labels {
			metav1.SetMetaDataLabel(&target.ObjectMeta, key, value)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("SyncTarget %s: %w", request.name, err)
	}
	t.note("synctarget.%s/%s %s", workload.GroupVersion.Group, target.Name, outcome)
	return target, nil
}

// waitUntilConfined tries, in a dry run, to write another target's import. A token is handed out
// only once it works and kcp enforces the policy that confines it.
func (t terminal) waitUntilConfined(ctx context.Context, asSyncer *workspace, target string) error {
	return t.waitFor(ctx, func() (string, error) {
		err := asSyncer.Create(ctx, probeImport("not-"+target), client.DryRunAll)
		switch {
		case err == nil:
			return fmt.Sprintf("kcp to enforce ValidatingAdmissionPolicy %s, which confines the syncer", manifests.SyncerPolicy), nil
		case apierrors.IsForbidden(err) && strings.Contains(err.Error(), manifests.SyncerPolicy):
			return "", nil
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return fmt.Sprintf("kcp to accept the syncer's credential (%v)", err), nil
		}
		return "", fmt.Errorf("checking the syncer's credential: %w", err)
	})
}

// probeImport is valid, because admission sees no other.
func probeImport(location string) *apiresource.APIResourceImport {
	probe := &apiresource.APIResourceImport{Spec: apiresource.APIResourceImportSpec{
		Location: location,
		Resource: apiresource.Resource{
			GroupVersion: "example.com/v1", Plural: "probes", Kind: "Probe", Scope: apiextensionsv1.NamespaceScoped,
			OpenAPIV3Schema: runtime.RawExtension{Raw: []byte(`{"type":"object"}`)},
		},
	}}
	probe.Name = apiresource.ImportName(probe.Spec.GroupVersionResource(), location)
	return probe
}

func (t terminal) warnOfDroppedResources(syncer manifests.Syncer, declared []workload.JobKind) {
	for _, synced := range syncer.Target.Status.SyncedResources {
		resource := schema.GroupResource{Group: synced.Group, Resource: synced.Resource}
		requested := func(r schema.GroupVersionResource) bool { return r.GroupResource() == resource }
		isDeclared := slices.ContainsFunc(declared, func(kind workload.JobKind) bool { return requested(kind.Resource()) })
		if synced.Kind != "" && !isDeclared && !slices.ContainsFunc(syncer.Resources, requested) {
			t.warn("%s syncs %s now, and will stop when you apply this manifest. To keep it, add it to --resources.", syncer.Target.Name, resource)
		}
	}
}

func (t terminal) noteMissingHub(ctx context.Context, ws *workspace) {
	var lease coordinationv1.Lease
	err := ws.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &lease)
	if client.IgnoreNotFound(err) != nil {
		t.warn("cannot tell whether a hub is running: %v", err)
		return
	}
	held := lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
	if !held || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > hubSilence {
		t.note("No hub is running in %s, and no job runs without one. To start it:\n\n"+
			"  %s init --output-file hub.kubeconfig\n  hub --kubeconfig hub.kubeconfig\n", ws.path, plugin)
	}
}

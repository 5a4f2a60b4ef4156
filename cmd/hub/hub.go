package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay/broker"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/admission"
	"github.com/jobferry/jobferry/pkg/dispatch"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/negotiation"
)

// hubOptions configure the hub.
type hubOptions struct {
	Manager   program.Flags
	Token     tokenOptions
	Shards    shardroute.Options
	Admission admission.Options
	Dispatch  dispatch.Options
	Logs      broker.Options
	History   historyOptions
}

// run assembles the hub's parts, and runs them until the context ends, or its leadership does. A leader's state is good for one
// term, so the process must then exit and be started again.
func run(ctx context.Context, config *rest.Config, options hubOptions) error {
	if err := options.Manager.WaitForServer(ctx, config); err != nil {
		return fmt.Errorf("waiting for kcp: %w", err)
	}
	keeper, err := keepToken(ctx, config, options.Token)
	if err != nil {
		return err
	}
	if err := crds.Install(ctx, config); err != nil {
		return fmt.Errorf("installing the CRDs in %s: %w", config.Host, err)
	}
	direct, err := client.New(config, client.Options{Scheme: program.NewScheme()})
	if err != nil {
		return err
	}
	if err := ensureNamespace(ctx, direct); err != nil {
		return err
	}
	if err := options.History.settleKeepLogs(ctx, direct); err != nil {
		return err
	}
	lease, err := options.Manager.NewLock(config, protocol.HubNamespace, protocol.HubLease)
	if err != nil {
		return err
	}
	lock := &program.TermLock{Interface: lease}
	mgr, err := options.Manager.NewManager(config, ctrl.Options{
		LeaderElectionResourceLockInterface: lock,
		// A standby looks at the Lease this often, and no job is dispatched until it has.
		RetryPeriod: new(time.Second),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{protocol.HubNamespace: {}}},
			},
		},
	})
	if err != nil {
		return err
	}
	if keeper != nil {
		if err := mgr.Add(keeper); err != nil {
			return err
		}
	}

	options.Shards.PublishedCA = shardroute.PublishedIn(mgr.GetCache())
	shards, err := shardroute.Config(mgr.GetConfig(), options.Shards)
	if err != nil {
		return err
	}
	tenants, err := kcp.NewTenantsVia(mgr, shards)
	if err != nil {
		return err
	}
	if err := negotiation.Setup(mgr); err != nil {
		return err
	}
	computeWorkspace, err := kcp.WorkspaceName(ctx, mgr.GetAPIReader())
	if err != nil {
		return err
	}
	history := options.History.newRecorder(computeWorkspace)
	// The manager would stop it before the leader's controllers, whose last entries would be lost.
	stopRecording := history.Start()
	defer stopRecording()
	options.Admission.Submissions, options.Dispatch.History, options.Logs.History = history, history, history
	options.Dispatch.Tenants, options.Dispatch.Term = tenants, lock.Term
	inspector, err := dispatch.Setup(mgr, options.Dispatch)
	if err != nil {
		return err
	}
	options.Logs.Tenants, options.Logs.Inspector, options.Logs.ComputeWorkspace = tenants, forBroker(inspector), computeWorkspace
	if options.Admission.Notary, err = broker.Setup(mgr, options.Logs); err != nil {
		return err
	}
	options.Admission.Tenants, options.Admission.ManageJobsWithoutQueueName = tenants, options.Dispatch.ManageJobsWithoutQueueName
	options.Admission.ComputeWorkspace = computeWorkspace
	if err := admission.Setup(mgr, options.Admission); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func forBroker(inspector *dispatch.Inspector) broker.Inspector {
	return broker.Inspector{
		Positions: inspector.Positions,
		Prospects: inspector.Prospects,
		Deleted:   inspector.Deleted,
		FleetJobs: inspector.FleetJobs,
		Quota:     inspector.Quota,

		Clusters:         inspector.Clusters,
		ClustersOf:       inspector.ClustersOf,
		KnowsAssignments: inspector.KnowsAssignments,

		Job: func(kind schema.GroupKind, key kcp.Key) broker.Job {
			if view := inspector.JobOfKind(kind, key); view != nil {
				return view
			}
			return nil
		},
	}
}

// ensureNamespace lets a hub with an administrator's credential start in a workspace that
// `kubectl kcp workload init` has not prepared.
func ensureNamespace(ctx context.Context, c client.Client) error {
	namespace := &corev1.Namespace{}
	err := c.Get(ctx, client.ObjectKey{Name: protocol.HubNamespace}, namespace)
	if apierrors.IsNotFound(err) {
		namespace.Name = protocol.HubNamespace
		err = client.IgnoreAlreadyExists(c.Create(ctx, namespace))
	}
	if err != nil {
		return fmt.Errorf("preparing namespace %s; run `kubectl kcp workload init` in the compute workspace: %w", protocol.HubNamespace, err)
	}
	return nil
}

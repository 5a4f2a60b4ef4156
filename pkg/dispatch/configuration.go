package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

var queueingKey = client.ObjectKey{Namespace: names.HubNamespace, Name: names.QueueingConfigMap}

// settings is a snapshot of the provider's configuration.
type settings struct {
	queueingOn    bool
	clusterQueues map[string]*kueue.ClusterQueue
	priorities    map[string]int32
	policies      map[string]workload.WorkspacePolicySpec
}

// reconcileConfiguration gives the engine and the controllers the provider's present configuration.
func (d *dispatcher) reconcileConfiguration(ctx context.Context, _ struct{}) error {
	var (
		clusterQueues kueue.ClusterQueueList
		cohorts       kueue.CohortList
		flavors       kueue.ResourceFlavorList
		priorities    kueue.WorkloadPriorityClassList
		policies      workload.WorkspacePolicyList
	)
	for _, list := range []client.ObjectList{&clusterQueues, &cohorts, &flavors, &priorities, &policies} {
		if err := d.cache.List(ctx, list); err != nil {
			return err
		}
	}
	current := &settings{clusterQueues: map[string]*kueue.ClusterQueue{}, priorities: map[string]int32{}, policies: map[string]workload.WorkspacePolicySpec{}}
	for i, clusterQueue := range clusterQueues.Items {
		current.clusterQueues[clusterQueue.Name] = &clusterQueues.Items[i]
	}
	for _, class := range priorities.Items {
		current.priorities[class.Name] = class.Value
	}
	for _, policy := range policies.Items {
		current.policies[policy.Name] = policy.Spec
	}
	var saved corev1.ConfigMap
	err := d.cache.Get(ctx, queueingKey, &saved)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	firstQueue := apierrors.IsNotFound(err) && len(clusterQueues.Items) > 0
	current.queueingOn = firstQueue || saved.Data[names.QueueingKey] == "true"

	problems := map[client.Object]queue.Findings{}
	d.scheduler.change(func(engine *queue.Engine) {
		engine.Configure(queue.Config{ClusterQueues: clusterQueues.Items, Cohorts: cohorts.Items, Flavors: flavors.Items})
		for i, cohort := range cohorts.Items {
			problems[&cohorts.Items[i]] = engine.CheckCohort(cohort.Name)
		}
	})
	d.settings.Store(current)
	d.reconsiderAll()
	for name := range current.clusterQueues {
		d.clusterQueues.Add(name)
	}
	d.localQueues.Add(d.tenants.Keys(localQueueResource, kcp.Key{})...)

	var errs []error
	if firstQueue {
		errs = append(errs, d.turnQueueingOn(ctx))
	}
	for i := range flavors.Items {
		problems[&flavors.Items[i]] = queue.CheckFlavor(&flavors.Items[i])
	}
	for object, findings := range problems {
		errs = append(errs, d.annotateProblem(ctx, object, findings))
	}
	return errors.Join(errs...)
}

// turnQueueingOn records the first ClusterQueue, so that deleting the last one opens no floodgate.
func (d *dispatcher) turnQueueingOn(ctx context.Context) error {
	return client.IgnoreAlreadyExists(d.client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: queueingKey.Namespace, Name: queueingKey.Name},
		Data:       map[string]string{names.QueueingKey: "true"},
	}))
}

func (d *dispatcher) annotateProblem(ctx context.Context, object client.Object, findings queue.Findings) error {
	problem := cmp.Or(findings.Invalid, unsupportedMessage(findings.Unsupported))
	if object.GetAnnotations()[workload.ProblemAnnotation] == problem {
		return nil
	}
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{workload.ProblemAnnotation: problem})
	if problem == "" {
		delete(annotations, workload.ProblemAnnotation)
	}
	annotated := object.DeepCopyObject().(client.Object)
	annotated.SetAnnotations(annotations)
	return client.IgnoreNotFound(d.client.Patch(ctx, annotated, client.MergeFrom(object)))
}

func unsupportedMessage(fields []string) string {
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf("jobferry does not implement %s; remove what you do not need.", strings.Join(fields, ", "))
}

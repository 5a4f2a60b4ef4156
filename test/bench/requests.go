package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// request is one kind of request. Send gets the number of the sample, and prepare may be nil.
type request struct {
	name    string
	prepare func(context.Context) error
	send    func(ctx context.Context, sample int) error
}

// life holds what one job has left in kcp, as the pattern for the requests.
type life struct {
	// admin reaches the compute workspace, virtual the tenant's through the export, and everywhere all tenants'.
	tenant, admin, virtual, everywhere client.WithWatch

	job        batchv1.Job
	workload   kueue.Workload
	event      corev1.Event
	assignment workload.Assignment

	// assignments are the samples, as kcp last returned them.
	assignments [costSamples]*workload.Assignment
	// writes makes each write of a status a change.
	writes atomic.Int32
}

func recordLife(ctx context.Context, d deployment) (*life, error) {
	owner, err := d.addTenant(ctx, "team")
	if err != nil {
		return nil, err
	}
	l := &life{tenant: owner.Client, admin: d.compute.Admin.Client}
	if err := create(ctx, owner, newConfigMap(), newShortJob("pattern")); err != nil {
		return nil, err
	}
	if err := d.hub.WaitFor(ctx, "finish a job", l.read); err != nil {
		return nil, err
	}
	var slice apisv1alpha1.APIExportEndpointSlice
	if err := l.admin.Get(ctx, client.ObjectKey{Name: protocol.Export}, &slice); err != nil {
		return nil, err
	}
	through := func(workspace string) (client.WithWatch, error) {
		config := rest.CopyConfig(d.hub.Access.Config)
		config.Host = slice.Status.APIExportEndpoints[0].URL + "/clusters/" + workspace
		config.ContentType = "application/json"
		return client.NewWithWatch(config, client.Options{Scheme: l.admin.Scheme(), Mapper: l.tenant.RESTMapper()})
	}
	if l.virtual, err = through(l.assignment.Spec.Source.Workspace); err != nil {
		return nil, err
	}
	l.everywhere, err = through("*")
	return l, err
}

// read fails until the job has ended, and shows that.
func (l *life) read(ctx context.Context) error {
	var workloads kueue.WorkloadList
	var events corev1.EventList
	var assignments workload.AssignmentList
	err := errors.Join(
		l.tenant.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "pattern"}, &l.job),
		l.tenant.List(ctx, &workloads), l.tenant.List(ctx, &events), l.admin.List(ctx, &assignments),
	)
	if err != nil {
		return err
	}
	isShown := len(events.Items) > 0 && len(workloads.Items) > 0 && meta.IsStatusConditionTrue(workloads.Items[0].Status.Conditions, kueue.WorkloadFinished)
	if !isComplete(&l.job) || !isShown {
		return errors.New("it does not show its end")
	}
	l.workload, l.event, l.assignment = workloads.Items[0], events.Items[0], assignments.Items[0]
	return nil
}

// requests must be sent in their order.
func (l *life) requests() []request {
	const virtually = "Through the virtual workspace: "
	unhooked := l.dryRun("Check a new job, with no webhook")
	unhooked.prepare = l.removeWebhooks
	createJob := func(ctx context.Context, i int) error {
		job := newShortJob(sampleName(i))
		job.Spec = *l.job.Spec.DeepCopy()
		return l.tenant.Create(ctx, job)
	}
	return []request{
		{"Create a job, with no answer from the webhooks", nil, createJob},
		{virtually + "annotate a job, with the webhooks' condition", nil, l.annotate},
		unhooked,
		{virtually + "annotate a job, with no webhook", nil, l.annotate},
		{virtually + "read a job", nil, func(ctx context.Context, i int) error {
			return l.virtual.Get(ctx, client.ObjectKeyFromObject(sampleJob(i)), &batchv1.Job{})
		}},
		{"Write a job's status, as its owner", nil, l.writeJobStatus(l.tenant)},
		{virtually + "write a job's status", nil, l.writeJobStatus(l.virtual)},
		{virtually + "the same, and watch it", watching(l.everywhere, &batchv1.JobList{}), l.writeJobStatus(l.virtual)},
		{virtually + "create a Workload", nil, func(ctx context.Context, i int) error {
			return l.virtual.Create(ctx, &kueue.Workload{ObjectMeta: sampleMeta(&l.workload.ObjectMeta, i), Spec: *l.workload.Spec.DeepCopy()})
		}},
		{virtually + "write a Workload's status", nil, func(ctx context.Context, i int) error {
			return writeStatus(ctx, l.virtual, &kueue.Workload{ObjectMeta: sampleMeta(&l.workload.ObjectMeta, i)}, l.workload.Status)
		}},
		{virtually + "create an event", nil, func(ctx context.Context, i int) error {
			event := l.event.DeepCopy()
			event.ObjectMeta = sampleMeta(&l.event.ObjectMeta, i)
			return l.virtual.Create(ctx, event)
		}},
		{"Read the hub's Lease", nil, func(ctx context.Context, _ int) error {
			return l.admin.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &coordinationv1.Lease{})
		}},
		{"Create an Assignment", nil, func(ctx context.Context, i int) error {
			l.assignments[i] = &workload.Assignment{ObjectMeta: sampleMeta(&l.assignment.ObjectMeta, i), Spec: *l.assignment.Spec.DeepCopy()}
			return l.admin.Create(ctx, l.assignments[i])
		}},
		{"Write its first status", nil, l.report},
		{"Write a later one", nil, l.report},
		{"The same, and watch it", watching(l.admin, &workload.AssignmentList{}), l.report},
		{"The same unwatched, without the second copy of the spec", l.editing(func(a *workload.Assignment) { a.Spec.SourceSpec = nil }), l.report},
		{"The same, without managedFields too", l.editing(func(a *workload.Assignment) { a.ManagedFields = []metav1.ManagedFieldsEntry{{}} }), l.report},
	}
}

func sampleName(i int) string { return fmt.Sprint("sample-", i) }

func sampleJob(i int) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: sampleName(i)}}
}

// sampleMeta keeps of a stored object's metadata what its creator has set.
func sampleMeta(stored *metav1.ObjectMeta, i int) metav1.ObjectMeta {
	pattern := stored.DeepCopy()
	return metav1.ObjectMeta{
		Namespace: pattern.Namespace, Name: sampleName(i), Labels: pattern.Labels, Annotations: pattern.Annotations,
		OwnerReferences: pattern.OwnerReferences, Finalizers: pattern.Finalizers,
	}
}

func (l *life) dryRun(name string) request {
	return request{name: name, send: func(ctx context.Context, _ int) error {
		return l.tenant.Create(ctx, newShortJob("trial"), client.DryRunAll)
	}}
}

func (l *life) removeWebhooks(ctx context.Context) error {
	named := metav1.ObjectMeta{Name: protocol.WebhookConfiguration}
	return errors.Join(
		l.admin.Delete(ctx, &registrationv1.MutatingWebhookConfiguration{ObjectMeta: named}),
		l.admin.Delete(ctx, &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named}),
	)
}

func (l *life) annotate(ctx context.Context, i int) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, workload.AttemptAnnotation, l.writes.Add(1))
	return l.virtual.Patch(ctx, sampleJob(i), client.RawPatch(types.MergePatchType, patch))
}

func (l *life) writeJobStatus(as client.Client) func(context.Context, int) error {
	return func(ctx context.Context, i int) error {
		status := l.job.Status
		status.Succeeded = l.writes.Add(1)
		return writeStatus(ctx, as, sampleJob(i), status)
	}
}

// writeStatus sends the kind of patch that the hub does.
func writeStatus[Status any](ctx context.Context, as client.Client, object client.Object, status Status) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/status", "value": %s}]`, encoded)
	return as.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
}

// report sends the kind of update that a syncer does.
func (l *life) report(ctx context.Context, i int) error {
	known := l.assignments[i]
	l.assignments[i] = &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{Namespace: known.Namespace, Name: known.Name, ResourceVersion: known.ResourceVersion},
		Status:     *l.assignment.Status.DeepCopy(),
	}
	l.assignments[i].Status.StartedRun = l.writes.Add(1)
	return l.admin.Status().Update(ctx, l.assignments[i])
}

func (l *life) editing(edit func(*workload.Assignment)) func(context.Context) error {
	return func(ctx context.Context) error {
		return inParallel(ctx, 0, costSamples, func(ctx context.Context, i int) error {
			edit(l.assignments[i])
			return l.admin.Update(ctx, l.assignments[i])
		})
	}
}

// watching returns a function that starts a watch, which lasts as long as its context.
func watching(as client.WithWatch, kind client.ObjectList) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := as.List(ctx, kind, client.Limit(1)); err != nil {
			return err
		}
		watch, err := as.Watch(ctx, kind, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: kind.GetResourceVersion()}})
		if err != nil {
			return err
		}
		go func() {
			for range watch.ResultChan() { //nolint:revive // Only kcp's work is of interest.
			}
		}()
		return nil
	}
}

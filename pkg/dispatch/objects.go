package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// otherResource is a published resource whose objects are not jobs.
type otherResource struct {
	resource    schema.GroupVersionResource
	namespaced  bool
	hasStatus   bool
	createsPods bool
}

type otherResources map[schema.GroupResource]otherResource

// followPublished watches each such resource.
func (d *dispatcher) followPublished(ctx context.Context) {
	var negotiated apiresource.NegotiatedAPIResourceList
	if err := d.cache.List(ctx, &negotiated, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the published resources")
		return
	}
	others := otherResources{}
	for _, n := range negotiated.Items {
		resource := n.Spec.GroupVersionResource()
		if _, isJob := kinds.For(resource.GroupResource()); !isJob && n.Status.SchemaName != "" {
			others[resource.GroupResource()] = otherResource{
				resource:    resource,
				namespaced:  n.Spec.Scope == apiextensionsv1.NamespaceScoped,
				hasStatus:   n.Spec.Subresources.Status != nil,
				createsPods: n.Annotations[workload.CreatesPodsAnnotation] == "true",
			}
		}
	}
	d.others.Store(&others)
	for _, other := range others {
		d.tenants.Watch(kcp.Watch{Resource: other.resource})
	}
}

// objectsWithin lists the cached objects that are not jobs, in a workspace and namespace, either of
// which may be empty.
func (d *dispatcher) objectsWithin(within kcp.Key) []sourceKey {
	var keys []sourceKey
	for name, other := range *d.others.Load() {
		for _, key := range d.tenants.Keys(other.resource, within) {
			keys = append(keys, sourceKey{name, key})
		}
	}
	return keys
}

// objectPass is one reconciliation of an object that is not a job. Such an object has one Assignment,
// on its namespace's target, and holds no quota.
type objectPass struct {
	*dispatcher
	otherResource
	key      sourceKey
	settings *settings
	// object is nil if it is gone, and current if it has no Assignment.
	object  *unstructured.Unstructured
	current *workload.Assignment
}

func (d *dispatcher) reconcileObject(ctx context.Context, key sourceKey) error {
	assignments := d.ledger.of(key)
	other, published := (*d.others.Load())[key.resource]
	if !published && len(assignments) > 0 {
		other.resource = key.resource.WithVersion(assignments[0].Spec.Source.Version)
	}
	p := &objectPass{dispatcher: d, otherResource: other, key: key, settings: d.settings.Load()}
	var err error
	if p.object, err = d.findSource(ctx, other.resource, key.Key, assignments); err != nil {
		return err
	}
	if p.object == nil && key.Namespace != "" {
		d.namespaces.Add(key.NamespaceKey())
	}

	var pinned *target
	var obstacle *queue.Wait
	if p.object != nil && key.Namespace != "" {
		pinned, obstacle = d.pinOf(ctx, key.NamespaceKey())
	}
	var errs []error
	var leaving bool
	for _, a := range assignments {
		if p.object != nil && a.Spec.Source.UID == p.object.GetUID() && !attempt.Retired(a) && pinned != nil && a.Namespace == pinned.namespace {
			p.current = a
		} else {
			errs, leaving = append(errs, p.retire(ctx, a)), leaving || pinned != nil && a.Namespace == pinned.namespace
		}
	}
	if p.object == nil || !published {
		return errors.Join(errs...)
	}

	problem := p.findProblem()
	switch {
	case problem != "":
	case obstacle != nil:
		problem = obstacle.Message
	case leaving && p.current == nil:
		problem = fmt.Sprintf("An earlier %s of this name is still being removed from %s.", p.object.GetKind(), pinned.Name)
	case pinned != nil:
		problem, err = p.assign(ctx, pinned)
	}
	return errors.Join(append(errs, err, client.IgnoreNotFound(p.show(ctx, problem)))...)
}

// retire removes the object from its cluster. If the tenant still has it, its target is leaving,
// and the Assignment is abandoned instead: the syncer then spares a claim and its data.
func (p *objectPass) retire(ctx context.Context, a *workload.Assignment) error {
	switch {
	case attempt.Retired(a):
		return p.eraseIfDone(ctx, a)
	case p.object != nil && p.object.GetUID() == a.Spec.Source.UID:
		return p.ledger.setState(ctx, a, workload.StateAbandoned)
	}
	return p.ledger.setState(ctx, a, workload.StateRemoved)
}

// assign writes the object's Assignment, or returns why it cannot.
func (p *objectPass) assign(ctx context.Context, t *target) (problem string, err error) {
	if !p.tenants.Synced(p.key.Workspace, serviceAccountResource) {
		p.objects.AddAfter(p.key, syncRetry)
		return "", nil
	}
	next := p.current.DeepCopy()
	if next == nil {
		if next, err = p.newAssignment(p.resource, p.object, t, 1); err != nil {
			return "", err
		}
		next.Spec.Run, next.Spec.RunSince, next.Spec.Term, next.Spec.State = 1, metav1.Now(), p.term, workload.StateRunning
	}
	if err := p.fill(ctx, next, t); err != nil {
		if objection, ok := errors.AsType[objection](err); ok {
			return fmt.Sprintf("Namespace %s is pinned to %s, which %s.", p.key.Namespace, t.Name, objection), nil
		}
		return fmt.Sprintf("It cannot be synced: %s.", text.Shorten(err.Error())), nil
	}
	if p.current != nil && equality.Semantic.DeepEqual(next.Spec, p.current.Spec) {
		return "", nil
	}

	defer p.envelopeLocks.Share(p.key.NamespaceKey())()
	if err = p.sendEnvelopes(ctx, next); err == nil {
		next, err = p.ledger.write(ctx, next)
	}
	if err == nil {
		p.current = next
	} else if !apierrors.IsConflict(err) {
		problem = fmt.Sprintf("It could not be sent to %s: %s.", t.Name, text.Shorten(err.Error()))
	}
	return problem, err
}

// show gives the tenant's object its target, its problem and its status on the cluster.
func (p *objectPass) show(ctx context.Context, problem string) error {
	wanted := map[string]string{workload.TargetAnnotation: ""}
	var errs []error
	if a := p.current; a != nil {
		wanted[workload.TargetAnnotation] = a.Spec.Target
		if t := p.fleet.of(a); t != nil && !t.ready {
			problem = cmp.Or(problem, fmt.Sprintf("Cluster %s is unreachable, so the status may be old. A pinned namespace does not fail over.", t.Name))
		}
		if a.Status.Message != "" {
			problem = cmp.Or(problem, fmt.Sprintf("Cluster %s: %s", a.Spec.Target, a.Status.Message))
		}
		errs = append(errs, p.showStatus(ctx, a))
	}
	wanted[workload.ProblemAnnotation] = problem
	if problem != "" && problem != p.object.GetAnnotations()[workload.ProblemAnnotation] && p.namespaced {
		errs = append(errs, p.send(ctx, p.object, newEvent(corev1.EventTypeWarning, "NotSynced", problem, time.Now(), "%s", problem)))
	}
	return errors.Join(append(errs, p.annotate(ctx, p.resource, p.object, wanted, nil))...)
}

func (p *objectPass) showStatus(ctx context.Context, a *workload.Assignment) error {
	if a.Status.ObjectStatus == nil {
		return nil
	}
	var status map[string]any
	if err := json.Unmarshal(a.Status.ObjectStatus.Raw, &status); err != nil || sameStatus(status, tree.Object(p.object.Object, "status")) {
		return err
	}
	return p.replaceStatus(ctx, p.resource, p.key.Key, p.object.GetUID(), status)
}

package dispatch

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/envelope"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// request is a job as it is to run.
type request struct {
	// job is the tenant's, with defaults and without any change that may not travel.
	job       *unstructured.Unstructured
	podSets   []queue.PodSet
	templates []*corev1.PodTemplateSpec
	needs
	// namespace is nil if the hub cannot see it.
	namespace *metav1.ObjectMeta
}

// intake repeats the webhook's checks, which fail open, and gathers what the job needs. It returns
// nil for a job that is not to run: one that is invalid, or ended without an Assignment to show for it.
func (p *pass) intake(ctx context.Context) (*request, error) {
	kind := p.key.kind
	if p.current == nil && terminal(kind, p.job) {
		return nil, nil
	}
	r := &request{job: p.job.DeepCopy(), namespace: p.metadataOf(namespaceResource, p.key.NamespaceKey())}
	delete(r.job.Object, "status")
	kind.Default(r.job)

	if p.standing.invalid = p.findFault(r); p.standing.invalid != "" {
		return nil, nil
	}

	var err error
	if p.standing.queueing, err = p.findQueue(r); err != nil {
		return nil, err
	}
	for _, template := range r.templates {
		p.records.noteRead(p.key, reference{serviceAccountResource, p.key.Sibling(kinds.ServiceAccount(&template.Spec))})
	}
	r.needs = p.needsOf(p.key.Key, r.templates)
	if p.current == nil || !attempt.Started(p.current) || !attempt.Holds(p.current) && !attempt.Ended(p.current) {
		if p.standing.obstacle, err = p.findObstacle(ctx, r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// findFault fills in the request's pods, or says why the job can never run.
func (p *pass) findFault(r *request) string {
	var err error
	if p.current != nil {
		err = p.screenChange(r)
	} else {
		err = p.validate(r.job)
	}
	if err == nil {
		r.podSets, r.templates, err = readPodSets(p.key.kind, r.job)
	}
	switch {
	case err != nil:
		return err.Error()
	case len(r.podSets) == 0:
		return "it has no pods"
	}
	return ""
}

func terminal(kind kinds.Kind, job *unstructured.Unstructured) bool {
	progress, _ := kind.Progress(job)
	return progress.Outcome != ""
}

func (p *pass) validate(job *unstructured.Unstructured) error {
	if p.key.Workspace == p.workspace && names.IsOwnNamespace(p.key.Namespace) {
		return fmt.Errorf("namespace %s is jobferry's own, and its jobs never run; use another", p.key.Namespace)
	}
	return p.key.kind.Validate(job).ToAggregate()
}

// readPodSets returns a job's pods as the engine needs them, and their templates.
func readPodSets(kind kinds.Kind, job *unstructured.Unstructured) ([]queue.PodSet, []*corev1.PodTemplateSpec, error) {
	var podSets []queue.PodSet
	var templates []*corev1.PodTemplateSpec
	for _, part := range kind.Parts(job) {
		template, err := part.PodTemplate()
		if err != nil {
			return nil, nil, err
		}
		podSet := queue.PodSet{
			Name:         part.Name,
			Count:        part.Pods(),
			Requests:     kinds.PodRequests(&template.Spec),
			NodeSelector: template.Spec.NodeSelector,
			Tolerations:  template.Spec.Tolerations,
			Spread:       queue.Spread(part.Spread()),
		}
		if affinity := template.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			podSet.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		podSets, templates = append(podSets, podSet), append(templates, template)
	}
	return podSets, templates, nil
}

// findObstacle returns what the job must wait for before it may even queue.
func (p *pass) findObstacle(ctx context.Context, r *request) (*queue.Wait, error) {
	if q := p.standing.queueing; q != nil && q.obstacle != nil {
		return q.obstacle, nil
	}
	if p.standing.queueing == nil && suspendedByUser(p.job) {
		return waitf(reasonSuspended, "The job is suspended. Set spec.suspend to false to run it."), nil
	}
	if r.namespace == nil {
		return namespaceNotVisible(p.key.Namespace), nil
	}

	for _, dependency := range r.dependencies {
		resource, key := envelope.Resources()[dependency.Kind], p.key.Sibling(dependency.Name)
		metadata := p.metadataOf(resource, key)
		if metadata == nil && !dependency.Optional {
			return missingDependency(dependency.Kind, key, p.tenants.Narrowing(key.Workspace, resource.Resource)), nil
		}
		// The cache has no Secret's type, but only a Secret with this annotation can be a token.
		if metadata == nil || resource != secretResource || metadata.Annotations[corev1.ServiceAccountNameKey] == "" {
			continue
		}
		secret, err := p.tenants.Read(ctx, resource, key)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil && secret.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
			return waitf("ForbiddenDependency", "Secret %s cannot travel: %v.", dependency.Name, envelope.ErrToken), nil
		}
	}
	return nil, nil
}

func missingDependency(kind string, key kcp.Key, claim kcp.Narrowing) *queue.Wait {
	if claim.Selector != "" {
		return waitf("MissingDependency", "%s %s does not exist in namespace %s, or lacks the labels %s, which this workspace's APIBinding requires of "+
			"each %[1]s that the hub may see. Create or label it, and the job starts by itself.", kind, key.Name, key.Namespace, claim.Selector)
	}
	return waitf("MissingDependency", "%s %s does not exist in namespace %s. Create it, and the job starts by itself.", kind, key.Name, key.Namespace)
}

func namespaceNotVisible(name string) *queue.Wait {
	return waitf("NamespaceNotVisible", "The hub cannot see namespace %s yet. If this lasts, `kubectl kcp workload doctor` says which of the export's claims the workspace does not accept in full.", name)
}

// suspendedByUser is false for a suspension that the queue left behind.
func suspendedByUser(job *unstructured.Unstructured) bool {
	return kinds.Suspended(job) && tree.Object(job.Object, "metadata", "annotations")[workload.QueuedAnnotation] == nil
}

func waitf(reason, format string, args ...any) *queue.Wait {
	return &queue.Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

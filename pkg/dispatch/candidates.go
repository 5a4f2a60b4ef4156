package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/grants"
	"github.com/jobferry/jobferry/internal/podsecurity"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// objection is why a target cannot take a job, worded to follow the target's name.
type objection string

func (o objection) Error() string { return string(o) }

func objectionf(format string, args ...any) error {
	return objection(fmt.Sprintf(format, args...))
}

// filter returns an objection, or nil.
type filter func(*target) error

// candidates gives the hub's verdict on each target. Room and readiness are the engine's to judge.
func (p *pass) candidates(ctx context.Context, r *request) ([]queue.Candidate, *queue.Wait) {
	targets := p.fleet.all()
	if len(targets) == 0 {
		return nil, waitf(queue.ReasonNoTarget, "No cluster has joined yet. The provider adds one with `kubectl kcp workload sync`.")
	}
	filters, obstacle := p.selectorFilters(r)
	if obstacle != nil {
		return nil, obstacle
	}
	pinned, obstacle := p.pinOf(ctx, p.key.NamespaceKey())
	if obstacle != nil {
		return nil, obstacle
	}
	if pinned != nil {
		filters = slices.Insert(filters, 0, func(t *target) error {
			if t.Name == pinned.Name {
				return nil
			}
			return objectionf("is ruled out because namespace %s holds other synced objects and is pinned to %s", p.key.Namespace, pinned.Name)
		})
	}
	portable := p.portable(r, "any")
	filters = append(filters,
		func(t *target) error {
			return checkPodSecurity(p.settings.podSecurity(p.key.Workspace, t), r.templates)
		},
		func(t *target) error { return checkClaims(p.key.Key, r.claims, t) },
		func(t *target) error {
			_, err := p.schemas.fit(ctx, t, p.key.source(), portable)
			if _, until := p.schemas.discardedBy(t, p.key.source()); err != nil && !until.IsZero() {
				p.due(until)
			}
			return err
		},
		p.checkSetbacks,
	)

	candidates := make([]queue.Candidate, len(targets))
	for i, t := range targets {
		candidates[i].Target = t.Name
		for _, filter := range filters {
			if err := filter(t); err != nil {
				candidates[i].Objection = err.Error()
				break
			}
		}
	}
	return candidates, nil
}

// selectorFilters returns a filter for each target-selector that applies to the job.
func (p *pass) selectorFilters(r *request) ([]filter, *queue.Wait) {
	type source struct {
		name        string
		annotations map[string]string
	}
	sources := []source{{"the job", p.job.GetAnnotations()}, {"namespace " + p.key.Namespace, r.namespace.Annotations}}
	if q := p.standing.queueing; q != nil {
		sources = append(sources, source{"ClusterQueue " + q.clusterQueue.Name, q.clusterQueue.Annotations})
	}

	var filters []filter
	for _, source := range sources {
		selector, err := labels.Parse(source.annotations[workload.TargetSelectorAnnotation])
		if err != nil {
			return nil, invalidSelector(source.name, err)
		}
		filters = append(filters, func(t *target) error {
			if selector.Matches(labels.Set(t.Labels)) {
				return nil
			}
			return objectionf("does not match the target-selector of %s (%s)", source.name, text.Shorten(selector.String()))
		})
	}
	return filters, nil
}

func invalidSelector(owner string, err error) *queue.Wait {
	return waitf("InvalidTargetSelector", "The annotation %s of %s is not a label selector: %s. Correct or remove it.",
		workload.TargetSelectorAnnotation, owner, text.Shorten(err.Error()))
}

func (s *settings) podSecurity(workspace string, t *target) workload.PodSecurityLevel {
	return podsecurity.Level(t.Spec.PodSecurity, s.policies[workspace].PodSecurity)
}

func checkPodSecurity(level workload.PodSecurityLevel, templates []*corev1.PodTemplateSpec) error {
	var violations []error
	for _, template := range templates {
		violations = append(violations, podsecurity.Check(level, template))
	}
	if err := errors.Join(violations...); err != nil {
		return objectionf("does not allow these pods: %s", text.Shorten(err.Error()))
	}
	return nil
}

// checkClaims wants each claim to be offered to the workspace, or to exist in the job's namespace.
func checkClaims(job kcp.Key, claims []string, t *target) error {
	for _, name := range claims {
		exists := slices.Contains(t.Status.Claims, workload.Claim{Workspace: job.Workspace, Namespace: job.Namespace, Name: name})
		if !exists && grants.Offer(t.SyncTarget, job.Workspace, name) == nil {
			return objectionf("has no claim %s for this workspace (the provider can offer one)", name)
		}
	}
	return nil
}

func (p *pass) checkSetbacks(t *target) error {
	setback, found := p.record.setbacks[t.Name]
	if !found || p.due(setback.until) {
		return nil
	}
	return objectionf("%s (it is tried again after a pause)", setback.objection)
}

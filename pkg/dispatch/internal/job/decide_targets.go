package job

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// check returns an objection to a target, worded to follow its name, or "".
type check func(target *fleet.Offer, schema fleet.Schema) string

// candidates gives the hub's verdict on each target. Room and readiness are the engine's to judge.
func (d *decision) candidates() ([]queue.Candidate, *queue.Wait) {
	s, placement := d.in, d.in.placement
	if len(placement.offers) == 0 {
		return nil, assign.Waitf(queue.ReasonNoTarget, "No cluster has joined yet. The provider adds one with `kubectl kcp workload sync`.")
	}
	selectors, obstacle := s.selectorChecks()
	if obstacle != nil {
		return nil, obstacle
	}
	if wait := placement.pin.Wait; wait.Reason != "" {
		return nil, &wait
	}
	checks := slices.Concat([]check{s.checkPin}, selectors, []check{
		s.checkSyncer, s.podRulesCheck(), s.checkVolumes, s.checkClaims, s.checkDevices, s.checkClasses, s.schemaCheck(), d.checkSetbacks,
	})

	candidates := make([]queue.Candidate, len(placement.offers))
	for i, target := range placement.offers {
		candidates[i] = queue.Candidate{Target: target.Name, Objection: firstObjection(checks, target, placement.schemas[i])}
		if candidates[i].Objection != "" {
			d.wakeBy(placement.schemas[i].Expires)
			d.wakeBy(d.memory.setbacks[target.Name].until)
		}
	}
	d.protectProgress(candidates)
	return candidates, nil
}

func firstObjection(checks []check, target *fleet.Offer, schema fleet.Schema) string {
	for _, check := range checks {
		if objection := check(target, schema); objection != "" {
			return objection
		}
	}
	return ""
}

func (s *snapshot) checkPin(target *fleet.Offer, _ fleet.Schema) string {
	pin := s.placement.pin
	if pin.By == "" || pin.Target.Namespace == target.Namespace {
		return ""
	}
	return fmt.Sprintf("is ruled out because namespace %s holds %s and is pinned to %s", s.key.Namespace, pin.By, pin.Target.Name)
}

// selectorChecks returns a check for each target-selector that applies to the job.
func (s *snapshot) selectorChecks() ([]check, *queue.Wait) {
	type written struct{ owner, selector string }
	selectors := []written{
		{"the job", s.request.metadata.Annotations[workload.TargetSelectorAnnotation]},
		{"namespace " + s.key.Namespace, s.namespace.Annotations[workload.TargetSelectorAnnotation]},
	}
	if route := s.queues.route; route != nil {
		selectors = append(selectors, written{"ClusterQueue " + route.Destination, route.ClusterQueue.TargetSelector})
	}
	var checks []check
	for _, w := range selectors {
		selector, obstacle := assign.ParseSelector(w.selector, w.owner)
		if obstacle != nil {
			return nil, obstacle
		}
		checks = append(checks, func(target *fleet.Offer, _ fleet.Schema) string {
			if selector.Matches(labels.Set(target.Labels)) {
				return ""
			}
			return fmt.Sprintf("does not match the target-selector of %s (%s)", w.owner, protocol.Shorten(selector.String()))
		})
	}
	return checks, nil
}

// podRulesCheck judges the pods once for all the targets that have the same rules.
func (s *snapshot) podRulesCheck() check {
	verdicts := map[string]string{}
	return func(target *fleet.Offer, _ fleet.Schema) string {
		rules := target.PodRules.For(s.placement.policy)
		key := fmt.Sprint(rules)
		if _, judged := verdicts[key]; !judged {
			verdicts[key] = assign.CheckPods(rules, s.request.templates)
		}
		return verdicts[key]
	}
}

func (s *snapshot) checkVolumes(target *fleet.Offer, _ fleet.Schema) string {
	return assign.CheckVolumes(target, s.request.job)
}

func (s *snapshot) checkClaims(target *fleet.Offer, _ fleet.Schema) string {
	return s.needs.CheckClaims(s.key.Workspace, target, s.placement.claims[target.Name])
}

// schemaCheck fits the job once for all the targets that share a schema.
func (s *snapshot) schemaCheck() check {
	type verdict struct {
		schema    fleet.Schema
		objection string
	}
	var verdicts []verdict
	portable := s.portable("any")
	return func(_ *fleet.Offer, schema fleet.Schema) string {
		if i := slices.IndexFunc(verdicts, func(v verdict) bool { return v.schema.Same(schema) }); i >= 0 {
			return verdicts[i].objection
		}
		_, objection := schema.Fit(portable, kinds.ImpliedDefaults(s.kind))
		verdicts = append(verdicts, verdict{schema, objection})
		return objection
	}
}

func (d *decision) checkSetbacks(target *fleet.Offer, _ fleet.Schema) string {
	if setback := d.memory.setbacks[target.Name]; d.in.now.Before(setback.until) {
		return setback.objection + " (it is tried again after a pause)"
	}
	return ""
}

// eligible returns the targets to which the hub has no objection.
func (s *snapshot) eligible(candidates []queue.Candidate) []*fleet.Offer {
	var offers []*fleet.Offer
	for i, candidate := range candidates {
		if candidate.Objection == "" {
			offers = append(offers, s.placement.offers[i])
		}
	}
	return offers
}

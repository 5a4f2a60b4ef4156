package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// parseDrainTime takes a time, or a duration from now. It returns the whole seconds that the API keeps.
func parseDrainTime(text string, now time.Time) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if delay, notDuration := time.ParseDuration(text); notDuration == nil {
		at, err = now.Add(delay), nil
	}
	at = at.UTC().Truncate(time.Second)
	switch {
	case err != nil:
		return at, fmt.Errorf("--at is %q; give a time with its zone, such as %s, or a duration from now, such as 6h", text, now.Add(6*time.Hour).Format(time.RFC3339))
	case !at.After(now):
		return at, fmt.Errorf("--at is %s, which has passed; leave it out to drain now", at.Format(time.RFC3339))
	default:
		return at, nil
	}
}

// scheduleDrain leaves the cluster schedulable, so that jobs which end in time still use it.
func (e *environment) scheduleDrain(ctx context.Context, name string, at time.Time) error {
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		target, err := ws.syncTarget(ctx, name)
		if err != nil {
			return err
		}
		if earlier := target.Spec.EvictAfter; earlier != nil && earlier.Time.Before(time.Now()) {
			return fmt.Errorf("%s is drained already; to let it take jobs until then, first run: %s uncordon %[1]s", name, plugin)
		}
		before := target.DeepCopy()
		target.Spec.EvictAfter = &metav1.Time{Time: at}
		if err := ws.Patch(ctx, target, client.MergeFrom(before)); err != nil {
			return err
		}
		e.result("synctarget.%s/%s will be drained at %s", workload.GroupVersion.Group, name, at.Format(time.RFC3339))
		return nil
	})
}

// previewDrain changes nothing.
func (e *environment) previewDrain(ctx context.Context, name string, at time.Time) error {
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		target, err := ws.syncTarget(ctx, name)
		if err != nil {
			return err
		}
		var assignments workload.AssignmentList
		if err := ws.List(ctx, &assignments, client.InNamespace(protocol.TargetNamespace(name, target.UID))); err != nil {
			return err
		}
		var clusters []string
		for _, a := range assignments.Items {
			clusters = append(clusters, a.Spec.Source.Workspace)
		}
		if rows := drainEffects(assignments.Items, at, ws.namesOf(ctx, clusters...)); len(rows) > 1 {
			if err := printRows(e.Out, rows); err != nil {
				return err
			}
		}
		e.result("synctarget.%s/%s drained (dry run)", workload.GroupVersion.Group, name)
		return nil
	})
}

// drainEffects returns a header, and a row for each job that runs and each object that pins its namespace.
func drainEffects(assignments []workload.Assignment, at time.Time, names workspaceNames) [][]string {
	var rows [][]string
	for _, a := range assignments {
		var effect string
		switch ends := protocol.EndOfRun(&a); {
		case !kinds.Registry(kinds.All()).IsJob(&a):
			effect = "stays, and pins its namespace"
		case !protocol.Holds(&a) || protocol.Ended(&a):
			continue
		case !ends.IsZero() && !ends.After(at):
			effect = "ends by " + ends.UTC().Format(time.RFC3339)
		default:
			effect = "would be stopped, and queue again"
		}
		source := a.Spec.Source
		rows = append(rows, []string{names.of(source.Workspace), source.Namespace, strings.ToLower(source.Kind) + "/" + source.Name, effect})
	}
	slices.SortFunc(rows, slices.Compare)
	return slices.Insert(rows, 0, []string{"WORKSPACE", "NAMESPACE", "NAME", "EFFECT"})
}

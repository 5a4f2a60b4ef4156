package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// maxNamedClasses keeps a warning to one line.
const maxNamedClasses = 8

// warnOfPriorityClasses names the classes in a job's label and in its pods that nothing has.
func (r *reviewer) warnOfPriorityClasses(ctx context.Context, job *unstructured.Unstructured, pods []pod) []string {
	labelled, ofPods := job.GetLabels()[kinds.PriorityClassLabel], sets.New[string]()
	for _, pod := range pods {
		ofPods.Insert(pod.Spec.PriorityClassName)
	}
	if ofPods.Delete(""); labelled == "" && ofPods.Len() == 0 {
		return nil
	}
	var warnings []string
	// A class may just have been made, so a warning is checked with a live read.
	for _, reader := range []client.Reader{r.cached, r.live} {
		var classes kueue.WorkloadPriorityClassList
		var targets workload.SyncTargetList
		if err := cmp.Or(reader.List(ctx, &classes, client.UnsafeDisableDeepCopy), reader.List(ctx, &targets, client.UnsafeDisableDeepCopy)); err != nil {
			ctrl.LoggerFrom(ctx).V(1).Info("Cannot tell which priority classes exist", "err", err)
			break
		}
		if warnings = priorityWarnings(labelled, sets.List(ofPods), r.queueOf(ctx, job) != "", classes.Items, targets.Items); len(warnings) == 0 {
			break
		}
	}
	return warnings
}

func priorityWarnings(labelled string, ofPods []string, isQueued bool, classes []kueue.WorkloadPriorityClass, targets []workload.SyncTarget) (warnings []string) {
	var names []string
	for _, class := range classes {
		names = append(names, class.Name)
	}
	slices.Sort(names)
	choices := "the provider has made none"
	if len(names) > maxNamedClasses {
		choices = "`kubectl kcp workload quota` lists those that do"
	} else if len(names) > 0 {
		choices = "choose from " + strings.Join(names, ", ")
	}

	if labelled != "" && isQueued && !slices.Contains(names, labelled) {
		warnings = append(warnings, fmt.Sprintf("metadata.labels[%s]: WorkloadPriorityClass %q does not exist, so the job waits; %s", kinds.PriorityClassLabel, labelled, choices))
	}
	for _, name := range ofPods {
		// A cluster that reports no classes may have any.
		mayHaveIt := func(target workload.SyncTarget) bool {
			return target.Status.Classes == nil || target.Status.Classes.PriorityClass(name) != nil
		}
		if len(targets) > 0 && !slices.ContainsFunc(targets, mayHaveIt) {
			warnings = append(warnings, fmt.Sprintf("priorityClassName: no cluster has a PriorityClass %q, so the job waits; check its spelling, or set the job's priority with the label %s",
				name, kinds.PriorityClassLabel))
		}
	}
	return warnings
}

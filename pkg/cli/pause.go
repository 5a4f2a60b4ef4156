package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

func newPauseCommand(env *environment) *cobra.Command {
	return env.pausing(true, &cobra.Command{
		Use:   "pause (TYPE/NAME... | -l SELECTOR)",
		Short: "Stop a job's pods, and hold it until it is resumed",
		Long: `Stop a job's pods, and hold it until it is resumed. It gives back its quota, and keeps what
a suspension keeps: for a Job, the indexes that have completed.

For a queued job this sets spec.active of its Workload to false, since its queue sets the job's
own spec.suspend. Any other job is suspended.`,
		Example: `  # Make way for a colleague
  kubectl kcp workload pause job/train

  # Hold a whole sweep
  kubectl kcp workload pause -l sweep=lr`,
	})
}

func newResumeCommand(env *environment) *cobra.Command {
	return env.pausing(false, &cobra.Command{
		Use:   "resume (TYPE/NAME... | -l SELECTOR)",
		Short: "Let a paused job run again",
		Long: `Let a paused job run again. A queued one waits for its turn.

A job that has used up its max-exec-time-seconds gets that time again.`,
		Example: `  # Queue a job again
  kubectl kcp workload resume job/train`,
	})
}

// pausing completes either command.
func (e *environment) pausing(pause bool, command *cobra.Command) *cobra.Command {
	var selector string
	command.Flags().StringVarP(&selector, "selector", "l", "", "Every job with these labels that has not ended, such as sweep=lr")
	command.ValidArgsFunction = e.completeJobs
	command.Args = func(command *cobra.Command, args []string) error {
		if (len(args) == 0) == (selector == "") {
			return usageError(command, fmt.Errorf("give either %s, or --selector", jobArgument))
		}
		for _, argument := range args {
			if _, err := parseJobName(argument); err != nil {
				return err
			}
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if selector != "" {
			return e.pauseSelected(command.Context(), selector, pause)
		}
		var errs []error
		for _, argument := range args {
			errs = append(errs, e.withJobName(command.Context(), argument, func(ctx context.Context, ws *workspace, name jobName) error {
				return e.setPaused(ctx, ws, name, pause)
			}))
		}
		return errors.Join(errs...)
	}
	return command
}

func (e *environment) pauseSelected(ctx context.Context, text string, pause bool) error {
	selector, err := parseSelector(text)
	if err != nil {
		return err
	}
	namespace, err := e.namespace()
	if err != nil {
		return err
	}
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		jobs, err := e.listJobs(ctx, ws, client.ListOptions{Namespace: namespace, LabelSelector: selector, Limit: listPageSize})
		if err != nil {
			return err
		}
		if jobs = slices.DeleteFunc(jobs, func(job jobSummary) bool { return job.ended() }); len(jobs) == 0 {
			return fmt.Errorf("no job in namespace %s has the labels %s and has yet to end: '%s list' shows its jobs", namespace, selector, plugin)
		}
		slices.SortFunc(jobs, compareJobs)
		if pause {
			// Those that wait go first, or each would start in the place of one that is paused.
			slices.SortStableFunc(jobs, func(a, b jobSummary) int { return cmp.Compare(a.Target, b.Target) })
		}
		var errs []error
		for i := 0; i < len(jobs) && ctx.Err() == nil; i++ {
			errs = append(errs, e.setPaused(ctx, ws, jobs[i].name(), pause))
		}
		return errors.Join(append(errs, ctx.Err())...)
	})
}

func (t terminal) setPaused(ctx context.Context, ws *workspace, name jobName, pause bool) error {
	job, err := ws.findJob(ctx, name)
	if err != nil {
		return err
	}
	return t.setJobPaused(ctx, ws, name, job, pause)
}

func (t terminal) setJobPaused(ctx context.Context, ws *workspace, name jobName, job *unstructured.Unstructured, pause bool) (err error) {
	summary := summarizeJob(name.kind, job)
	if summary.ended() {
		return fmt.Errorf("%s has ended as %s; to run it again, delete it and create it anew", name, summary.State)
	}
	how, isKnown := pauseSwitchOf(name.kind, job, summary)
	if !isKnown {
		if err := t.askHub(ctx, ws, relay.Pausing, name.namespace, name.reference(), &how); err != nil {
			return fmt.Errorf("only the hub knows yet whether %s is queued: %w", name, explainOldHub(err))
		}
	}
	var hasChanged bool
	if how.IsQueued {
		hasChanged, err = t.setActive(ctx, ws, name, job.GetUID(), !pause)
	} else {
		hasChanged, err = ws.setField(ctx, job, strings.Split(how.Field, "."), pause)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	outcomes := map[[2]bool]string{{true, true}: "paused", {true, false}: "is paused already", {false, true}: "resumed", {false, false}: "is not paused"}
	t.result("%s %s", name, outcomes[[2]bool{pause, hasChanged}])
	return nil
}

// pauseSwitchOf goes by what the hub has written on the job, so that it mostly need not be asked.
func pauseSwitchOf(kind jobType, job *unstructured.Unstructured, summary jobSummary) (how relay.PauseSwitch, isKnown bool) {
	if job.GetAnnotations()[workload.QueuedAnnotation] != "" {
		return relay.PauseSwitch{IsQueued: true}, true
	}
	// The hub writes a queued job's target and its mark together.
	if kind.builtIn != nil && summary.Queue == "" && (summary.Target != "" || summary.Reason == reasonSuspended) {
		return relay.PauseSwitch{Field: kind.builtIn.SuspendField()}, true
	}
	return how, false
}

// reasonSuspended is why a job waits that is not queued, and that its owner has suspended.
const reasonSuspended = "JobSuspended"

func (t terminal) setActive(ctx context.Context, ws *workspace, name jobName, uid types.UID, active bool) (hasChanged bool, err error) {
	w := &kueue.Workload{}
	key := client.ObjectKey{Namespace: name.namespace, Name: protocol.WorkloadName(name.kind.Kind, name.name, uid)}
	err = t.waitFor(ctx, func() (string, error) {
		if err := ws.Get(ctx, key, w); !apierrors.IsNotFound(err) {
			return "", err
		}
		return fmt.Sprintf("the hub to give %s its Workload", name), nil
	})
	if err != nil || ptr.Deref(w.Spec.Active, true) == active {
		return false, err
	}
	patch := client.MergeFrom(w.DeepCopy())
	w.Spec.Active = &active
	return true, ws.Patch(ctx, w, patch)
}

func (w *workspace) setField(ctx context.Context, job *unstructured.Unstructured, path []string, value bool) (hasChanged bool, err error) {
	if present, _, _ := unstructured.NestedBool(job.Object, path...); present == value {
		return false, nil
	}
	// With the UID, the patch cannot land on a successor of the same name.
	change := map[string]any{"metadata": map[string]any{"uid": string(job.GetUID())}}
	if err := unstructured.SetNestedField(change, value, path...); err != nil {
		return false, err
	}
	patch, err := json.Marshal(change)
	if err != nil {
		return false, err
	}
	return true, w.Patch(ctx, job, client.RawPatch(types.MergePatchType, patch))
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

// maxStopReason is the limit in JobStop's schema.
const maxStopReason = 512

type stopOptions struct {
	workspace, reason string
	requeue, wait     bool
	format            *reportFormat
}

func newStopCommand(env *environment) *cobra.Command {
	var options stopOptions
	command := &cobra.Command{
		Use:   "stop KIND/NAME --workspace WORKSPACE --reason TEXT",
		Short: "End a tenant's job as Failed, or send it back to its queue",
		Long: `End a tenant's job as Failed, or send it back to its queue.

The job's owner sees the reason. The job cannot run again, whatever its owner writes
to it, but nothing keeps them from creating another. With --requeue only its present
run is stopped, and it keeps its progress and its place.

Without --namespace, the job is looked for in every namespace of the workspace.`,
		Example: `  # End a job for good
  kubectl kcp workload stop job/train --workspace root:team-a --reason "It has held 64 idle GPUs for a day"

  # Let a job's queue decide again
  kubectl kcp workload stop jobset/sweep --workspace root:team-a -n research --requeue --reason "Node maintenance"`,
		Args: arguments(jobArgument),
		RunE: func(command *cobra.Command, args []string) error {
			if err := options.complete(); err != nil {
				return usageError(command, err)
			}
			name, err := parseJobName(args[0])
			if err != nil {
				return err
			}
			name.namespace = env.namedNamespace()
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.stop(ctx, ws, name, options) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.workspace, "workspace", "", "The job's workspace, such as root:team-a")
	flags.StringVar(&options.reason, "reason", "", "Why, for the job's owner to read")
	flags.BoolVar(&options.requeue, "requeue", false, "Stop only the present run, and let the job queue again")
	flags.BoolVar(&options.wait, "wait", true, "Wait until the job's pods are gone")
	options.format = addReportFormat(command, reportJSON, reportYAML)
	return command
}

func (o *stopOptions) complete() error {
	o.reason = strings.Join(strings.Fields(o.reason), " ")
	if o.reason == "" && o.requeue {
		o.reason = "no reason was given"
	}
	switch length := utf8.RuneCountInString(o.reason); {
	case o.workspace == "":
		return errors.New("missing --workspace, such as root:team-a")
	case o.reason == "":
		return errors.New("missing --reason, which the job's owner will read")
	case length > maxStopReason:
		return fmt.Errorf("--reason has %d characters; use at most %d", length, maxStopReason)
	case strings.ContainsFunc(o.reason, unicode.IsControl) || !utf8.ValidString(o.reason):
		return errors.New("--reason has a control character, or is not UTF-8; give plain text")
	}
	return nil
}

func (t terminal) stop(ctx context.Context, ws *workspace, name jobName, options stopOptions) error {
	if err := ws.requireProvider(); err != nil {
		return err
	}
	cluster, err := t.clusterFor(ctx, ws, options.workspace)
	if err != nil {
		return err
	}
	jobs, err := t.fleetJobs(ctx, ws, relay.FleetQuery{Workspace: cluster, Namespace: name.namespace, Name: name.name})
	if err != nil {
		return err
	}
	job, err := chooseJob(jobs, name, options.workspace)
	if err != nil {
		return err
	}
	stop, err := t.orderStop(ctx, ws, job, options)
	if err != nil {
		return err
	}
	if err := t.awaitStop(ctx, ws, stop, options.wait); err != nil {
		return err
	}

	switch what := fmt.Sprintf("%s in namespace %s of %s", name, job.Namespace, job.WorkspacePath); {
	case options.format.forPrograms():
		stop.ManagedFields = nil
		stop.SetGroupVersionKind(workload.GroupVersion.WithKind("JobStop"))
		return encodeReport(t.Out, options.format, stop)
	case stop.Status.Phase != workload.PhaseStopped:
		t.result("%s is stopping", what)
	case options.requeue:
		t.result("%s requeued", what)
	default:
		t.result("%s stopped", what)
	}
	return nil
}

// chooseJob takes the jobs that have the name, and refuses to guess between them.
func chooseJob(jobs []fleetlist.Job, name jobName, workspace string) (fleetlist.Job, error) {
	jobs = slices.DeleteFunc(jobs, func(job fleetlist.Job) bool { return job.Deleted || !name.isOf(job.Source) })
	if len(jobs) == 0 {
		return fleetlist.Job{}, fmt.Errorf("the hub knows no %s in %s: '%s list --workspace %s' shows its jobs", name, workspace, plugin, shellWord(workspace))
	}
	if len(jobs) > 1 {
		var places []string
		for _, job := range jobs {
			places = append(places, fmt.Sprintf("%s.%s in namespace %s", job.Resource, job.Group, job.Namespace))
		}
		slices.Sort(places)
		return fleetlist.Job{}, fmt.Errorf("%s has several jobs named %s: %s. Choose one with --namespace, or add its group to its type", workspace, name.name, strings.Join(places, ", "))
	}
	return jobs[0], nil
}

func (t terminal) orderStop(ctx context.Context, ws *workspace, job fleetlist.Job, options stopOptions) (*workload.JobStop, error) {
	stop := &workload.JobStop{ObjectMeta: metav1.ObjectMeta{Name: protocol.JobStopName(job.Workspace, job.Name, job.UID)}}
	_, err := ws.createOrUpdate(ctx, stop, func() error { return fillInStop(stop, job, options) })
	return stop, err
}

// fillInStop takes the job's JobStop, which has no UID if it is new.
func fillInStop(stop *workload.JobStop, job fleetlist.Job, options stopOptions) error {
	isFinal := stop.UID != "" && stop.Spec.Requeue == nil
	// A result that is not a cluster's is one that the job's owner could have written, and could take back.
	hasEnded := job.Cluster != "" && (job.State == protocol.JobComplete || job.State == protocol.JobFailed)
	switch {
	case isFinal && options.requeue:
		return errors.New("the job was stopped for good, and cannot be requeued")
	case isFinal:
		return nil
	case hasEnded:
		return fmt.Errorf("the job has already ended, as %s", job.State)
	case options.requeue && job.Run == nil:
		return fmt.Errorf("the job is %s, and has no run to send back to its queue", job.State)
	}
	stop.Spec = workload.JobStopSpec{Job: job.Source, Reason: options.reason}
	if options.requeue {
		stop.Spec.Requeue = job.Run
	}
	return nil
}

// awaitStop always waits for the hub to have seen the order, since one that lacks the right to read it never would.
func (t terminal) awaitStop(ctx context.Context, ws *workspace, stop *workload.JobStop, untilStopped bool) error {
	err := t.waitFor(ctx, func() (string, error) {
		switch err := ws.Get(ctx, client.ObjectKeyFromObject(stop), stop); {
		case err != nil:
			return "", err
		case stop.Status.ObservedGeneration < stop.Generation:
			return fmt.Sprintf("the hub to see the order; after an upgrade, '%s init' gives it that right", plugin), nil
		case untilStopped && stop.Status.Phase != workload.PhaseStopped:
			return "the job's pods to stop", nil
		}
		return "", nil
	})
	if err != nil {
		return fmt.Errorf("%w\nThe order stays in force, as the JobStop %s.", err, stop.Name)
	}
	return nil
}

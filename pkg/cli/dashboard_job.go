package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/dashboard"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

// find returns a tenant's job. With ErrGone it still returns the name.
func (s *dashboardSource) find(ctx context.Context, ref dashboard.JobRef) (jobName, *unstructured.Unstructured, error) {
	name, err := parseJobName(ref.Type + "/" + ref.Name)
	if err != nil {
		return name, nil, err
	}
	name.namespace = ref.Namespace
	if name.kind.builtIn == nil {
		served, err := s.ws.findCustomType(name.kind.Kind)
		if _, isUnserved := errors.AsType[noSuchType](err); isUnserved {
			return name, nil, dashboard.ErrGone
		} else if err != nil {
			return name, nil, err
		}
		name.kind = served
	}
	job, err := s.ws.findJob(ctx, name)
	_, isMissing := errors.AsType[noSuchJob](err)
	if isMissing || err == nil && job.GetUID() != ref.UID {
		return name, nil, dashboard.ErrGone
	}
	return name, job, err
}

// findInFleet is find for the provider.
func (s *dashboardSource) findInFleet(ctx context.Context, t terminal, ref dashboard.JobRef) (fleetlist.Job, error) {
	jobs, err := fromHub(ctx, s, func() ([]fleetlist.Job, error) {
		return t.fleetJobs(ctx, s.ws, relay.FleetQuery{Workspace: ref.Workspace, Namespace: ref.Namespace, Name: ref.Name})
	})
	if err != nil {
		return fleetlist.Job{}, err
	}
	i := slices.IndexFunc(jobs, func(job fleetlist.Job) bool { return job.UID == ref.UID })
	if i < 0 {
		return fleetlist.Job{}, dashboard.ErrGone
	}
	return jobs[i], nil
}

func (s *dashboardSource) Job(ctx context.Context, warn dashboard.Warn, ref dashboard.JobRef) (dashboard.Job, error) {
	env := s.silent(warn)
	if s.viewer.IsProvider {
		job, err := s.findInFleet(ctx, env.terminal, ref)
		return dashboard.Job{Job: job}, err
	}
	name, object, err := s.find(ctx, ref)
	if err != nil {
		return dashboard.Job{}, err
	}
	summary := summarizeJob(name.kind, object)
	env.addExplanation(ctx, s.ws, name, &summary)

	var events corev1.EventList
	if err := s.ws.List(ctx, &events, client.InNamespace(name.namespace), client.MatchingFields{"involvedObject.uid": string(ref.UID)}); err != nil {
		env.warn("its events cannot be read: %v", err)
	}
	object.SetManagedFields(nil)
	manifest, err := yaml.Marshal(object.Object)
	// As in explain, the last stop stands apart from the reason.
	listed := summary.asListed()
	listed.Reason, listed.Message = summary.Reason, summary.Message
	return dashboard.Job{
		Job: listed, Explanation: summary.Explanation, LastStop: summary.LastStop, LastFailure: summary.LastFailure,
		IsPaused: summary.State == protocol.JobSuspended || summary.Reason == kueue.WorkloadDeactivated || summary.Reason == reasonSuspended,
		Events:   events.Items, Manifest: string(manifest),
	}, err
}

func (s *dashboardSource) Pods(ctx context.Context, warn dashboard.Warn, ref dashboard.JobRef) ([][]string, error) {
	name, job, err := s.find(ctx, ref)
	if err != nil || summarizeJob(name.kind, job).Target == "" {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	pods, err := s.silent(warn).fetchPods(ctx, s.ws, name, relay.Query{})
	if onNoCluster(err) {
		return nil, nil
	}
	return podRows(name.kind, pods, true), err
}

func (s *dashboardSource) Logs(ctx context.Context, ref dashboard.JobRef, choice dashboard.LogChoice, text, notes io.Writer) error {
	options := &logsOptions{
		podChoice: podChoice{pod: choice.Pod, index: anyIndex, jobIndex: anyIndex},
		run:       choice.Run, tail: choice.Tail, follow: true, allContainers: choice.Pod != "",
	}
	query, err := options.query()
	if err != nil {
		return err
	}
	env := s.silent(nil)
	env.Out, env.ErrOut = text, notes
	reader := &logReader{
		environment: env, ws: s.ws, asked: query, query: query, run: options.run, choosesPrefix: true,
		printer: &logPrinter{terminal: env.terminal, escape: true},
	}
	var job *unstructured.Unstructured
	reader.name, job, err = s.find(ctx, ref)
	if errors.Is(err, dashboard.ErrGone) {
		reader.job.UID = ref.UID
		return reader.fallBack(ctx, errors.New("the job is gone, and the history has none of its logs"))
	}
	if err == nil {
		err = reader.prepare(job, options)
	}
	if err != nil {
		return err
	}
	return reader.show(ctx)
}

func (s *dashboardSource) SetPaused(ctx context.Context, ref dashboard.JobRef, paused bool) error {
	name, job, err := s.find(ctx, ref)
	if err != nil {
		return err
	}
	return s.silent(nil).setJobPaused(ctx, s.ws, name, job, paused)
}

func (s *dashboardSource) Delete(ctx context.Context, ref dashboard.JobRef) error {
	_, job, err := s.find(ctx, ref)
	if err != nil {
		return err
	}
	return s.ws.Delete(ctx, job, client.Preconditions{UID: &ref.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func (s *dashboardSource) Stop(ctx context.Context, ref dashboard.JobRef, reason string, requeue bool) error {
	options := stopOptions{workspace: ref.Workspace, reason: reason, requeue: requeue}
	if err := options.complete(); err != nil {
		return err
	}
	env := s.silent(nil)
	job, err := s.findInFleet(ctx, env.terminal, ref)
	if err != nil {
		return err
	}
	stop, err := env.orderStop(ctx, s.ws, job, options)
	if err != nil {
		return err
	}
	return env.awaitStop(ctx, s.ws, stop, false)
}

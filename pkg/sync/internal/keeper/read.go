package keeper

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	maxLines = 1000
	// maxRead keeps a container that floods its log from keeping the syncer busy.
	maxRead = 32 << 20
	// lookTimeout bounds all the requests about one pod, apart from the logs that are followed.
	lookTimeout = 15 * time.Second
	// maxFollowTime bounds those, for a pod that takes long to stop. maxFollowing bounds their number.
	maxFollowTime = 15 * time.Minute
	maxFollowing  = 512
)

// look reads what is due of one pod, and opens what is to be followed.
func (k *Keeper) look(a *workload.Assignment, job *jobLogs, logs *podLogs, name string) {
	logs.looking.Lock()
	defer logs.looking.Unlock()
	k.mu.Lock()
	s, turns := logs.sign, k.calmTurns
	logs.isQueued = false
	if !s.isFinished {
		turns = k.urgentTurns
	}
	k.mu.Unlock()

	turns <- struct{}{}
	err := k.readPod(a, logs, name, s.isEnding)
	<-turns
	if client.IgnoreNotFound(err) != nil && k.ctx.Err() == nil {
		ctrl.LoggerFrom(k.ctx).Info("Cannot keep a pod's log", "namespace", a.Status.Namespace, "pod", name, "reason", err.Error())
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil && logs.sign == s {
		// The pod's next change, or its job's stop, tries again.
		logs.sign = sign{}
	}
	k.waiting--
	if job.opening--; job.opening == 0 && !job.stopSince.IsZero() {
		k.Wake(a.Name)
	}
}

func (k *Keeper) readPod(a *workload.Assignment, logs *podLogs, name string, isEnding bool) error {
	ctx, cancel := context.WithTimeout(k.ctx, lookTimeout)
	defer cancel()
	pod, err := k.Pods.Pods(a.Status.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || pod.Labels[workload.AssignmentLabel] != a.Name {
		return err
	}
	var errs []error
	for _, r := range due(pod, isEnding || pod.DeletionTimestamp != nil) {
		if logs.taken[r.instance] {
			continue
		}
		if r.follow && k.takeFollowing() {
			err = k.follow(ctx, logs.ended, a, pod, r)
		} else {
			r.follow = false
			err = k.readOnce(ctx, a, pod, r)
		}
		logs.taken[r.instance] = err == nil && !r.mayHaveRestarted
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (k *Keeper) takeFollowing() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.following >= maxFollowing {
		return false
	}
	k.following++
	return true
}

func (k *Keeper) giveFollowing() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.following--
}

func (k *Keeper) open(ctx context.Context, pod *corev1.Pod, r reading) (io.ReadCloser, error) {
	options := &corev1.PodLogOptions{Container: r.container, Previous: r.previous, Follow: r.follow, Timestamps: true, TailLines: new(int64(maxLines))}
	return k.Pods.Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
}

func (k *Keeper) readOnce(ctx context.Context, a *workload.Assignment, pod *corev1.Pod, r reading) error {
	log, err := k.open(ctx, pod, r)
	if err != nil {
		return err
	}
	return k.keep(log, describe(a, pod, r))
}

// follow returns once the log is open, or the first context ends. It reads on until the log or the second does.
func (k *Keeper) follow(opening, ended context.Context, a *workload.Assignment, pod *corev1.Pod, r reading) error {
	ctx, cancel := context.WithTimeout(k.ctx, maxFollowTime)
	context.AfterFunc(ctx, k.giveFollowing)
	outlastOpening := context.AfterFunc(opening, cancel)
	log, err := k.open(ctx, pod, r)
	if outlastOpening(); err != nil {
		cancel()
		return err
	}
	go func() {
		defer cancel()
		defer context.AfterFunc(ended, cancel)()
		// However it ends, what has come is all that there will be.
		_ = k.keep(log, describe(a, pod, r))
	}()
	return nil
}

// keep reads a log, and closes it.
func (k *Keeper) keep(log io.ReadCloser, kept history.KeptLog) error {
	last := &tail{limit: history.MaxContainerLog}
	_, err := io.Copy(last, io.LimitReader(log, maxRead))
	kept.Text, kept.IsCut = last.end()
	kept.IsCut = kept.IsCut || bytes.Count(kept.Text, []byte("\n")) >= maxLines
	if kept.IsCut || hasTimestamp(kept.Text) {
		k.outbox.add(kept)
	}
	return errors.Join(err, log.Close())
}

// hasTimestamp is false for an empty log, and for a kubelet's complaint that the container is gone.
func hasTimestamp(text []byte) (found bool) {
	// Reading from memory does not fail.
	_ = relay.SplitLines(bytes.NewReader(text), time.Time{}, func(stamp time.Time, _ []byte) { found = found || !stamp.IsZero() })
	return found
}

func describe(a *workload.Assignment, pod *corev1.Pod, r reading) history.KeptLog {
	return history.KeptLog{
		JobID: protocol.JobID(a.Spec.Source.Workspace, a.Spec.Source.UID),
		Run:   history.RunID{Attempt: a.Spec.Attempt, Number: a.Status.StartedRun},
		Pod:   pod.Name, PodUID: pod.UID, PodCreated: pod.CreationTimestamp.Time, PodPlace: protocol.PlaceOf(pod),
		Container: r.container, IsDefault: r.container == protocol.DefaultContainer(pod), Restarts: r.restarts, ExitCode: r.exitCode,
	}
}

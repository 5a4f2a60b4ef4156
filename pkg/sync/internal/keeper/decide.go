package keeper

import (
	"bytes"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// sign is what a cached pod shows of its logs' ends. Each new sign is worth a look at the whole pod, and the zero sign is not.
type sign struct {
	// exits names the containers that have failed, and when.
	exits string
	// isFinished is for a pod whose containers have all ended, and isEnding for one that is being stopped.
	isFinished, isEnding bool
}

// signOf takes a trimmed pod, whose status has only the containers that wait or have failed.
func signOf(pod *corev1.Pod, isJobStopping bool) sign {
	s := sign{isFinished: cluster.Finished(pod)}
	s.isEnding = !s.isFinished && pod.Spec.NodeName != "" && (isJobStopping || pod.DeletionTimestamp != nil)
	for _, status := range pod.Status.ContainerStatuses {
		if exit := status.State.Terminated; exit != nil {
			s.exits += fmt.Sprint(status.Name, exit.ContainerID, exit.FinishedAt.Unix(), " ")
		} else if status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff" {
			// Only this shows of a sidecar that fails.
			s.exits += status.Name + " "
		}
	}
	return s
}

// instance is a container between two restarts.
type instance struct {
	container string
	restarts  int32
}

// reading is one request for a log.
type reading struct {
	instance
	exitCode int32
	// previous is the log from before the last restart. follow goes on until the container ends.
	previous, follow bool
	// mayHaveRestarted is for a container that the kubelet may have started again since its status was written. What
	// is read may then be the next instance's log, so it is read once more later.
	mayHaveRestarted bool
}

// The exit codes of a container that SIGKILL or SIGTERM has ended.
var exitCodesOfAStop = []int32{137, 143}

// due returns what is worth keeping of a whole pod: each failure and, if the pod has ended or is ending, the rest. Of the
// init containers that did their work it keeps nothing.
func due(pod *corev1.Pod, isEnding bool) (readings []reading) {
	isFinished := cluster.Finished(pod)
	for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		isInit := i < len(pod.Status.InitContainerStatuses)
		now := instance{status.Name, status.RestartCount}
		if last := status.LastTerminationState.Terminated; last != nil && last.ExitCode != 0 {
			failed := reading{instance: now, exitCode: last.ExitCode, previous: true}
			// The count goes up only when the next instance starts.
			if status.State.Waiting == nil {
				failed.restarts--
			}
			readings = append(readings, failed)
		}

		exit := status.State.Terminated
		switch {
		case status.State.Running != nil && (isEnding || isFinished):
			readings = append(readings, reading{instance: now, follow: !isFinished})
		case exit == nil:
		case exit.ExitCode != 0 && !wasStopped(pod, exit, isInit):
			readings = append(readings, reading{instance: now, exitCode: exit.ExitCode, mayHaveRestarted: !isFinished && !isEnding})
		case (isEnding || isFinished) && (!isInit || exit.ExitCode != 0):
			readings = append(readings, reading{instance: now})
		}
	}
	return readings
}

// wasStopped finds a container that was ended with its pod: by a deletion or, for a sidecar, by the end of the others.
func wasStopped(pod *corev1.Pod, exit *corev1.ContainerStateTerminated, isInit bool) bool {
	isSignalled := slices.Contains(exitCodesOfAStop, exit.ExitCode) && exit.Reason != "OOMKilled"
	return isSignalled && (pod.DeletionTimestamp != nil || isInit && pod.Status.Phase == corev1.PodSucceeded)
}

// tail keeps the last bytes that are written to it.
type tail struct {
	limit int
	text  []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.text = append(t.text, data...)
	if len(t.text) > 4*t.limit {
		// One byte more shows that there was more, and whether a line ends there.
		t.text = t.text[:copy(t.text, t.text[len(t.text)-t.limit-1:])]
	}
	return len(data), nil
}

// end returns at most the limit, from the start of a line unless the last is longer than that.
func (t *tail) end() (text []byte, isCut bool) {
	if len(t.text) <= t.limit {
		return t.text, false
	}
	window := t.text[len(t.text)-t.limit-1:]
	if _, lines, _ := bytes.Cut(window, []byte("\n")); len(lines) > 0 {
		return bytes.Clone(lines), true
	}
	return bytes.Clone(window[1:]), true
}

package job

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// progressInterval is how often a job's progress is reported at most. Each report costs kcp a write of the
// Assignment and one of the tenant's job, and a job with many pods changes all the time.
const progressInterval = time.Second

// report is a write of an Assignment's status.
type report struct {
	at time.Time
	// hadBegun is true if the job's own status showed pods by then.
	hadBegun bool
}

func (s *snapshot) newReport() report {
	return report{at: s.now, hadBegun: s.hasBegun()}
}

func (s *snapshot) hasBegun() bool {
	if s.job == nil {
		return false
	}
	// A status that is malformed shows none.
	progress, _ := s.kind.Progress(s.job)
	return progress.Begun
}

// delayOf returns how much longer a status may wait for more changes. A job's first pods, its end, and all that
// moves quota or tells of trouble go at once.
func (s *snapshot) delayOf(status workload.AssignmentStatus) time.Duration {
	reported, last := s.assignment.Status, s.memory.lastReport
	if status.Phase != workload.PhaseRunning || protocol.SameStatus(status, reported) || !last.hadBegun && s.hasBegun() {
		return 0
	}
	status.ObjectStatus = reported.ObjectStatus
	status.Events = reported.Events
	status.PendingPod = reported.PendingPod
	status.PodsReadyRun = reported.PodsReadyRun
	if !protocol.SameStatus(status, reported) {
		return 0
	}
	return max(0, progressInterval-s.now.Sub(last.at))
}

// differOnlyInStatus takes two versions of one job.
func differOnlyInStatus(a, b *unstructured.Unstructured) bool {
	sameSpec := a.GetGeneration() == b.GetGeneration() && b.GetDeletionTimestamp() == nil
	return sameSpec && maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

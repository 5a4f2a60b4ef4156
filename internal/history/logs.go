package history

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/protocol"
)

// The limits of kept logs, in bytes.
const (
	MaxContainerLog = 64 << 10
	MaxJobLogs      = 4 << 20
)

// KeptLog is the end of what one container logged between two restarts. It is stored as JSON, so fields are only ever added.
type KeptLog struct {
	JobID string `json:"jobID"`
	Run   RunID  `json:"of"`

	Pod        string    `json:"pod"`
	PodUID     types.UID `json:"podUID"`
	PodCreated time.Time `json:"podCreated"`
	protocol.PodPlace
	Container string `json:"container"`
	// IsDefault marks the container that logs reads unless another is chosen.
	IsDefault bool `json:"default,omitempty"`
	// Restarts counts those that came before.
	Restarts int32 `json:"restarts,omitempty"`
	// ExitCode is 0 unless the container failed. Being stopped is no failure.
	ExitCode int32 `json:"exitCode,omitempty"`

	// IsCut means that earlier lines are missing.
	IsCut bool `json:"cut,omitempty"`
	// Text has a timestamp before each line, as the kubelet gives it.
	Text []byte `json:"text,omitempty"`
}

// Compare orders a run's logs as they are printed.
func (l KeptLog) Compare(other KeptLog) int {
	return cmp.Or(l.PodPlace.Compare(other.PodPlace), l.PodCreated.Compare(other.PodCreated),
		cmp.Compare(l.Pod, other.Pod), cmp.Compare(l.Container, other.Container), cmp.Compare(l.Restarts, other.Restarts))
}

// LogsQuery asks for the logs of one run of a job.
type LogsQuery struct {
	// UID is empty for the latest job that has had the name.
	UID types.UID `json:"uid,omitempty"`
	// Run is a number from 1, or an attempt and a run within it, such as 2.1. It is empty for the latest that has logs.
	Run string `json:"run,omitempty"`
}

var runChoice = regexp.MustCompile(`^([1-9]\d{0,8}(\.[1-9]\d{0,8})?)?$`)

// Validate says what is wrong with a query.
func (q LogsQuery) Validate() error {
	if !runChoice.MatchString(q.Run) {
		return errors.New("--run counts a job's runs from 1. It also takes one as history shows it, such as 1.2")
	}
	return nil
}

// NumberedRun is a run, and its place among all the runs of its job, from 1.
type NumberedRun struct {
	RunID
	Place int `json:"place"`
}

// Logs answers a LogsQuery.
type Logs struct {
	// AreKept is false if the hub takes no new logs.
	AreKept bool `json:"areKept"`
	// Runs counts the job's runs. It is 0 for a job that the history does not have.
	Runs int `json:"runs"`
	// WithLogs lists the places of the runs that have some.
	WithLogs []int `json:"withLogs,omitempty"`
	// Run is zero if the job has no such run.
	Run   NumberedRun `json:"run,omitzero"`
	Items []KeptLog   `json:"items,omitempty"`
}

// ChooseLogs picks, of a story's logs, those of the run that a valid query asks for.
func (s *Story) ChooseLogs(query LogsQuery, kept []KeptLog) Logs {
	answer := Logs{Runs: s.EarlierRuns + len(s.Runs)}
	for i, run := range s.Runs {
		numbered := NumberedRun{run.RunID, s.EarlierRuns + i + 1}
		logs := slices.DeleteFunc(slices.Clone(kept), func(log KeptLog) bool { return log.Run != run.RunID })
		if len(logs) > 0 {
			answer.WithLogs = append(answer.WithLogs, numbered.Place)
		}
		isNamed := query.Run == strconv.Itoa(numbered.Place) || query.Run == fmt.Sprintf("%d.%d", run.Attempt, run.Number)
		if isNamed || query.Run == "" && len(logs) > 0 {
			answer.Run, answer.Items = numbered, logs
		}
	}
	slices.SortFunc(answer.Items, KeptLog.Compare)
	return answer
}

// HasRun reports whether the story remembers a run. A cluster may add logs only to the runs that it was given.
func (s *Story) HasRun(id RunID) bool {
	_, found := s.findRun(id)
	return found
}

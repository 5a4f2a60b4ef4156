package relay

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
)

// Query is the tenant's one message. It can only narrow what the invitation allows.
type Query struct {
	// These choose pods. Each is empty for any. ReplicatedJob also names a role of a declared kind.
	Pod           string `json:"pod,omitempty"`
	Index         string `json:"index,omitempty"`
	ReplicatedJob string `json:"replicatedJob,omitempty"`
	JobIndex      string `json:"jobIndex,omitempty"`

	// Container is empty for each pod's default.
	Container     string `json:"container,omitempty"`
	AllContainers bool   `json:"allContainers,omitempty"`

	Follow   bool `json:"follow,omitempty"`
	Previous bool `json:"previous,omitempty"`
	// Tail applies to the pods that exist at the start.
	Tail *int64 `json:"tail,omitempty"`
	// Since counts back from the cluster's clock.
	Since     time.Duration `json:"since,omitempty"`
	SinceTime time.Time     `json:"sinceTime,omitzero"`
	// Resume holds, by SourceKey, how far an earlier stream got.
	Resume map[string]Cursor `json:"resume,omitempty"`
}

// Takes reports whether the query chooses a pod.
func (q *Query) Takes(pod string, place protocol.PodPlace) bool {
	differs := func(wanted, got string) bool { return wanted != "" && wanted != got }
	isElsewhere := differs(q.ReplicatedJob, place.Role) || differs(q.JobIndex, place.JobIndex) || differs(q.Index, place.Index)
	return !isElsewhere && !differs(q.Pod, pod)
}

// ChoosePods keeps, in place, the pods that the query asks for: by index, and oldest first.
func (q *Query) ChoosePods(pods []*corev1.Pod) []*corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !q.Takes(pod.Name, protocol.PlaceOf(pod)) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(protocol.PlaceOf(a).Compare(protocol.PlaceOf(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// Frame is one of the syncer's messages. At most one field is set, and none in a sign of life.
type Frame struct {
	// ResumeSince comes before any line. It replaces Tail, Since and SinceTime in a query that resumes this one.
	ResumeSince *time.Time        `json:"resumeSince,omitempty"`
	Line        *Line             `json:"line,omitempty"`
	Pod         *corev1.Pod       `json:"pod,omitempty"`
	News        *News             `json:"news,omitempty"`
	Kept        []history.KeptLog `json:"kept,omitempty"`
	// Opened is the last frame before another protocol.
	Opened *Opened `json:"opened,omitempty"`
	// Notice tells the user of something that does not end the stream.
	Notice string `json:"notice,omitempty"`
	// End is the last frame. A stream that closes without it was cut short.
	End *End `json:"end,omitempty"`
}

// Line is a line of a log, with its line break, or a piece of a long one.
type Line struct {
	Pod       string    `json:"pod"`
	Container string    `json:"container"`
	Time      time.Time `json:"time"`
	Text      []byte    `json:"text"`
}

// End says how a stream ended.
type End struct {
	// Error is empty if all went well.
	Error string `json:"error,omitempty"`
	// Status is the HTTP status that fits the error, if one does. It is StatusNoPods if the pods that were asked for do not exist.
	Status int `json:"status,omitempty"`
	// Interrupted means that a followed job has left the cluster unfinished, and may run again.
	Interrupted bool `json:"interrupted,omitempty"`
}

// StatusNoPods tells a reader that only the history can have the logs.
const StatusNoPods = http.StatusGone

// EndWith returns the End for an error, which may be nil.
func EndWith(err error) *End {
	if err == nil {
		return &End{}
	}
	return &End{Error: err.Error(), Status: StatusOf(err)}
}

// Err returns nil or a Refusal.
func (e *End) Err() error {
	if e.Error == "" {
		return nil
	}
	return &Refusal{Status: cmp.Or(e.Status, http.StatusBadGateway), Message: e.Error}
}

// SourceKey names one container's log.
func SourceKey(pod, container string) string { return pod + "/" + container }

// Cursor is a place in one container's log. A time is not enough, as lines can share one.
type Cursor struct {
	Time time.Time `json:"time"`
	// Lines counts the lines of that time that come before the place.
	Lines int `json:"lines"`
}

// Advance moves the cursor past a line. A container's two outputs can be a little out of order, and
// the cursor never goes back.
func (c *Cursor) Advance(line time.Time) {
	switch {
	case line.After(c.Time):
		*c = Cursor{Time: line, Lines: 1}
	case line.Equal(c.Time):
		c.Lines++
	}
}

// Skipper returns a function that is shown a log's lines in order, and reports true for those
// before the cursor.
func (c Cursor) Skipper() func(line time.Time) bool {
	skipping := true
	return func(line time.Time) bool {
		if line.Equal(c.Time) {
			c.Lines--
		}
		skipping = skipping && !line.After(c.Time) && c.Lines >= 0
		return skipping
	}
}

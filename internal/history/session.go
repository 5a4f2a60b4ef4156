package history

import (
	"fmt"
	"strings"
	"time"
)

// The actions of the moments that tell of a session.
const (
	ActionSessionOpened = "SessionOpened"
	ActionSessionClosed = "SessionClosed"
)

// MaxSessions is how many of a job's latest sessions its timeline has.
const MaxSessions = 500

// Session is one exec, attach or port-forward in a job's pod. It is stored as JSON, so fields are only ever added.
type Session struct {
	ID    string `json:"id"`
	JobID string `json:"jobID"`
	Run   RunID  `json:"of"`
	User  string `json:"user"`
	// Action is the pod's subresource.
	Action    string   `json:"action"`
	Pod       string   `json:"pod"`
	Container string   `json:"container,omitempty"`
	Command   []string `json:"command,omitempty"`

	Opened time.Time `json:"opened"`
	// Closed is zero while it lasts, and for good if its hub crashed. Why is a word.
	Closed time.Time `json:"closed,omitzero"`
	Why    string    `json:"why,omitempty"`
}

// Moments returns the session's part of a timeline.
func (s Session) Moments() []Moment {
	place := "pod " + s.Pod
	if s.Container != "" {
		place = fmt.Sprintf("container %s of pod %s", s.Container, s.Pod)
	}
	detail := fmt.Sprintf("By %s, in %s.", s.User, place)
	if len(s.Command) > 0 {
		detail = fmt.Sprintf("By %s, in %s: %s", s.User, place, strings.Join(s.Command, " "))
	}
	moments := []Moment{{Event: Event{Time: s.Opened, Action: ActionSessionOpened, Cause: s.Action, Detail: detail}, Run: s.Run, User: s.User}}
	if s.Closed.IsZero() {
		return moments
	}
	detail = fmt.Sprintf("The %s of %s, after %s.", s.Action, s.User, s.Closed.Sub(s.Opened).Round(time.Second))
	return append(moments, Moment{Event: Event{Time: s.Closed, Action: ActionSessionClosed, Cause: s.Why, Detail: detail}, Run: s.Run, User: s.User})
}

package queue

import (
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Engine is the ledger of waiting and admitted jobs. It is not safe for concurrent use.
type Engine struct{}

func New(Options) *Engine                                     { return &Engine{} }
func (e *Engine) Configure(Config)                            {}
func (e *Engine) SetTarget(Target)                            {}
func (e *Engine) RemoveTarget(name string)                    {}
func (e *Engine) Submit(Job)                                  {}
func (e *Engine) Hold(Job, Reservation)                       {}
func (e *Engine) Remove(id string)                            {}
func (e *Engine) Schedule(now time.Time) Result               { return Result{} }
func (e *Engine) Why(id string) (Wait, bool)                  { return Wait{}, false }
func (e *Engine) QueueStatus(name string) (QueueStatus, bool) { return QueueStatus{}, false }
func (e *Engine) CheckCohort(name string) Findings            { return Findings{} }
func CheckFlavor(*kueue.ResourceFlavor) Findings              { return Findings{} }
func CheckLocalQueue(*kueue.LocalQueue) Findings              { return Findings{} }

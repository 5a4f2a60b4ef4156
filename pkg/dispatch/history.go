package dispatch

import (
	"context"
	"slices"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// recorder is the hub's history. Only Submitters may block, and no controller calls that.
type recorder interface {
	IsOn() bool
	Lead(term string)
	Record(history.Entry)
	Recover(census func() []history.Entry)
	Submitters(ctx context.Context, ids []string) map[string]string
}

// publisher is the board, as the job controller sees it. A leader's tells the chronicle and the pacer too.
type publisher struct{ *hub }

func (p publisher) Publish(key tenant.JobKey, after *standing.Standing) {
	if !p.leads() {
		p.standings.Publish(key, after)
		return
	}
	before := p.standings.Of(key)
	if standing.IsMilestone(before, after) {
		p.pacer.Reached(key)
	}
	// The story begins before the mirror can add to it.
	p.chronicle.StandingChanged(key, before, after, func() []*workload.Assignment { return p.ledger.Of(nil, key.Source()) })
	p.standings.Publish(key, after)
}

func (p publisher) HasFinished(key tenant.JobKey) bool { return p.standings.HasFinished(key) }

func (h *hub) census() []history.Entry {
	ofJobs := slices.DeleteFunc(h.ledger.All(), func(a *workload.Assignment) bool { return !h.kinds.IsJob(a) })
	return h.chronicle.Census(h.standings.All(), ofJobs)
}

package dashboard

import (
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

// askedPeriod is kept as it was typed, such as 7d, so that a question stays the same as time passes.
type askedPeriod struct{ Since, Until string }

func (p askedPeriod) at(now time.Time) (history.Period, error) {
	return accounts.ParsePeriod(accounts.Bound{Name: "the period's start", Text: p.Since}, accounts.Bound{Name: "the period's end", Text: p.Until}, now)
}

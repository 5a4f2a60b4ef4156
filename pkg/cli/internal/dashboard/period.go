package dashboard

import (
	"errors"
	"fmt"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

// askedPeriod is kept as it was typed, such as 7d, so that a question stays the same as time passes.
type askedPeriod struct{ Since, Until string }

func (p askedPeriod) at(now time.Time) (period history.Period, err error) {
	if period.Since, err = accounts.ParseTime(p.Since, now); err != nil {
		return period, fmt.Errorf("for the period's start, %w", err)
	}
	if period.Until, err = accounts.ParseTime(p.Until, now); err != nil {
		return period, fmt.Errorf("for the period's end, %w", err)
	}
	if !period.Until.IsZero() && !period.Since.Before(period.Until) {
		return period, errors.New("the period must end after it starts")
	}
	return period, nil
}

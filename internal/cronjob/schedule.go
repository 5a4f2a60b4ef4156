package cronjob

import (
	"strings"
	"time"
	_ "time/tzdata" // The image has no time zone database.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/jobferry/jobferry/internal/protocol"
)

// Schedule is the times at which a CronJob fires. Kubernetes uses the same library, so the two agree on the syntax,
// and on the hours that daylight saving skips and repeats.
type Schedule struct {
	times cron.Schedule
	zone  *time.Location
}

func parseSchedule(text string, zoneName *string, path *field.Path) (Schedule, field.ErrorList) {
	var errs field.ErrorList
	s := Schedule{zone: time.UTC}
	if zoneName != nil {
		var err error
		s.zone, err = time.LoadLocation(*zoneName)
		// The library takes these two for UTC and for the machine's own zone.
		if err != nil || *zoneName == "" || strings.EqualFold(*zoneName, "Local") {
			errs = append(errs, field.Invalid(path.Child("timeZone"), protocol.Shorten(*zoneName), "unknown time zone; use a name from the IANA database, such as Europe/Berlin"))
		}
	}

	invalid := func(detail string) (Schedule, field.ErrorList) {
		return s, append(errs, field.Invalid(path.Child("schedule"), protocol.Shorten(text), protocol.Shorten(detail)))
	}
	if text == "" {
		return s, append(errs, field.Required(path.Child("schedule"), ""))
	}
	if strings.Contains(text, "TZ") {
		return invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
	}
	var err error
	if s.times, err = cron.ParseStandard(text); err != nil {
		return invalid(err.Error() + `; write it like "30 2 * * *" or "@daily"`)
	}
	// The library takes a lone comma for a field that nothing matches, and then searches five years for each next time.
	if fields, hasFields := s.times.(*cron.SpecSchedule); hasFields && min(fields.Minute, fields.Hour, fields.Dom, fields.Month, fields.Dow) == 0 {
		return invalid(`a field has no value; write "*" for any`)
	}
	// Two times in one minute would give their Jobs the same name.
	if every, isInterval := s.times.(cron.ConstantDelaySchedule); isInterval {
		s.times = cron.Every(max(every.Delay, time.Minute))
	}
	return s, errs
}

// Next returns the first time after one that the schedule has fired at, or begun at. It is zero if there is none in five years.
func (s Schedule) Next(after time.Time) time.Time {
	return s.times.Next(after.In(s.zone))
}

// Latest returns the last time that is after since and not after now, or zero. It takes no longer for years than for hours.
func (s Schedule) Latest(since, now time.Time) time.Time {
	if every, isInterval := s.times.(cron.ConstantDelaySchedule); isInterval {
		step := int64(every.Delay / time.Second)
		if passed := (now.Unix() - since.Unix()) / step; passed > 0 {
			return time.Unix(since.Unix()+passed*step, 0).In(s.zone)
		}
		return time.Time{}
	}
	// Every schedule that has a time at all has one in each decade.
	const decade = 10 * 365 * 24 * time.Hour
	for window := time.Minute; ; window *= 2 {
		from := now.Add(-window)
		isWhole := !from.After(since)
		if isWhole {
			from = since
		}
		var latest time.Time
		for next := s.Next(from); hasCome(next, now); next = s.Next(next) {
			latest = next
		}
		if !latest.IsZero() || isWhole || window > decade {
			return latest
		}
	}
}

// HasMoreThan reports whether more than some times lie after since and not after now.
func (s Schedule) HasMoreThan(count int, since, now time.Time) bool {
	for range count + 1 {
		if since = s.Next(since); !hasCome(since, now) {
			return false
		}
	}
	return true
}

func hasCome(at, now time.Time) bool { return !at.IsZero() && !at.After(now) }

package history

import "time"

// Usage is stored as sums over blocks of time, in three lengths. A period is answered from the few longest blocks that
// fill it, so the work depends on the number of accounts and not on that of runs.

const (
	day = 24 * time.Hour
	// longSpan is a multiple of the others, and any such length would do.
	longSpan = 8 * day
	// HoursKept is how long the sums by hour are kept. They are most of the rows.
	HoursKept = 8 * day
)

// spans are the lengths of blocks, the longest first. Each block starts at a multiple of its length since 1970.
var spans = []time.Duration{longSpan, day, time.Hour}

// Block is one stored stretch of time, in seconds.
type Block struct{ Span, Start int64 }

// Sums is usage by block and account.
type Sums map[Bucket]Seconds

// Bucket is the key of one stored sum.
type Bucket struct {
	Block
	Account
}

func floor(t time.Time, span time.Duration) time.Time {
	return time.Unix(t.Unix()-t.Unix()%int64(span.Seconds()), 0).UTC()
}

func ceiling(t time.Time, span time.Duration) time.Time {
	return floor(t.Add(span-time.Nanosecond), span)
}

// Add spreads charges over the blocks of every length.
func (s Sums) Add(charges []Charge, now time.Time) {
	for _, charge := range charges {
		for _, span := range spans {
			from := charge.From
			if span == time.Hour {
				from = latest(from, now.Add(-HoursKept-day))
			}
			for start := floor(from, span); !start.After(charge.Until); start = start.Add(span) {
				if part := charge.During(Period{start, start.Add(span)}); part != (Seconds{}) {
					bucket := Bucket{Block{int64(span.Seconds()), start.Unix()}, charge.Account}
					s[bucket] = s[bucket].Plus(part)
				}
			}
		}
	}
}

// Period includes its start, and not its end.
type Period struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// During returns the part of a charge that falls in a period.
func (c Charge) During(p Period) Seconds {
	if c.Until.Equal(c.From) {
		if c.From.Before(p.Since) || !c.From.Before(p.Until) {
			return Seconds{}
		}
		return c.Seconds
	}
	overlap := earliest(c.Until, p.Until).Sub(latest(c.From, p.Since))
	share := max(0, overlap.Seconds()/c.Until.Sub(c.From).Seconds())
	return Seconds{c.Held * share, c.Borrowed * share, c.Lost * share}
}

// Horizons are the times before which the store has deleted something.
type Horizons struct {
	// Jobs is for the stories that were closed by then, Usage for all sums, and Hours for those by hour.
	Jobs, Usage, Hours time.Time
}

// Widen returns the period that can be answered for one that was asked. Each end moves out to a whole hour or, where
// hours are no longer kept, to a whole day in UTC. The answer ends now at the latest, and begins with what is kept.
func (p Period) Widen(horizons Horizons, now time.Time) Period {
	precision := func(t time.Time) time.Duration {
		if floor(t, day).Before(horizons.Hours) {
			return day
		}
		return time.Hour
	}
	since := latest(p.Since, ceiling(latest(horizons.Usage, time.Unix(0, 0)), day))
	until := now
	if !p.Until.IsZero() {
		until = earliest(ceiling(p.Until, precision(p.Until)), now)
	}
	return Period{earliest(floor(since, precision(since)), until), until}
}

// Range is the blocks of one length that start in an interval, in seconds.
type Range struct{ Span, From, Before int64 }

// Ranges returns the fewest blocks that fill a period which Widen has returned.
func (p Period) Ranges(now time.Time) (ranges []Range) {
	if !p.Since.Before(p.Until) {
		return nil
	}
	until := p.Until
	if !until.Before(now) {
		// Nothing is charged for the future, so the blocks that have begun can be taken whole.
		until = ceiling(now.Add(time.Second), longSpan)
	}
	for at := p.Since; at.Before(until); {
		span := time.Hour
		for _, longer := range spans {
			if floor(at, longer).Equal(at) && !at.Add(longer).After(until) {
				span = longer
				break
			}
		}
		seconds := int64(span.Seconds())
		if last := len(ranges) - 1; last >= 0 && ranges[last].Span == seconds {
			ranges[last].Before += seconds
		} else {
			ranges = append(ranges, Range{seconds, at.Unix(), at.Unix() + seconds})
		}
		at = at.Add(span)
	}
	return ranges
}

// WholeDay returns the start of the day, in UTC, that a time is in.
func WholeDay(t time.Time) time.Time { return floor(t, day) }

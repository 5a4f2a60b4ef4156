package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

const (
	// maxBars bounds a chart. Its last bar then stands for all the rest, whom the CSV has one by one.
	maxBars = 12
	// shortestScale keeps a wait of a second from filling its bar.
	shortestScale = time.Minute
)

// chart compares the values of one dimension, the largest user first.
type chart struct {
	By     history.Dimension
	Shares []share
}

// share is what one team, queue, cluster or user has held of a resource, and how long its jobs waited.
type share struct {
	Name                  string
	Hours, Borrowed, Lost float64
	history.Waiting
	// These are shares of the chart's longest bars.
	OwnEnd, HoursEnd, WaitEnd string
}

func (s share) with(other share) share {
	s.Hours += other.Hours
	s.Borrowed += other.Borrowed
	s.Lost += other.Lost
	s.Waiting = s.Waiting.With(other.Waiting)
	return s
}

// chartOf takes the usage of one resource.
func chartOf(by history.Dimension, held []accounts.UsageItem, waits []accounts.WaitItem) chart {
	sums := map[string]share{}
	add := func(name string, part share) {
		part.Name = name
		sums[name] = part.with(sums[name])
	}
	for _, item := range held {
		add(item.Group[by], share{Hours: item.Hours, Borrowed: item.BorrowedHours, Lost: item.LostHours})
	}
	for _, item := range waits {
		add(item.Group[by], share{Waiting: item.Waiting})
	}
	shares := slices.SortedFunc(maps.Values(sums), func(a, b share) int { return cmp.Or(cmp.Compare(b.Hours, a.Hours), cmp.Compare(a.Name, b.Name)) })
	if len(shares) > maxBars {
		others := share{Name: fmt.Sprintf("%d others", len(shares)-maxBars+1)}
		for _, other := range shares[maxBars-1:] {
			others = others.with(other)
		}
		shares = append(shares[:maxBars-1], others)
	}

	mostHours, longestMean := 0.0, shortestScale.Seconds()
	for _, s := range shares {
		mostHours, longestMean = max(mostHours, s.Hours), max(longestMean, s.MeanSeconds())
	}
	for i := range shares {
		s := &shares[i]
		s.OwnEnd, s.HoursEnd = percent(s.Hours-s.Borrowed, mostHours), percent(s.Hours, mostHours)
		s.WaitEnd = percent(s.MeanSeconds(), longestMean)
	}
	return chart{By: by, Shares: shares}
}

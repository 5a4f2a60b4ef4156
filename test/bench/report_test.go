package main

import (
	"strings"
	"testing"
)

func TestPercentile(t *testing.T) {
	var hundred []float64
	for i := range 100 {
		hundred = append(hundred, float64(100-i))
	}
	for _, c := range []struct {
		values        []float64
		percent, want float64
	}{{[]float64{7}, 99, 7}, {[]float64{3, 1, 2}, 50, 2}, {hundred, 99, 99}, {hundred, 50, 50}, {hundred[:10], 99, 100}} {
		if got := percentile(c.values, c.percent); got != c.want {
			t.Errorf("of %d values, percentile %v is %v, want %v", len(c.values), c.percent, got, c.want)
		}
	}
}

func TestAComparisonIsOfMedians(t *testing.T) {
	roundsOf := func(rates ...float64) *result {
		var all []round
		for _, rate := range rates {
			all = append(all, round{figures: figures{SustainedJobsPerSecond: rate, LifeCPUPerJob: 1000 / rate}})
		}
		return summarize(all)
	}
	var out strings.Builder
	printComparison(&out, "jobferry", roundsOf(10, 100, 8), roundsOf(4, 5, 1), "/builds/kueue")
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"sustained, jobs/s 10.0 (8.0 to 100.0) 4.0 (1.0 to 5.0) 2.5",
		"life, ms 100.0 (10.0 to 125.0) 250.0 (200.0 to 1000.0) 2.5",
		"MultiKueue is the build /builds/kueue",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("it does not say %q:\n%s", want, &out)
		}
	}
	if strings.Contains(got, "burst") {
		t.Errorf("it has a row for a run that was left out:\n%s", &out)
	}
}

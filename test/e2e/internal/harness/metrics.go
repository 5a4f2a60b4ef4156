package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jobferry/jobferry/test/sandbox"
)

// Metric returns the sum of the series that start with a text, such as
// `jobferry_target_ready{target="east"}`, or 0 if the program has none.
func Metric(t testing.TB, address sandbox.Address, prefix string) float64 {
	t.Helper()
	sum, _ := FindMetric(t, address, prefix)
	return sum
}

// FindMetric is Metric for a series whose absence must not pass for 0.
func FindMetric(t testing.TB, address sandbox.Address, prefix string) (sum float64, found bool) {
	t.Helper()
	sum, found, err := scrape(address, prefix, Timeout)
	Must(t, err)
	return sum, found
}

// Leads reports whether the hub or syncer with this metrics address answers, and holds its Lease.
func Leads(address sandbox.Address) bool {
	leading, _, _ := scrape(address, "leader_election_master_status", 2*time.Second)
	return leading > 0
}

func scrape(address sandbox.Address, prefix string, timeout time.Duration) (sum float64, found bool, err error) {
	response, err := (&http.Client{Timeout: timeout}).Get(address.HTTP() + "/metrics")
	if err != nil {
		return 0, false, err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, false, err
	}
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			if err != nil {
				return 0, false, err
			}
			sum += value
			found = true
		}
	}
	return sum, found, nil
}

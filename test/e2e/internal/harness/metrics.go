package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/jobferry/jobferry/test/sandbox"
)

// Metric returns the value of a series, such as `jobferry_target_ready{target="east"}`, or 0 if the
// program has none.
func Metric(t testing.TB, address sandbox.Address, series string) float64 {
	t.Helper()
	response, err := http.Get(address.HTTP() + "/metrics")
	Must(t, err)
	text, err := io.ReadAll(response.Body)
	Must(t, err)
	Must(t, response.Body.Close())
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			number, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			Must(t, err)
			return number
		}
	}
	return 0
}

package fleetlist

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// BriefStart is for a table's cell. It takes nil for a job that does not wait for quota or room.
func BriefStart(start *workload.ExpectedStart, now time.Time) string {
	switch {
	case start == nil:
		return ""
	case start.Time == nil:
		return "<unknown>"
	case start.Certainty == workload.CertaintyBound:
		return "<=" + duration.HumanDuration(max(start.Time.Sub(now), 0))
	default:
		return "~" + duration.HumanDuration(max(start.Time.Sub(now), 0))
	}
}

// DescribeStart is BriefStart in sentences.
func DescribeStart(start *workload.ExpectedStart) string {
	switch {
	case start == nil:
		return ""
	case start.Time == nil:
		return "unknown. " + start.Message
	case start.Certainty == workload.CertaintyBound:
		return fmt.Sprintf("by %s (a bound). %s", start.Time.UTC().Format(time.RFC3339), start.Message)
	default:
		return fmt.Sprintf("about %s (a guess). %s", start.Time.UTC().Format(time.RFC3339), start.Message)
	}
}

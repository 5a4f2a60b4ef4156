package accounts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/jobferry/jobferry/internal/history"
)

// Jobs is what history prints. Scripts read its JSON, so fields are only ever added.
type Jobs struct {
	Items []Job `json:"items"`
	// More is true if there is another page.
	More bool `json:"more"`
	history.Coverage
}

// Job is a story's summary.
type Job struct {
	history.Summary
	// WorkspacePath is the logical cluster name if no path is known.
	WorkspacePath string `json:"workspacePath"`

	pathOf func(string) string
}

// MergeJobs joins the answers for several namespaces, in the hub's order. There must be one at least.
func MergeJobs(answers []history.Jobs) history.Jobs {
	merged := history.Jobs{Coverage: history.Coverage{Began: answers[0].Began}}
	for _, answer := range answers {
		merged.Items = append(merged.Items, answer.Items...)
		merged.More = merged.More || answer.More
		if len(answer.Gaps) > len(merged.Gaps) {
			merged.Gaps = answer.Gaps
		}
	}
	slices.SortFunc(merged.Items, func(a, b history.Summary) int {
		return cmp.Or(cmp.Compare(b.Created.Unix(), a.Created.Unix()), cmp.Compare(b.ID(), a.ID()))
	})
	return merged
}

// Workspaces returns the logical clusters that an answer names.
func Workspaces(jobs history.Jobs) (clusters []string) {
	for _, job := range jobs.Items {
		clusters = append(clusters, job.Workspace)
		for _, moment := range job.Timeline {
			if moment.OtherJob != nil {
				clusters = append(clusters, moment.OtherJob.Workspace)
			}
		}
	}
	return clusters
}

// NewJobs takes a function from a logical cluster to its path.
func NewJobs(jobs history.Jobs, pathOf func(string) string) Jobs {
	report := Jobs{Items: []Job{}, More: jobs.More, Coverage: jobs.Coverage}
	for _, summary := range jobs.Items {
		report.Items = append(report.Items, Job{Summary: summary, WorkspacePath: pathOf(summary.Workspace), pathOf: pathOf})
	}
	return report
}

func nameOf(job history.Job) string { return strings.ToLower(job.Kind) + "/" + job.Name }

// JobRows returns a table with its header.
func JobRows(jobs []Job, withWorkspace, withNamespace bool) (rows [][]string) {
	add := func(workspace, namespace string, cells ...string) {
		if withNamespace {
			cells = slices.Insert(cells, 0, namespace)
		}
		if withWorkspace {
			cells = slices.Insert(cells, 0, workspace)
		}
		rows = append(rows, cells)
	}
	add("WORKSPACE", "NAMESPACE", "NAME", "SUBMITTER", "QUEUE", "CLUSTER", "STATE", "SUBMITTED", "WAITED", "RAN", "RUNS", "REASON")
	for _, job := range jobs {
		var waited, ran string
		if !job.Started.IsZero() {
			waited = duration.HumanDuration(max(0, job.Started.Sub(job.Created)))
			ran = FormatSeconds(job.RunSeconds)
		}
		add(job.WorkspacePath, job.Namespace,
			nameOf(job.Job), job.Submitter, job.Queue, job.Cluster, job.State, Time(job.Created), waited, ran, strconv.Itoa(job.RunCount), job.Reason)
	}
	return rows
}

// Heading returns the labels and values that go above a timeline.
func Heading(job Job) [][2]string {
	fields := [][2]string{
		{"Job", nameOf(job.Job)}, {"Workspace", job.WorkspacePath}, {"Namespace", job.Namespace}, {"UID", string(job.UID)},
		{"Submitter", job.Submitter}, {"State", job.State},
	}
	if job.Queue != "" {
		fields = append(fields, [2]string{"Queue", fmt.Sprintf("%s, with priority %d", job.Queue, job.Priority)})
	}
	if held := DescribeUsed(job.Runs); held != "" {
		fields = append(fields, [2]string{"Held", held})
	}
	if earlier := job.RunCount - len(job.Runs); earlier > 0 {
		fields = append(fields, [2]string{"Left out", fmt.Sprintf("the first %d of its %d runs", earlier, job.RunCount)})
	}
	return fields
}

// DescribeUsed words what some runs have held.
func DescribeUsed(runs []history.Run) string {
	var rows []history.UsageRow
	for _, run := range runs {
		for _, used := range run.Used {
			rows = append(rows, history.UsageRow{Resource: used.Name, Seconds: used.Seconds})
		}
	}
	var parts []string
	for _, row := range history.AddUp(rows) {
		unit, secondsPerHour := unitOf(row.Resource)
		parts = append(parts, fmt.Sprintf("%s %s-hours of %s", FormatHours(row.Held/secondsPerHour), unit, row.Resource))
	}
	return strings.Join(parts, ", ")
}

// TimelineRows returns a table with its header.
func TimelineRows(job Job) [][]string {
	rows := [][]string{{"TIME", "EVENT", "CLUSTER", "RUN", "CAUSE", "DETAIL"}}
	for _, moment := range job.Timeline {
		var run string
		if moment.Run.Attempt > 0 {
			run = fmt.Sprintf("%d.%d", moment.Run.Attempt, moment.Run.Number)
		}
		rows = append(rows, []string{Time(moment.Time), moment.Action, moment.Run.Cluster, run, moment.Cause, job.DetailOf(moment)})
	}
	return rows
}

// DetailOf names the other job of a preemption, if the reader may know of it.
func (j Job) DetailOf(moment history.Moment) string {
	other := "a job that is not shown here"
	if o := moment.OtherJob; o != nil {
		other = fmt.Sprintf("%s in namespace %s of %s", nameOf(*o), o.Namespace, j.pathOf(o.Workspace))
	}
	switch moment.Action {
	case history.ActionPreempted:
		return fmt.Sprintf("By %s. %s", other, moment.Detail)
	case history.ActionPreempting:
		return fmt.Sprintf("Stopping %s.", other)
	default:
		return moment.Detail
	}
}

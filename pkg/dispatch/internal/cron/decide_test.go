package cron

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/cronjob"
)

// The clock starts with the Unix epoch, so the Job of minute 10 is c-10.
func minute(n float64) time.Time { return time.Unix(int64(n*60), 0).UTC() }

// given is a CronJob that was created at minute 1, and fires every 10 minutes.
type given struct {
	spec string
	// last is the minute of its lastScheduleTime, or 0.
	last, now float64
	jobs      []described
}

// described is a Job's minute and some of the words active, unrecorded, tardy, foreign, succeeded, failed, deleting and gone.
type described struct {
	minute float64
	words  string
}

func (g given) snapshot() *snapshot {
	cronJob := &unstructured.Unstructured{}
	spec := g.spec
	if !strings.Contains(spec, "schedule") {
		spec = `schedule: "*/10 * * * *", ` + spec
	}
	utilruntime.Must(yaml.Unmarshal([]byte(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: c, uid: c, creationTimestamp: "1970-01-01T00:01:00Z"},
		spec: {jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}, `+spec+`}}`), &cronJob.Object))
	if g.last > 0 {
		cronJob.Object["status"] = map[string]any{"lastScheduleTime": minute(g.last).Format(time.RFC3339)}
	}
	s := newSnapshot(cronJob, minute(g.now))
	for _, j := range g.jobs {
		object := j.build(cronJob)
		if j.is("active") {
			s.status.Active = append(s.status.Active, corev1.ObjectReference{Name: object.GetName(), UID: object.GetUID()})
		}
		if !j.is("gone") {
			s.addJob(object)
		}
	}
	return s
}

func (j described) is(word string) bool { return strings.Contains(j.words, word) }

func (j described) build(cronJob *unstructured.Unstructured) *unstructured.Unstructured {
	object := cronjob.NewJob(cronJob, minute(j.minute))
	object.SetUID(types.UID(fmt.Sprint(j)))
	object.SetCreationTimestamp(metav1.NewTime(minute(j.minute)))
	if j.is("tardy") {
		object.SetCreationTimestamp(metav1.NewTime(minute(j.minute + 1)))
	}
	if !j.is("unrecorded") {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", workload.UnrecordedAnnotation)
	}
	if j.is("foreign") {
		object.SetOwnerReferences(nil)
	}
	if j.is("deleting") {
		object.SetDeletionTimestamp(new(metav1.NewTime(minute(j.minute))))
	}
	for word, condition := range map[string]batchv1.JobConditionType{"succeeded": batchv1.JobComplete, "failed": batchv1.JobFailed} {
		if j.is(word) {
			object.Object["status"] = map[string]any{
				"conditions":     []any{map[string]any{"type": string(condition), "status": "True"}},
				"completionTime": minute(j.minute + 1).Format(time.RFC3339),
			}
		}
	}
	return object
}

func summarize(p plan) string {
	var clauses []string
	add := func(format string, args ...any) { clauses = append(clauses, fmt.Sprintf(format, args...)) }
	if status := p.status; status != nil {
		var active []string
		for _, reference := range status.Active {
			active = append(active, reference.Name)
		}
		add("active %v", active)
		if status.LastScheduleTime != nil {
			add("last %d", status.LastScheduleTime.Unix()/60)
		}
		if status.LastSuccessfulTime != nil {
			add("success %d", status.LastSuccessfulTime.Unix()/60)
		}
	}
	for _, j := range p.release {
		add("release %s", j.name)
	}
	for _, j := range p.remove {
		add("delete %s", j.name)
	}
	if p.create != nil {
		add("create %s", p.create.GetName())
	}
	for _, event := range p.events {
		add("%s", event.Reason)
	}
	if p.problem != "" {
		add("problem")
	}
	if !p.wakeAt.IsZero() {
		add("wake %d", p.wakeAt.Unix()/60)
	}
	return strings.Join(clauses, ", ")
}

func TestDecide(t *testing.T) {
	type jobs = []described
	const forbid, replace = "concurrencyPolicy: Forbid", "concurrencyPolicy: Replace"
	for name, c := range map[string]struct {
		given
		want string
	}{
		"before the first time":  {given{"", 0, 9.9, nil}, "wake 10"},
		"the first time":         {given{"", 0, 10, nil}, "create c-10, wake 20"},
		"its Job has come":       {given{"", 0, 10, jobs{{10, "unrecorded"}}}, "active [c-10], last 10, release c-10, SuccessfulCreate, wake 20"},
		"the release was lost":   {given{"", 10, 11, jobs{{10, "active unrecorded"}}}, "release c-10, SuccessfulCreate, wake 20"},
		"it runs":                {given{"", 10, 11, jobs{{10, "active"}}}, "wake 20"},
		"it has succeeded":       {given{"", 10, 12, jobs{{10, "active succeeded"}}}, "active [], last 10, success 11, SawCompletedJob, wake 20"},
		"it has failed":          {given{"", 10, 12, jobs{{10, "active failed"}}}, "active [], last 10, SawCompletedJob, wake 20"},
		"it was deleted":         {given{"", 10, 12, jobs{{10, "active gone"}}}, "active [], last 10, MissingJob, wake 20"},
		"a finalizer holds it":   {given{"", 10, 12, jobs{{10, "active deleting"}}}, "active [], last 10, MissingJob, wake 20"},
		"a late creation":        {given{"", 10, 12, jobs{{10, "unrecorded"}}}, "delete c-10, wake 20"},
		"one in its place":       {given{"", 10, 12, jobs{{10, "active gone"}, {10, "unrecorded"}}}, "active [], last 10, delete c-10, MissingJob, wake 20"},
		"a later time has come":  {given{"", 0, 20, jobs{{10, "unrecorded"}}}, "delete c-10, create c-20, wake 30"},
		"an outage":              {given{"", 10, 55, nil}, "create c-50, wake 60"},
		"a long outage":          {given{"", 10, 1025, nil}, "create c-1020, TooManyMissedTimes, wake 1030"},
		"within the deadline":    {given{"startingDeadlineSeconds: 60", 0, 11, nil}, "create c-10, wake 20"},
		"past the deadline":      {given{"startingDeadlineSeconds: 59", 0, 11, nil}, "MissSchedule, wake 20"},
		"created past it":        {given{"startingDeadlineSeconds: 59", 0, 11, jobs{{10, "unrecorded tardy"}}}, "delete c-10, MissSchedule, wake 20"},
		"created within it":      {given{"startingDeadlineSeconds: 59", 0, 11, jobs{{10, "unrecorded"}}}, "active [c-10], last 10, release c-10, SuccessfulCreate, wake 20"},
		"suspended":              {given{"suspend: true", 10, 25, jobs{{10, "active"}, {20, "unrecorded"}}}, "delete c-20"},
		"two at once":            {given{"", 10, 20, jobs{{10, "active"}}}, "create c-20, wake 30"},
		"Forbid":                 {given{forbid, 10, 20, jobs{{10, "active"}}}, "JobAlreadyActive, wake 30"},
		"Forbid holds a Job too": {given{forbid, 10, 20, jobs{{10, "active"}, {20, "unrecorded"}}}, "JobAlreadyActive, wake 30"},
		"Forbid catches up":      {given{forbid, 10, 25, jobs{{10, "active failed"}}}, "active [], last 10, create c-20, SawCompletedJob, wake 30"},
		"Replace creates first":  {given{replace, 10, 20, jobs{{10, "active"}}}, "create c-20, wake 30"},
		"then deletes":           {given{replace, 10, 20, jobs{{10, "active"}, {20, "unrecorded"}}}, "delete c-10, SuccessfulDelete, wake 30"},
		"and then records": {
			given{replace, 10, 20, jobs{{10, "active gone"}, {20, "unrecorded"}}}, "active [c-20], last 20, release c-20, MissingJob, SuccessfulCreate, wake 30",
		},
		"the name is taken":         {given{"", 0, 10, jobs{{10, "foreign"}}}, "FailedCreate, wake 20"},
		"the status lost the time":  {given{replace, 0, 11, jobs{{10, "active"}}}, "active [c-10], last 10, wake 20"},
		"the status lost all":       {given{"", 0, 12, jobs{{10, "failed"}}}, "active [], last 10, wake 20"},
		"a Job made by hand":        {given{forbid, 0, 10, jobs{{5, ""}}}, "create c-10, UnexpectedJob, wake 20"},
		"the oldest failure goes":   {given{"", 20, 25, jobs{{20, "failed"}, {10, "failed"}}}, "delete c-10, SuccessfulDelete, wake 30"},
		"a limit of none":           {given{"successfulJobsHistoryLimit: 0", 10, 15, jobs{{10, "succeeded"}}}, "active [], last 10, success 11, delete c-10, SuccessfulDelete, wake 20"},
		"an interval keeps its own": {given{`schedule: "@every 7m"`, 0, 16, nil}, "create c-15, wake 22"},
		"an invalid one":            {given{"timeZone: Nowhere", 0, 10, nil}, "InvalidCronJob, problem"},
		"a day that never comes":    {given{`schedule: "0 0 31 2 *"`, 0, 10, nil}, "InvalidSchedule, problem"},
	} {
		if got := summarize(decide(c.snapshot())); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

package cronjob

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/jobferry/jobferry/internal/tree"
)

const pods = `template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}`

// build returns a valid CronJob with some fields of its spec replaced.
func build(fields string) *unstructured.Unstructured {
	cronJob := &unstructured.Unstructured{}
	utilruntime.Must(yaml.Unmarshal([]byte(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: report, namespace: team, uid: uid},
		spec: {schedule: "@daily", jobTemplate: {spec: {`+pods+`}}}}`), &cronJob.Object))
	var changes map[string]any
	utilruntime.Must(yaml.Unmarshal([]byte("{"+fields+"}"), &changes))
	for name, value := range changes {
		tree.Object(cronJob.Object, "spec")[name] = value
	}
	return cronJob
}

func at(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	utilruntime.Must(err)
	return parsed
}

func TestRefusals(t *testing.T) {
	for fields, want := range map[string]string{
		``:                                    "",
		`schedule: "0 0 31 2 *"`:              "",
		`timeZone: Asia/Kolkata`:              "",
		`schedule: ""`:                        "spec.schedule: Required value",
		`schedule: "* * * *"`:                 "expected exactly 5 fields",
		`schedule: ", * * * *"`:               "a field has no value",
		`schedule: "TZ=UTC"`:                  "use timeZone field instead",
		`timeZone: Mars/Olympus`:              "spec.timeZone: Invalid value",
		`timeZone: ""`:                        "spec.timeZone: Invalid value",
		`timeZone: Local`:                     "spec.timeZone: Invalid value",
		`timeZone: ../../etc/passwd`:          "spec.timeZone: Invalid value",
		`concurrencyPolicy: Never`:            `supported values: "Allow", "Forbid", "Replace"`,
		`startingDeadlineSeconds: -1`:         "spec.startingDeadlineSeconds: Invalid value",
		`failedJobsHistoryLimit: -1`:          "spec.failedJobsHistoryLimit: Invalid value",
		`suspend: sometimes`:                  "spec: Invalid value",
		`jobTemplate: {spec: {template: {}}}`: "spec.jobTemplate.spec.template.spec.containers: Required value",
		`jobTemplate: null`:                   "spec.jobTemplate.spec.template.spec.containers: Required value",
		`jobTemplate: {spec: {manualSelector: true, ` + pods + `}}`: "spec.jobTemplate.spec.manualSelector: Unsupported value",
	} {
		_, errs := Read(build(fields))
		if got := fmt.Sprint(errs.ToAggregate()); len(errs) > 0 != (want != "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", fields, got, want)
		}
	}

	long := build("")
	long.SetName(strings.Repeat("a", maxNameLength))
	if _, errs := Read(long); len(errs) > 0 {
		t.Errorf("the longest name: %v", errs)
	}
	long.SetName(long.GetName() + "a")
	if _, errs := Read(long); len(errs) != 1 || errs[0].Field != "metadata.name" {
		t.Errorf("a name that is too long: %v", errs)
	}
}

func TestAJobIsMadeAsOnACluster(t *testing.T) {
	cronJob := build(`jobTemplate: {metadata: {name: ignored, labels: {a: b}, annotations: {c: d, workload.kcp.io/attempt: "3"}}, spec: {newer: 1}}`)
	var want map[string]any
	utilruntime.Must(yaml.Unmarshal([]byte(`{apiVersion: batch/v1, kind: Job, spec: {newer: 1}, metadata: {name: report-31557270, namespace: team, labels: {a: b},
		annotations: {c: d, batch.kubernetes.io/cronjob-scheduled-timestamp: "2030-01-01T00:00:00+05:30", workload.kcp.io/unrecorded: "true"},
		ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: report, uid: uid, controller: true, blockOwnerDeletion: true}]}}`), &want))
	before := cronJob.DeepCopy()
	if diff := cmp.Diff(want, NewJob(cronJob, at("2030-01-01T00:00:00+05:30")).Object); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(before, cronJob); diff != "" {
		t.Errorf("the CronJob has changed:\n%s", diff)
	}
}

func TestSettingsBelongInTheTemplate(t *testing.T) {
	cronJob := build(`jobTemplate: {metadata: {labels: {kueue.x-k8s.io/queue-name: right}, annotations: {workload.kcp.io/typo: x}}}`)
	cronJob.SetLabels(map[string]string{"kueue.x-k8s.io/queue-name": "wrong"})
	cronJob.SetAnnotations(map[string]string{"workload.kcp.io/problem": "the hub's"})
	want := []string{
		"metadata.labels[kueue.x-k8s.io/queue-name]: has no effect: set it in spec.jobTemplate.metadata",
		"spec.jobTemplate.metadata.annotations[workload.kcp.io/typo]: has no effect: jobferry has no such setting; check its spelling",
	}
	if diff := cmp.Diff(want, Warnings(cronJob)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTimes(t *testing.T) {
	for name, c := range map[string]struct{ fields, after, want string }{
		"UTC by default":     {`schedule: "30 2 * * *"`, "2030-01-01T00:00:00+09:00", "2030-01-01T02:30:00Z 2030-01-02T02:30:00Z"},
		"a zone":             {`schedule: "@daily", timeZone: Asia/Kolkata`, "2030-01-01T00:00:00Z", "2030-01-02T00:00:00+05:30 2030-01-03T00:00:00+05:30"},
		"a skipped hour":     {`schedule: "30 2 * * *", timeZone: America/New_York`, "2030-03-09T00:00:00Z", "2030-03-09T02:30:00-05:00 2030-03-11T02:30:00-04:00"},
		"a repeated hour":    {`schedule: "30 1 * * *", timeZone: America/New_York`, "2030-11-03T00:00:00Z", "2030-11-03T01:30:00-04:00 2030-11-03T01:30:00-05:00"},
		"an interval":        {`schedule: "@every 90s"`, "2030-01-01T00:00:07Z", "2030-01-01T00:01:37Z 2030-01-01T00:03:07Z"},
		"less than a minute": {`schedule: "@every 1s"`, "2030-01-01T00:00:07Z", "2030-01-01T00:01:07Z 2030-01-01T00:02:07Z"},
	} {
		spec, errs := Read(build(c.fields))
		if len(errs) > 0 {
			t.Fatalf("%s: %v", name, errs)
		}
		first := spec.Times.Next(at(c.after))
		if got := first.Format(time.RFC3339) + " " + spec.Times.Next(first).Format(time.RFC3339); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestLatestIsWhereNextEnds(t *testing.T) {
	schedules := []string{"* * * * *", "*/7 1-3 * * *", "30 1,2 * * *", "0 9 * * 1-5", "* 4 1 * *", "@every 47m", "0 0 31 2 *"}
	zones := []string{"UTC", "America/New_York", "Australia/Lord_Howe"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		schedule, zone := schedules[random.IntN(len(schedules))], zones[random.IntN(len(zones))]
		times, _ := parseSchedule(schedule, &zone, nil)
		since := at("2030-01-01T00:00:00Z").Add(time.Duration(random.IntN(365*24*3600)) * time.Second)
		now := since.Add(time.Duration(random.IntN(1<<random.IntN(21))) * time.Second)

		var want time.Time
		count := 0
		for next := times.Next(since); hasCome(next, now); next = times.Next(next) {
			want = next
			count++
		}
		if got := times.Latest(since, now); !got.Equal(want) {
			t.Errorf("%s in %s, from %s to %s: got %s, want %s", schedule, zone, since, now, got, want)
		}
		if got := times.HasMoreThan(3, since, now); got != (count > 3) {
			t.Errorf("%s in %s, from %s to %s has %d times, and HasMoreThan(3) is %t", schedule, zone, since, now, count, got)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, schedule := range []string{"* * * * *", "@every 0s", "@every -1h", "@every 2000000h", "TZ=", "0 0 29 2 *", "1-59/0 * * * *", ", * * * *"} {
		f.Add(schedule, "Europe/Berlin")
	}
	f.Fuzz(func(t *testing.T, schedule, zone string) {
		times, errs := parseSchedule(schedule, &zone, nil)
		if len(errs) > 0 {
			return
		}
		// A tenant can write any time into the status.
		since, now := at("0001-01-02T00:00:00Z"), at("2030-01-01T00:00:00Z")
		if latest := times.Latest(since, now); !latest.IsZero() && (latest.After(now) || hasCome(times.Next(latest), now)) {
			t.Errorf("%s is not the latest time of %q", latest, schedule)
		}
	})
}

package simulation

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// cronRecord is a CronJob whose one time comes while the faults do. It keeps no history, so only the hub's own
// record can keep that time from firing again.
type cronRecord struct {
	template Job
	// started holds the ids of those of its Jobs that have had a pod.
	started map[string]bool
}

func (w *World) planCronJob() {
	template := Job{Kind: kinds.Job(), Key: InDefault(pick(w, teams...), "cron"), Pods: 1, RunFor: w.upTo(busyTime / 10).Round(time.Millisecond)}
	const interval = 1000 * time.Hour
	due := w.now.Add(w.upTo(busyTime))
	cronJob := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{
			"schedule":                   fmt.Sprint("@every ", interval),
			"concurrencyPolicy":          string(pick(w, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)),
			"successfulJobsHistoryLimit": int64(0),
			"jobTemplate":                template.Manifest(""),
		},
		"status": map[string]any{"lastScheduleTime": due.Add(-interval).Format(time.RFC3339)},
	}}
	cronJob.SetGroupVersionKind(cronjob.Kind.WithVersion(cronjob.Resource.Version))
	w.KCP.Put(cronjob.Resource, template.Key, cronJob.Object)
	w.checker.cron = &cronRecord{template: template, started: map[string]bool{}}
}

// createJob is a hub's write. Each Job that comes of it is another job to the checker.
func (k *KCP) createJob(key kcp.Key, sent *unstructured.Unstructured) error {
	if k.Get(kinds.Job().Resource(), key) != nil {
		return alreadyExists(key.Name)
	}
	object, id := sent.DeepCopy(), "cron-"+k.next()
	tree.Object(object.Object, "spec", "template", "metadata", "annotations")[jobAnnotation] = id
	k.world.note(func() string { return fmt.Sprintf("kcp: Job %s is created as %s", key, id) })
	job := k.world.checker.cron.template
	job.Key, job.IsScheduled = key, true
	k.world.checker.submitted(id, k.Put(kinds.Job().Resource(), key, object.Object), job)
	return nil
}

// scheduledJobStarted checks that a time fires once.
func (c *checker) scheduledJobStarted(id string) {
	if c.cron.started[id] = true; len(c.cron.started) > 1 {
		c.failf("promise 11: a second Job, %s, has started for one time of %s", id, c.cron.template.Key)
	}
}

// hasSettled reports whether the CronJob has fired, and has no Job left that has not ended.
func (c *checker) hasSettled() bool {
	if c.cron == nil {
		return true
	}
	status := tree.Object(c.world.KCP.Get(cronjob.Resource, c.cron.template.Key).Object, "status")
	last, _ := time.Parse(time.RFC3339, status["lastScheduleTime"].(string))
	return !last.Before(c.world.began) && status["active"] == nil
}

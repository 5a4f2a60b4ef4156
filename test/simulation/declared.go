package simulation

import (
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// This file has a declared kind, and its operator. Like Kubeflow's, that one starts over when it resumes, and
// deletes pods unread when it suspends. Unlike any good one, it leaves the other pods running when one has failed.

const declaredName = "trials.example.com"

// revisions are the JobKind as the provider may have it: as at first, edited, and disabled.
var revisions = sync.OnceValue(func() (all []*jobkinds.Described) {
	for i := range int64(3) {
		described := jobkinds.Describe(&workload.JobKind{
			ObjectMeta: metav1.ObjectMeta{Name: declaredName, Generation: i + 1},
			Spec: workload.JobKindSpec{
				Version: "v1", Kind: "Trial", Disabled: i == 2,
				PodSets: []workload.PodSetRule{{Path: "spec", Template: "template", Name: "workers", Count: "self.completions"}},
				Suspend: workload.SuspendRule{Path: "spec.control.paused"},
				Status: workload.StatusRules{
					Succeeded: "self.hasCondition('Complete')", Failed: "self.hasCondition('Failed')",
					Stopped: "!has(self.conditions) || self.hasCondition('Suspended')",
					Ending:  "succeededPods.workers == object.spec.completions || failedPods.workers > 0",

					HasConditions: true,
				},
				Force:   []workload.ForceRule{{Path: "spec.revision", Value: fmt.Sprint(i % 2)}},
				TTLPath: "spec.ttlSecondsAfterFinished",
			},
		})
		utilruntime.Must(described.Errors.ToAggregate())
		all = append(all, described)
	}
	return all
})

// Declared returns the declared kind.
func Declared() kinds.Kind { return revisions()[0].Compiled }

// allKinds are those that the workspaces serve.
var allKinds = sync.OnceValue(func() kinds.Registry { return append(kinds.All(), Declared()) })

func kindAt(key clusterKey) kinds.Kind {
	kind, _ := allKinds().For(key.resource.GroupResource())
	return kind
}

// describe has the provider store a revision of the JobKind.
func (k *KCP) describe(revision *jobkinds.Described) {
	k.jobKind = revision
	for _, notify := range k.jobKindWatchers {
		notify(revision)
	}
}

func editJobKind(w *World, until time.Time) {
	w.KCP.describe(pick(w, revisions()[1], revisions()[1], revisions()[2]))
	w.at(until, func() { w.KCP.describe(pick(w, revisions()[:2]...)) })
}

// syncTrial looks at the suspension before the pods.
func (c *Cluster) syncTrial(key clusterKey, job *unstructured.Unstructured, suspended bool) {
	pods := c.podsOfJob(job.GetUID())
	if suspended {
		for _, pod := range pods {
			c.terminate(pod)
		}
	}
	if outcomeOf(job) != "" {
		return
	}
	ended := map[corev1.PodPhase]int64{}
	for _, pod := range pods {
		ended[pod.Status.Phase]++
	}
	wanted := tree.Object(job.Object, "spec")["completions"].(int64)
	conditions := condition("Suspended", suspended)
	switch {
	case suspended:
	case ended[corev1.PodFailed] > 0:
		conditions = condition("Failed", true)
	case ended[corev1.PodSucceeded] == wanted:
		conditions = condition("Complete", true)
	default:
		for range wanted - int64(len(pods)) {
			c.createPod(job)
		}
	}
	c.setStatus(key, job, map[string]any{"conditions": conditions})
}

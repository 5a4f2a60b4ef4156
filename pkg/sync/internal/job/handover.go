package job

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// takeOverResults sees to it that a staged job shows the results of its earlier attempts, so that it runs only the rest.
// It takes no step, and returns nil, once that is so.
func (d *decision) takeOverResults() *cluster.Obstacle {
	s := d.in
	results, carrier := s.assignment.Spec.History.Results, s.kind.Carrier()
	if results == nil || carrier == nil {
		return nil
	}
	handover, err := carrier.Handover(s.job, results)
	switch {
	case err != nil:
		return &cluster.Obstacle{Message: err.Error(), Refusal: true}
	case handover == nil:
		return nil
	}
	hasWork := handover.Job != nil || len(handover.StandIns) > 0 && d.memory.standInsFor != s.job.GetUID()
	if !hasWork || s.done.has(handOver) {
		return cluster.Waitf("the %s's controller has yet to take in the results of its earlier attempts", s.kind.Name())
	}
	d.step = handOver
	d.handover = handover
	return nil
}

func (c *Controller) handOver(ctx context.Context, s *snapshot, handover *kinds.Handover) error {
	if handover.Job != nil {
		stored, err := c.Cluster.Update(ctx, assignment.ResourceOf(s.assignment), handover.Job, "status")
		if err != nil {
			return fmt.Errorf("writing the results of earlier attempts: %w", err)
		}
		s.remember(stored)
		return nil
	}
	if err := controller.Each(handover.StandIns, func(pod corev1.Pod) error { return c.createStandIn(ctx, pod) }); err != nil {
		return fmt.Errorf("creating a pod that stands for an earlier result: %w", err)
	}
	s.memory.standInsFor = s.job.GetUID()
	return nil
}

// createStandIn holds the labels back, since the controller of a suspended job deletes any unfinished pod that has them.
func (c *Controller) createStandIn(ctx context.Context, pod corev1.Pod) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	if err != nil {
		return err
	}
	unlabelled := &unstructured.Unstructured{Object: content}
	unlabelled.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	unlabelled.SetLabels(nil)
	stored, err := c.Cluster.Create(ctx, cluster.Pods, unlabelled)
	if apierrors.IsAlreadyExists(err) {
		stored, err = c.Cluster.Read(ctx, cluster.Pods, pod.Namespace, pod.Name)
	}
	if err != nil || stored == nil {
		return err
	}
	stored.SetLabels(pod.Labels)
	stored.Object["status"] = map[string]any{"phase": string(pod.Status.Phase)}
	_, err = c.Cluster.Update(ctx, cluster.Pods, stored, "status")
	return err
}

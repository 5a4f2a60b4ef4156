// Package raydashboard stands in for the dashboards of Ray clusters whose pods are simulated. KubeRay, which asks them
// how each job stands, uses it as its HTTP proxy.
package raydashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Dashboard answers from a cluster's pods.
type Dashboard struct {
	Cluster client.Reader
	// RunFor and ExitCode are the annotations that script a pod.
	RunFor, ExitCode string
}

// Handler serves the requests that KubeRay makes for a RayJob.
func (d Dashboard) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /api/jobs/{id}/stop", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"stopped": true}`) })
	mux.HandleFunc("GET /api/jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		// The host is SERVICE.NAMESPACE.svc.cluster.local.
		_, rest, _ := strings.Cut(r.Host, ".")
		namespace, _, _ := strings.Cut(rest, ".")
		status, err := d.statusOf(r.Context(), namespace, r.PathValue("id"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		// A client that has left needs no answer.
		_ = json.NewEncoder(w).Encode(map[string]string{"submission_id": r.PathValue("id"), "status": status, "message": "The simulated job is " + status + "."})
	})
	return mux
}

func (d Dashboard) statusOf(ctx context.Context, namespace, id string) (string, error) {
	jobs := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "ray.io/v1", "kind": "RayJobList"}}
	if err := d.Cluster.List(ctx, jobs, client.InNamespace(namespace)); err != nil {
		return "", err
	}
	for _, job := range jobs.Items {
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(job.Object, path...)
			return value
		}
		if text("status", "jobId") != id {
			continue
		}
		driver := client.MatchingLabels{"ray.io/cluster": text("status", "rayClusterName"), "ray.io/node-type": "head"}
		if text("spec", "submissionMode") == "K8sJobMode" {
			driver = client.MatchingLabels{batchv1.JobNameLabel: job.GetName()}
		}
		var pods corev1.PodList
		if err := d.Cluster.List(ctx, &pods, client.InNamespace(namespace), driver); err != nil || len(pods.Items) == 0 {
			return "PENDING", err
		}
		return d.follow(&pods.Items[0]), nil
	}
	return "", fmt.Errorf("no RayJob in namespace %s has the id %s", namespace, id)
}

// follow ends a job with its pod or, as a head never ends, when the pod's annotations would have ended it.
func (d Dashboard) follow(pod *corev1.Pod) string {
	runFor, _ := time.ParseDuration(cmp.Or(pod.Annotations[d.RunFor], "2s"))
	isDue := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && pod.Status.StartTime != nil && time.Since(pod.Status.StartTime.Time) > runFor
	hasEnded := isDue || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case !hasEnded || pod.DeletionTimestamp != nil:
		return "RUNNING"
	case cmp.Or(pod.Annotations[d.ExitCode], "0") == "0":
		return "SUCCEEDED"
	default:
		return "FAILED"
	}
}

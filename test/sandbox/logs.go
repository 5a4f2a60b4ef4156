package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// What every simulated container has logged, unless ScriptLog gave it a log of its own.
const (
	DefaultLog         = "Starting a simulated container\nLoading the input\nWorking\n"
	DefaultPreviousLog = "Starting a simulated container\nThis is the run before the last restart\n"
)

const clusterLogsConfig = `apiVersion: kwok.x-k8s.io/v1alpha1
kind: ClusterLogs
metadata: {name: default}
spec:
  logs:
  - {logsFile: %q, previousLogsFile: %q}
`

// podLogsCRD is as much as kwok needs to watch its kind for the log of one pod.
const podLogsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: logs.kwok.x-k8s.io
spec:
  group: kwok.x-k8s.io
  scope: Namespaced
  names: {kind: Logs, plural: logs}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

var podLogsKind = schema.GroupVersionKind{Group: "kwok.x-k8s.io", Version: "v1alpha1", Kind: "Logs"}

// kubeletAddress is where kwok serves the kubelet API of all the cluster's nodes.
func (c *Cluster) kubeletAddress() (Address, error) { return c.sandbox.Address(c.Name + "-kubelet") }

// prepareLogs returns the flags with which kwok serves the pods' logs.
func (c *Cluster) prepareLogs(ctx context.Context) ([]string, error) {
	address, err := c.kubeletAddress()
	if err != nil {
		return nil, err
	}
	current, previous := Log{c.sandbox.state(c.Name, "kwok", "default.log")}, Log{c.sandbox.state(c.Name, "kwok", "previous.log")}
	config, crd := c.sandbox.state(c.Name, "kwok", "logs.yaml"), &unstructured.Unstructured{}
	if err := errors.Join(
		current.create(DefaultLog), previous.create(DefaultPreviousLog),
		writeFile(config, fmt.Appendf(nil, clusterLogsConfig, current.file, previous.file)),
		yaml.Unmarshal([]byte(podLogsCRD), crd),
	); err != nil {
		return nil, err
	}
	if err := c.Admin.Client.Create(ctx, crd); client.IgnoreAlreadyExists(err) != nil {
		return nil, fmt.Errorf("installing kwok's CRD on %s: %w", c.Name, err)
	}
	flags := []string{
		"--config=" + config, "--enable-crds=" + podLogsKind.Kind, "--server-address=" + address.String(),
		"--tls-cert-file=" + c.endpoint.authority.CertFile(), "--tls-private-key-file=" + c.endpoint.authority.KeyFile(),
	}
	return flags, c.APIServer.WaitFor(ctx, "serve kwok's CRD", func(ctx context.Context) error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(podLogsKind)
		return c.Admin.Client.List(ctx, list, client.Limit(1))
	})
}

// Log is a file from which kwok serves a container's log.
type Log struct{ file string }

// ScriptLog gives the containers of a pod a log of their own, which starts with the text. It returns
// once the cluster serves that.
func (c *Cluster) ScriptLog(ctx context.Context, pod *corev1.Pod, text string) (Log, error) {
	log := Log{c.sandbox.state(c.Name, "kwok", string(pod.UID)+".log")}
	rule := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"logs": []any{map[string]any{"logsFile": log.file}}}}}
	rule.SetGroupVersionKind(podLogsKind)
	rule.SetNamespace(pod.Namespace)
	rule.SetName(pod.Name)
	rule.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}})
	core, err := corev1client.NewForConfig(c.Admin.Config)
	if err := errors.Join(err, log.create(text), c.Admin.Client.Create(ctx, rule)); err != nil {
		return log, err
	}
	return log, c.sandbox.Process(c.Name+"-kwok").WaitFor(ctx, "serve the log of "+pod.Name, func(ctx context.Context) error {
		served, err := core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name}).DoRaw(ctx)
		if err == nil && string(served) != text {
			err = fmt.Errorf("it serves %q", served)
		}
		return err
	})
}

// create leaves a log that exists as it is.
func (l Log) create(text string) error {
	if _, err := os.Stat(l.file); err == nil {
		return nil
	}
	return writeFile(l.file, criFormat(text))
}

// Append adds whole lines, which those who follow the log get at once.
func (l Log) Append(text string) error {
	file, err := os.OpenFile(l.file, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(criFormat(text))
	return errors.Join(err, file.Close())
}

// criFormat stamps lines as a container runtime does, each with a time of its own.
func criFormat(text string) (data []byte) {
	stamp := time.Now().UTC()
	for line := range strings.Lines(text) {
		stamp = stamp.Add(time.Nanosecond)
		data = fmt.Appendf(data, "%s stdout F %s", stamp.Format(time.RFC3339Nano), line)
	}
	return data
}

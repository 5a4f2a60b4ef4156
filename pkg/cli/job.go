package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const jobArgument = "job/NAME or jobset/NAME"

// jobName is a job as users name it.
type jobName struct {
	kind            kinds.Kind
	namespace, name string
}

func (n jobName) String() string { return strings.ToLower(n.kind.Name()) + "/" + n.name }

func (n jobName) reference() *workload.JobReference {
	return &workload.JobReference{Kind: n.kind.Name(), Name: n.name}
}

// parseJobName takes TYPE/NAME, with a type in the singular or the plural, with or without its group.
func parseJobName(text string) (jobName, error) {
	typed, name, found := strings.Cut(text, "/")
	if !found {
		return jobName{}, fmt.Errorf("%q has no type: give %s", text, jobArgument)
	}
	resource, group, _ := strings.Cut(strings.ToLower(typed), ".")
	for _, kind := range kinds.All() {
		served := kind.Resource()
		if resource != served.Resource && resource != strings.ToLower(kind.Name()) || !slices.Contains([]string{"", served.Group, served.Version + "." + served.Group}, group) {
			continue
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return jobName{}, fmt.Errorf("%q cannot name a %s: use lowercase letters, digits, dashes and dots", name, kind.Name())
		}
		return jobName{kind: kind, name: name}, nil
	}
	return jobName{}, fmt.Errorf("%q is not a type of job: give %s", typed, jobArgument)
}

func (e *environment) namespace() (string, error) {
	namespace, _, err := e.connection.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// withJob calls run with the job that an argument names.
func (e *environment) withJob(ctx context.Context, argument string, run func(context.Context, *workspace, jobName, *unstructured.Unstructured) error) error {
	name, err := parseJobName(argument)
	if err != nil {
		return err
	}
	if name.namespace, err = e.namespace(); err != nil {
		return err
	}
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		job, err := ws.getJob(ctx, name)
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("there is no %s in namespace %s: '%s list -A' shows this workspace's jobs", name, name.namespace, plugin)
		} else if err != nil {
			return err
		}
		return run(ctx, ws, name, job)
	})
}

func groupVersionKind(kind kinds.Kind) schema.GroupVersionKind {
	return kind.Resource().GroupVersion().WithKind(kind.Name())
}

func (w *workspace) getJob(ctx context.Context, name jobName) (*unstructured.Unstructured, error) {
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(groupVersionKind(name.kind))
	err := w.Get(ctx, client.ObjectKey{Namespace: name.namespace, Name: name.name}, job)
	if meta.IsNoMatchError(err) {
		return nil, w.notServed(name.kind.Name())
	}
	return job, err
}

func (w *workspace) notServed(kind string) error {
	return fmt.Errorf("%s serves no %ss. Check that the kubeconfig points to the right workspace, and run '%s doctor' there", w.path, kind, plugin)
}

// completeJobs offers the namespace's jobs as TYPE/NAME.
func (e *environment) completeJobs(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var candidates []string
	e.timeout = completionTimeout
	namespace, err := e.namespace()
	if err == nil {
		err = e.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			for _, kind := range kinds.All() {
				list := &metav1.PartialObjectMetadataList{}
				list.SetGroupVersionKind(groupVersionKind(kind))
				if err := ws.List(ctx, list, client.InNamespace(namespace)); err != nil {
					cobra.CompDebugln(err.Error(), false)
				}
				for _, job := range list.Items {
					candidates = append(candidates, jobName{kind: kind, name: job.Name}.String())
				}
			}
			return nil
		})
	}
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return completionsOf(prefix, candidates)
}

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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/cli/internal/resources"
)

const jobArgument = "job/NAME, jobset/NAME, or the same for another kind of job"

// jobName is a job as users name it.
type jobName struct {
	kind            jobType
	namespace, name string
}

func (n jobName) String() string { return strings.ToLower(n.kind.Kind) + "/" + n.name }

func (n jobName) reference() *workload.JobReference {
	reference := &workload.JobReference{Kind: n.kind.Kind, Name: n.name}
	// A hub of an earlier release knows no group.
	if n.kind.builtIn == nil {
		reference.Group = n.kind.Group
	}
	return reference
}

// isOf is for the provider, whose workspace need not serve the job's type.
func (n jobName) isOf(job workload.Source) bool {
	if n.kind.builtIn != nil {
		return n.kind.GroupKind() == schema.GroupKind{Group: job.Group, Kind: job.Kind}
	}
	kind := schema.GroupVersionKind{Group: job.Group, Version: job.Version, Kind: job.Kind}
	return jobType{GroupVersionKind: kind, names: []string{job.Resource, strings.ToLower(job.Kind)}}.isNamed(n.kind.Kind)
}

// typeWord is the type in lower case, without its group. Of one that is not built in, it may be the plural.
func (n jobName) typeWord() string {
	word, _, _ := strings.Cut(strings.ToLower(n.kind.Kind), ".")
	return word
}

// parseJobName takes TYPE/NAME, with a type in the singular or the plural, with or without its group. Of a type that
// is not built in it returns only what was typed, since that is for the workspace to resolve.
func parseJobName(text string) (jobName, error) {
	typed, name, found := strings.Cut(text, "/")
	if !found {
		return jobName{}, fmt.Errorf("%q has no type: give %s", text, jobArgument)
	}
	kind, builtIn := jobType{GroupVersionKind: schema.GroupVersionKind{Kind: typed}}, builtInTypes()
	if i := slices.IndexFunc(builtIn, func(t jobType) bool { return t.isNamed(typed) }); i >= 0 {
		kind = builtIn[i]
	} else if resources.IsBuiltIn(typed) || len(validation.IsDNS1123Subdomain(strings.ToLower(typed))) > 0 {
		return jobName{}, fmt.Errorf("%q is not a type of job: give %s", typed, jobArgument)
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return jobName{}, fmt.Errorf("%q cannot name a %s: use lowercase letters, digits, dashes and dots", name, kind.Kind)
	}
	return jobName{kind: kind, name: name}, nil
}

func (e *environment) namespace() (string, error) {
	namespace, _, err := e.connection.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// namedNamespace is empty unless the command line names one. The provider's context says nothing of a tenant's namespaces.
func (e *environment) namedNamespace() string { return ptr.Deref(e.connection.Namespace, "") }

// withJob calls run with the job that an argument names.
func (e *environment) withJob(ctx context.Context, argument string, run func(context.Context, *workspace, jobName, *unstructured.Unstructured) error) error {
	return e.withJobName(ctx, argument, func(ctx context.Context, ws *workspace, name jobName) error {
		job, err := ws.findJob(ctx, name)
		if err != nil {
			return err
		}
		return run(ctx, ws, name, job)
	})
}

// withJobName is withJob for a job that need not exist.
func (e *environment) withJobName(ctx context.Context, argument string, run func(context.Context, *workspace, jobName) error) error {
	name, err := parseJobName(argument)
	if err != nil {
		return err
	}
	if name.namespace, err = e.namespace(); err != nil {
		return err
	}
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		if name.kind.builtIn == nil {
			if name.kind, err = ws.findCustomType(name.kind.Kind); err != nil {
				return err
			}
		}
		return run(ctx, ws, name)
	})
}

// noSuchJob is the error for a job that the user has named.
type noSuchJob jobName

func (n noSuchJob) Error() string {
	return fmt.Sprintf("there is no %s in namespace %s: '%s list -A' shows this workspace's jobs", jobName(n), n.namespace, plugin)
}

func (w *workspace) findJob(ctx context.Context, name jobName) (*unstructured.Unstructured, error) {
	job, err := w.getJob(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, noSuchJob(name)
	}
	return job, err
}

func (w *workspace) getJob(ctx context.Context, name jobName) (*unstructured.Unstructured, error) {
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(name.kind.GroupVersionKind)
	err := w.Get(ctx, client.ObjectKey{Namespace: name.namespace, Name: name.name}, job)
	if meta.IsNoMatchError(err) {
		return nil, w.notServed(name.kind.Kind)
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
			custom, err := ws.customTypes()
			for _, kind := range append(builtInTypes(), custom...) {
				list := &metav1.PartialObjectMetadataList{}
				list.SetGroupVersionKind(kind.GroupVersionKind)
				if err := ws.List(ctx, list, client.InNamespace(namespace)); err != nil {
					cobra.CompDebugln(err.Error(), false)
				}
				for _, job := range list.Items {
					if kind.isJob(&job) {
						candidates = append(candidates, jobName{kind: kind, name: job.Name}.String())
					}
				}
			}
			return err
		})
	}
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return completionsOf(prefix, candidates)
}

package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// completionTimeout is how long a server may hold up the user's prompt.
const completionTimeout = 5 * time.Second

// addCompletions teaches the commands what kubectl asks through kubectl_complete-kcp-workload.
func (e *environment) addCompletions(root *cobra.Command) {
	// A script of cobra's would complete a program called "workload". kubectl's own script does the job.
	root.CompletionOptions.DisableDefaultCmd = true

	targets := e.completeNames(workload.GroupVersion.WithKind("SyncTarget"))
	queues := e.completeNames(kueue.SchemeGroupVersion.WithKind("ClusterQueue"))
	firstArguments := map[string]cobra.CompletionFunc{
		"sync": targets, "unsync": targets, "cordon": targets, "uncordon": targets, "drain": targets, "revoke-credential": targets,
		"grant": queues, "revoke": queues,
		"retire-shard": e.completeNames(workload.GroupVersion.WithKind("ShardEndpoint")),
	}
	for _, command := range root.Commands() {
		if complete, found := firstArguments[command.Name()]; found {
			command.ValidArgsFunction = onlyFirstArgument(complete)
		} else if command.ValidArgsFunction == nil && command.ValidArgs == nil && command.Name() != "convert" {
			command.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", e.completeNames(corev1.SchemeGroupVersion.WithKind("Namespace"))))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", e.completeContexts))
}

func onlyFirstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, prefix)
	}
}

// completeNames offers the workspace's objects of a kind that has no namespace.
func (e *environment) completeNames(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		e.timeout = completionTimeout
		if err := e.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return ws.List(ctx, list) }); err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		var candidates []string
		for _, object := range list.Items {
			candidates = append(candidates, object.Name)
		}
		return completionsOf(prefix, candidates)
	}
}

func (e *environment) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, err := e.connection.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return completionsOf(prefix, slices.Sorted(maps.Keys(config.Contexts)))
}

func completionsOf(prefix string, candidates []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(candidates, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

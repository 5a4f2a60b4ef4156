package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// checkShards reads what the hub says of the shards, since only the hub's own route to them matters.
func (x *examination) checkShards(ctx context.Context, r *linkReport) error {
	var shards workload.ShardEndpointList
	if err := x.ws.List(ctx, &shards); meta.IsNoMatchError(err) {
		r.skip("The hub is of a release that does not report on shards.")
		return nil
	} else if err != nil {
		return err
	}
	unreported, ready := x.endpoints.Clone(), 0
	for _, shard := range shards.Items {
		condition := meta.FindStatusCondition(shard.Status.Conditions, workload.ShardEndpointReady)
		if condition == nil {
			continue
		}
		unreported.Delete(shard.Spec.URL)
		if condition.Status == metav1.ConditionTrue && !shard.Spec.Retired {
			ready++
			continue
		}
		// Asking it for its bindings would only repeat the finding.
		x.endpoints.Delete(shard.Spec.URL)
		if !shard.Spec.Retired {
			problem, fix := splitRemedy(condition.Message)
			r.broken(fmt.Sprintf("ShardEndpoint %s: %s", shard.Name, problem), fix)
		}
	}
	if unreported.Len() > 0 {
		r.warn(fmt.Sprintf("The hub has not reported on %s.", counted(unreported.Len(), "shard")),
			fmt.Sprintf("Try again in a moment. If this lasts, upgrade the hub, and run '%s init' to give it the rights of this release.", plugin))
	}
	r.Summary = "The hub reaches " + counted(ready, "shard") + "."
	return nil
}

// splitRemedy parts a ShardEndpoint's message, whose remedy is on a line of its own at the end.
func splitRemedy(message string) (problem, fix string) {
	i := strings.LastIndexByte(message, '\n')
	if i < 0 {
		return message, "Read the hub's log."
	}
	return message[:i], message[i+1:]
}

// checkSeen goes by the webhook's answer to the Job that an earlier link submitted.
func (x *examination) checkSeen(_ context.Context, r *linkReport) error {
	if slices.ContainsFunc(x.webhookWarnings, func(warning string) bool { return strings.HasPrefix(warning, protocol.UnseenWarning) }) {
		r.broken("The hub cannot use the shard of kcp that this workspace is on, so jobs here wait.", "Ask the provider to run doctor in the compute workspace.")
	}
	r.Summary = "The hub does not warn that it cannot see this workspace."
	return nil
}

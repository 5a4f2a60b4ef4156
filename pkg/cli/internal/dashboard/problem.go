package dashboard

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// problem says why something cannot be shown or done, and what to do about it. Command and Cause may be empty.
type problem struct {
	Title, Advice, Command, Cause string

	status int
}

const plugin = "kubectl kcp workload"

func problemOf(err error, viewer Viewer) *problem {
	p := &problem{Cause: err.Error(), Command: plugin + " doctor"}
	switch {
	case errors.Is(err, ErrGone):
		return &problem{status: http.StatusNotFound, Title: "There is no such job", Advice: "It is not in its workspace. The list of past jobs has those that the history remembers."}
	case errors.Is(err, ErrNoHub):
		p.status, p.Title, p.Cause = http.StatusServiceUnavailable, "The hub is not answering", ""
		p.Advice = "Only the hub knows this. Jobs that run go on, and no others start. Tell your provider, and check your own side with:"
		if viewer.IsProvider {
			p.Advice = "Only the hub knows this. Jobs that run go on, and no others start. Start the hub, or see why it does not lead with:"
		}
	case apierrors.IsUnauthorized(err):
		p.status, p.Title, p.Command = http.StatusForbidden, "kcp does not accept your credential", plugin+" dashboard"
		p.Advice = "It may have expired. Renew your kubeconfig, and start the dashboard again:"
	case apierrors.IsForbidden(err) && viewer.IsProvider:
		p.status, p.Title, p.Command = http.StatusForbidden, "You lack a right", ""
		p.Advice = "Ask an admin of " + viewer.Workspace + " for the one that is named below."
	case apierrors.IsForbidden(err):
		p.status, p.Title, p.Command = http.StatusForbidden, "You lack a right", plugin+" allow --user NAME --namespace NAMESPACE"
		p.Advice = "If your jobs are in another namespace, name it. Otherwise ask an admin of " + viewer.Workspace + " to run:"
	default:
		p.status, p.Title = http.StatusBadGateway, "That did not work"
		p.Advice = "If the message below does not say what to do, this finds what is broken:"
	}
	return p
}

func badRequest(err error) *problem {
	return &problem{status: http.StatusBadRequest, Title: "That cannot be asked", Advice: "Correct the filter or the address, and try again.", Cause: err.Error()}
}

var onlyForProvider = &problem{
	status: http.StatusForbidden, Title: "This is for the provider",
	Advice: "It needs the dashboard of the compute workspace. A waiting job's page says how each cluster stands to it.",
}

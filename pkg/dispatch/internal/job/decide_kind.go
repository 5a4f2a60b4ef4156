package job

import (
	"strconv"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// This file has what follows from a kind's being declared, by a description that can change.

var builtIn = kinds.Registry(kinds.All())

// kindOf takes the Assignment of a job.
func kindOf(a *workload.Assignment) kinds.Kind {
	kind, _ := builtIn.Of(a)
	return kind
}

// kindFor returns the description that a job is judged under. It keeps that of its Assignment, which may be
// nil, for as long as a new one would cost it a run or its progress.
func kindFor(entry catalog.Entry, current *workload.Assignment) kinds.Kind {
	if current == nil || entry.Kind.Declared() == nil {
		return entry.Kind
	}
	own := kindOf(current)
	hasProgress := keepsProgress(own) && current.Status.StartedRun > 0 && !protocol.Retired(current)
	if protocol.Holds(current) || protocol.Ended(current) || hasProgress || entry.Kind.Declared().Unusable() != nil {
		return own
	}
	return entry.Kind
}

// keepsProgress reports whether a job that resumes on its cluster goes on from where it was.
func keepsProgress(kind kinds.Kind) bool {
	return kind.Declared() == nil || kind.Declared().Spec().Suspend.KeepsProgress
}

// canResume reports whether the copy that a stopped attempt has left on its cluster will do for another run.
func (s *snapshot) canResume(a *workload.Assignment) bool {
	isRewritten := s.request.isRewritten && !s.request.isAcceptedBy(a)
	refusal := a.Status.Refusal
	wasTamperedWith := refusal != nil && refusal.Reason == workload.RefusalChanged
	return kinds.Same(s.kind, kindOf(a)) && !isRewritten && !wasTamperedWith
}

// checkSyncer leaves it to the schema's check to say that a cluster lacks the kind, since that is what to mend first.
func (s *snapshot) checkSyncer(target *fleet.Offer, schema fleet.Schema) string {
	if s.kind.Declared() == nil || schema.Objection != "" && len(target.JobKinds) > 0 {
		return ""
	}
	return protocol.ObjectionToKind(target.JobKinds, s.key.Resource.String())
}

// annotatePods tells a pod of its attempt, and whoever lists it where to find its index.
func annotatePods(part kinds.Part, attempt int32) {
	part.SetPodAnnotation(workload.AttemptAnnotation, strconv.Itoa(int(attempt)))
	if part.IndexLabel != "" {
		part.SetPodAnnotation(workload.IndexLabelAnnotation, part.IndexLabel)
	}
}

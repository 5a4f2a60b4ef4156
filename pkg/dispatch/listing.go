package dispatch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// warmUpPatience is how long a list waits for a new leader to read the jobs, since a part of them would mislead.
const warmUpPatience = 5 * time.Second

// listed is a job that a query has found.
type listed struct {
	key tenant.JobKey
	uid types.UID
	// holding is nil unless the job has an Assignment that holds room.
	holding *workload.Assignment
}

// FleetJobs returns a page of every workspace's jobs.
func (i *Inspector) FleetJobs(ctx context.Context, query relay.FleetQuery) (page relay.FleetPage, err error) {
	selector, err := labels.Parse(query.Selector)
	if err != nil {
		return page, err
	}
	hasReadJobs := func(context.Context) (bool, error) { return i.hub.hasReadJobs.Load(), nil }
	if wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, warmUpPatience, true, hasReadJobs) != nil {
		return page, errors.New("the hub has just begun to lead, and is still reading the jobs; try again in a moment")
	}

	found := i.find(query, selector)
	ids := slices.Sorted(maps.Keys(found))
	ids = ids[:min(len(ids), relay.MaxFleetJobs)]
	var submitters map[string]string
	if i.hub.history != nil {
		submitters = i.hub.history.Submitters(ctx, ids)
	}
	inEngine := make([]string, len(ids))
	for n, id := range ids {
		inEngine[n] = found[id].key.ID(found[id].uid)
	}
	positions, starts := i.hub.scheduler.Positions(inEngine), i.hub.scheduler.ExpectedStarts(inEngine)
	for n, id := range ids {
		described, exists := i.describe(found[id])
		if !exists {
			continue
		}
		described.Position, described.ExpectedStart = positions[n], starts[n]
		described.Submitter = cmp.Or(submitters[id], history.Unknown)
		if hasRoom, err := page.Add(id, described); !hasRoom || err != nil {
			return page, err
		}
	}
	return page, nil
}

// find returns the jobs by ID.
func (i *Inspector) find(query relay.FleetQuery, selector labels.Selector) map[string]listed {
	isAskedFor := func(key tenant.JobKey, id string) bool {
		isNamed := cmp.Or(query.Workspace, key.Workspace) == key.Workspace &&
			cmp.Or(query.Namespace, key.Namespace) == key.Namespace &&
			cmp.Or(query.Name, key.Name) == key.Name
		if !isNamed || id <= query.After {
			return false
		}
		if selector.Empty() {
			return true
		}
		cached := i.cached(key)
		return cached != nil && selector.Matches(labels.Set(cached.Labels))
	}
	found := map[string]listed{}
	for _, a := range i.hub.ledger.Holding() {
		key, id := tenant.JobKey(tenant.SourceOf(a)), protocol.JobID(a.Spec.Source.Workspace, a.Spec.Source.UID)
		if i.hub.kinds.IsJob(a) && isAskedFor(key, id) {
			found[id] = listed{key: key, uid: a.Spec.Source.UID, holding: a}
		}
	}
	for key, uid := range i.hub.standings.UIDs() {
		if id := protocol.JobID(key.Workspace, uid); isAskedFor(key, id) {
			found[id] = listed{key: key, uid: uid, holding: found[id].holding}
		}
	}
	return found
}

// describe reports false for a job that has gone since it was found.
func (i *Inspector) describe(l listed) (described relay.FleetJob, exists bool) {
	a, s := l.holding, i.hub.standings.Of(l.key)
	// A job has none if it is deleted, or its workspace has never been read.
	hasStanding := s != nil && s.UID == l.uid
	if !hasStanding && a == nil {
		return described, false
	}
	var why *queue.Wait
	if hasStanding {
		// While a workspace cannot be read, the standing stays as it was and the ledger goes on.
		a = cmp.Or(a, s.Assignment)
		described = relay.FleetJob{Source: assign.Source(s.Kind.Resource(), s.Kind.Name(), l.key.Key, s.UID), Created: s.Created, Requests: s.Requests}
		described.State, why = s.State(i.hub.scheduler.Why(nil, l.key, l.key.ID(s.UID)))
		if a != nil && described.State != protocol.JobComplete {
			described.Succeeded, described.Completions = standing.Completions(s.Kind, a)
		}
		if q := s.Queueing; q != nil {
			described.Queue, described.LocalQueue, described.Priority = q.ClusterQueue, q.LocalQueue, q.Priority
		}
	} else {
		described = relay.FleetJob{Source: a.Spec.Source, Created: a.CreationTimestamp.Time, Requests: job.HeldRequests(a), Deleted: protocol.Retired(a)}
		described.State, why = (&standing.Standing{Assignment: a}).State(nil)
		if described.Deleted {
			described.State, why = protocol.JobStopping, standing.Deleted(a)
		}
	}

	if a != nil && (protocol.Holds(a) || protocol.Ended(a)) {
		described.Cluster = a.Spec.Target
		if admission := a.Spec.Admission; admission != nil {
			described.Queue, described.LocalQueue, described.Priority = admission.ClusterQueue, admission.LocalQueue, admission.Priority
		}
		if why == nil && described.State == protocol.JobFailed {
			why = standing.Failure(a)
		}
	}
	if protocol.Running(a) {
		described.Run = &workload.RunReference{Attempt: a.Spec.Attempt, Run: a.Spec.Run}
	}
	if why != nil {
		described.Reason, described.Message = why.Reason, protocol.Shorten(why.Message)
	}
	return described, true
}

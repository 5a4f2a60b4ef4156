package job

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	kschema "github.com/jobferry/jobferry/pkg/schema"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// createdForAnnotation holds the generation of the Assignment for which a job was created. Only that
// generation may start it and only a later one may discard it, so a deletion that is late, or comes
// from a deposed syncer, never hits a job that has started.
const createdForAnnotation = workload.KeyPrefix + "created-for"

func createdFor(job *unstructured.Unstructured) int64 {
	generation, _ := strconv.ParseInt(job.GetAnnotations()[createdForAnnotation], 10, 64)
	return generation
}

// start begins a run. The order is what keeps a job from running twice: the job exists, suspended,
// before the start is recorded, and the record succeeds only if the hub has not withdrawn the run.
func (d *decision) start() {
	s := d.in
	d.status.Phase = workload.PhasePending
	termConfirmed := s.done.has(awaitTerm)
	sameTerm := s.term == s.assignment.Spec.Term

	// A staged job runs nothing, so it is staged while the term is read, unless the last read gives cause for doubt.
	obstacle := s.obstacle
	if sameTerm && obstacle == nil {
		obstacle = d.stage()
	}
	switch {
	case d.step != nothing:
	case !termConfirmed:
		d.step = awaitTerm
	case !sameTerm:
		d.obstructed(cluster.Waitf("the hub that ordered this run no longer leads; its successor will decide again"))
	case obstacle != nil:
		d.obstructed(obstacle)
	default:
		d.record()
	}
}

// stage takes the next step towards the job being on the cluster, suspended, with all that it needs. It
// takes none, and returns nil, once that is so.
func (d *decision) stage() *cluster.Obstacle {
	s := d.in
	switch {
	case !s.done.has(provide):
		d.step = provide
	case d.status.UID != "":
		// A recorded job is never created again.
	case !s.done.has(create):
		d.step = create
		d.job = newJob(s)
	case d.mayDiscard():
		d.step = deleteJob
	case s.job == nil || s.job.GetDeletionTimestamp() != nil || createdFor(s.job) != s.assignment.Generation:
		return s.owner.NameTaken(s.kind.Name(), nil)
	case s.kind.Child() != nil && !s.done.has(tryChildren):
		d.step = tryChildren
	default:
		discarded := kschema.Discarded(s.manifest.Object, s.job.Object, kinds.ImpliedDefaults(s.kind))
		if discarded = append(discarded, s.discarded...); len(discarded) > 0 {
			return cluster.Discards(discarded)
		}
		return d.takeOverResults()
	}
	return nil
}

func newJob(s *snapshot) *unstructured.Unstructured {
	job := s.manifest.DeepCopy()
	recordApplied(job, fingerprints(s.kind, job))
	tree.Ensure(job.Object, "metadata", "annotations")[createdForAnnotation] = strconv.FormatInt(s.assignment.Generation, 10)
	return job
}

// mayDiscard reports whether there is a job with no recorded UID that nobody can start any more.
func (d *decision) mayDiscard() bool {
	s := d.in
	return s.job != nil && createdFor(s.job) < s.assignment.Generation && !s.done.has(deleteJob)
}

func (d *decision) record() {
	s := d.in
	// What an earlier run needed says nothing about a job that may have grown since. A new job's needs
	// are known, and reporting them now saves a write.
	d.status.NeededPods = nil
	if d.status.UID == "" {
		progress, _ := s.kind.Progress(s.job)
		d.status.NeededPods = progress.NeededPods
		if declared := s.kind.Declared(); declared != nil && declared.MayBeEdited() {
			d.status.Templates = map[types.UID]workload.TemplateDigests{s.job.GetUID(): declared.TemplateDigests(s.job)}
		}
	}
	protocol.RecordStart(&d.status, s.assignment.Spec.Run, s.job)
	d.status.ObservedGeneration = s.assignment.Generation
	d.memory.waitingSince = time.Time{}
	d.memory.shortage = shortage{}
	d.memory.excessSince = time.Time{}
	d.step = recordStart
}

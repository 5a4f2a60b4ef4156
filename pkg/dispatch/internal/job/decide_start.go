package job

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// recentArrival is how lately a job must have entered the cache for the cache not to be stale, so that the job can
// start without a live read.
const recentArrival = 10 * time.Second

// start is the writes that begin a run.
type start struct {
	// next is a new Assignment, or a new version of the current one.
	next *workload.Assignment
	// closeFirst is the earlier attempt, as it is to be written, or nil. It goes first and on its
	// resourceVersion. If its job has ended after all, or a deposed leader has resumed it, that fails and no second attempt is made.
	closeFirst *workload.Assignment
	// mayHaveRun is true for a job with no Assignment, or a retired one. A cache that lags could show a job that has
	// since ended or been deleted, so kcp must confirm it, unless it justArrived and this term wrote its version.
	mayHaveRun, justArrived bool
}

// await queues a job that holds nothing, and starts it if the engine has admitted it as it now is.
func (d *decision) await() {
	s := d.in
	job := &queue.Job{
		ID:       s.key.ID(s.request.metadata.UID),
		QueuedAt: s.queuedAt(),
		Spread:   queue.Spread(kinds.JobSpread(s.request.job)),
	}
	if slices.ContainsFunc(s.attempts, (*attempt).holds) {
		d.standing.Obstacle = assign.Waitf("EarlierPodsRemain", "The pods of an earlier %s of this name are still stopping.", s.kind.Name())
	}
	if a := s.current; a != nil && !protocol.Retired(a.Assignment) && a.Spec.Stop != nil {
		d.weighLastRun(a, job)
	}
	if d.standing.Obstacle == nil {
		job.Candidates, d.standing.Obstacle = d.candidates()
	}
	if d.standing.Obstacle != nil {
		return
	}
	job.PodSets = s.podsOn(s.eligible(job.Candidates)...)
	d.keepAvoiding(job.PodSets)
	job.RunTime = d.runTime()
	if q := d.standing.Queueing; q != nil {
		job.ClusterQueue = q.ClusterQueue
		job.Priority = q.Priority
		job.NamespaceLabels = s.namespace.Labels
	}
	if s.grantHasLapsed() {
		// Leaving the engine for a moment gives it back.
		d.wakeBy(s.now.Add(time.Millisecond))
		return
	}
	d.wishes.Wait = job
	if grant := s.orders.Grant; grant != nil && reflect.DeepEqual(s.orders.Asked, job) {
		d.start = d.startOn(grant)
	}
}

// grantHasLapsed reports whether the job's cluster or queue has closed while the job waited to start.
func (s *snapshot) grantHasLapsed() bool {
	t := s.placement.granted
	return s.placement.isQueueStopped || t != nil && t.Unavailable(s.now) != ""
}

// runTime is what is left of the job's time limit for its current or next run, or 0 if it has none.
func (d *decision) runTime() time.Duration {
	q := d.standing.Queueing
	if q == nil || q.MaxExecution == nil {
		return 0
	}
	left := *q.MaxExecution
	if last := cmp.Or(d.in.current.assignment(), d.memory.lastAttempt); last != nil {
		left -= last.Spec.History.ExecutionSeconds
	}
	return time.Duration(max(left, 1)) * time.Second
}

// queuedAt is the job's place among those of its priority. As in Kueue, a job whose pods did not get
// ready goes to the back, and one that was preempted keeps its place.
func (s *snapshot) queuedAt() time.Time {
	if a := s.current; a != nil && a.Spec.Stop != nil && a.Spec.Stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout {
		return a.Spec.Stop.Time.Time
	}
	return s.request.metadata.CreationTimestamp.Add(s.arrival.order)
}

// weighLastRun lets the stop of the job's last run steer the next.
func (d *decision) weighLastRun(a *attempt, job *queue.Job) {
	stop, retryAt := a.Spec.Stop, standing.RetryAt(a.Assignment)
	switch {
	case stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout:
		job.Avoid = a.Spec.Target
		d.backOff(stop, retryAt)
	case stop.Reason == workload.RefusalSuspended:
		job.Prefer = a.Spec.Target
		d.backOff(stop, retryAt)
	case stop.Reason == workload.RefusalChanged:
		d.backOff(stop, retryAt)
	case stop.Reason == standing.ReasonRefused:
		job.Avoid = a.Spec.Target
		objection := "did not start it in time"
		if refusal := protocol.RefusalOf(a.Assignment); refusal != nil {
			objection = "refused it: " + refusal.Message
			d.noteDiscard(a, refusal.DiscardedFields)
		}
		d.memory = d.memory.withSetback(a.Spec.Target, objection, retryAt)
	case a.Status.StartedRun > 0 && keepsProgress(d.in.kind):
		job.Prefer = a.Spec.Target
	}
}

func (d *decision) backOff(stop *workload.Stop, until time.Time) {
	if d.standing.Obstacle == nil && !d.in.hasCome(until) {
		d.standing.Obstacle = assign.Waitf("BackingOff", "%s It queues again at %s.", stop.Message, until.UTC().Format(time.RFC3339))
		d.wakeBy(until)
	}
}

func (d *decision) noteDiscard(a *attempt, fields []string) {
	if len(fields) > 0 && a.target != nil {
		d.discard = &fleet.Discard{Target: &a.target.Offer, Source: d.in.key.Source(), Fields: fields, Found: a.Spec.Stop.Time.Time}
	}
}

// startOn orders a new run of the current attempt if that can resume on the granted target, and otherwise the next attempt.
func (d *decision) startOn(grant *queue.Admitted) *start {
	s := d.in
	// The grant is for these very candidates, so its target is among them, and has no objection.
	i := slices.IndexFunc(s.placement.offers, func(offer *fleet.Offer) bool { return offer.Name == grant.Target })
	target, previous := s.placement.offers[i], s.current.assignment()

	plan := &start{next: previous}
	isLive := previous != nil && !protocol.Retired(previous)
	if !isLive || previous.Namespace != target.Namespace || !s.canResume(previous) || d.mustStartAnew(grant.Steering) {
		plan.next = d.nextAttempt(target)
		if isLive {
			plan.closeFirst = protocol.OrderRemoval(previous)
		}
	}
	if !isLive {
		plan.mayHaveRun = true
		plan.justArrived = !d.memory.assigned && s.now.Sub(s.arrival.at) < recentArrival
	}

	plan.next = protocol.OrderRun(plan.next, s.options.Term, s.now)
	spec := &plan.next.Spec
	if isLive && spec.Attempt == previous.Spec.Attempt && previous.Status.UID == "" {
		// The cluster has not taken them over yet, and the job may have given them up since.
		spec.History.Results = s.resultsFor(target, previous)
	}
	spec.PodSecurity = target.PodRules.For(s.placement.policy).Enforced()
	spec.Admission = grant.Admission.DeepCopy()
	if spec.Admission != nil {
		spec.Admission.LocalQueue = d.standing.Queueing.LocalQueue
		spec.Admission.QueuedAt = metav1.NewTime(s.queuedAt())
		spec.Admission.RunSeconds = int32(d.runTime().Seconds())
	}
	s.place(spec, target, grant.Steering)
	s.fill(plan.next, target, s.placement.schemas[i])
	return plan
}

func (d *decision) nextAttempt(target *fleet.Offer) *workload.Assignment {
	s := d.in
	uid := s.request.metadata.UID
	number := s.trace.attempt
	for _, earlier := range append(s.assignments(), d.memory.lastAttempt) {
		if earlier != nil && earlier.Spec.Source.UID == uid {
			number = max(number, earlier.Spec.Attempt)
		}
	}
	next := assign.New(assign.Source(s.kind.Resource(), s.kind.Name(), s.key.Key, uid), s.shard, target, number+1)
	if declared := s.kind.Declared(); declared != nil {
		next.Spec.JobKind = declared.Encode()
	}

	previous := cmp.Or(s.current.assignment(), d.memory.lastAttempt)
	if previous == nil {
		return next
	}
	next.Spec.Stop = previous.Spec.Stop
	next.Spec.History = previous.Spec.History
	next.Spec.History.LastFailure = standing.LastFailure(previous)
	next.Spec.History.Results = s.resultsFor(target, previous)
	if previous.Status.StartedRun > 0 && keepsProgress(s.kind) {
		next.Spec.History.PreviousTarget = previous.Spec.Target
	}
	return next
}

// fill writes the job into an Assignment whose name, attempt, admission and pod sets are set. After an objection
// it has changed nothing.
func (s *snapshot) fill(a *workload.Assignment, target *fleet.Offer, schema fleet.Schema) (objection string) {
	manifest, objection := schema.Fit(s.portable(a.Name), kinds.ImpliedDefaults(s.kind))
	if objection != "" {
		return objection
	}
	for _, part := range s.kind.Parts(manifest) {
		annotatePods(part, a.Spec.Attempt)
		steer(part, &a.Spec)
	}
	a.Spec.Manifest = assign.Encode(manifest.Object)
	a.Spec.SourceSpec = new(s.request.spec)
	a.Spec.SourceAnnotations = s.request.spread
	a.Spec.Claims = s.needs.Claims
	a.Spec.WorkspacePaths = s.needs.WorkspacePaths

	// A job on its cluster keeps the pull secrets that it inherited, whatever its account names now.
	if a.Status.UID == "" {
		a.Spec.Dependencies = nil
	}
	kept := sets.New(a.Spec.Dependencies...)
	for _, dependency := range s.needs.CarriedTo(target) {
		if !kept.Has(dependency) {
			a.Spec.Dependencies = append(a.Spec.Dependencies, dependency)
		}
	}
	return ""
}

// portable returns what of the job travels to any cluster.
func (s *snapshot) portable(assignment string) *unstructured.Unstructured {
	source := s.request.job
	job := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSONValue(source.Object["spec"])}}
	job.SetGroupVersionKind(source.GroupVersionKind())
	job.SetName(source.GetName())
	job.SetLabels(source.GetLabels())
	job.SetAnnotations(source.GetAnnotations())
	kinds.AddSpread(s.kind, job, assignment)

	assign.TrimMetadata(tree.Object(job.Object, "metadata"))
	for i, part := range s.kind.Parts(job) {
		assign.TrimMetadata(tree.Object(part.Job, "metadata"))
		assign.TrimMetadata(part.PodMetadata())
		s.needs.InheritAccount(part.PodSpec(), s.request.templates[i])
	}
	return job
}

// steer adds to the user's own the node labels and tolerations of the admitted flavors, the tolerations of its devices,
// and the hub's choice of nodes.
func steer(part kinds.Part, spec *workload.AssignmentSpec) {
	pod := part.PodSpec()
	admitted := ptr.Deref(admissionOf(spec, part.Name), workload.PodSetAdmission{})
	placed := ptr.Deref(placedOf(spec, part.Name), workload.PlacedPodSet{})
	for key, value := range admitted.NodeSelector {
		tree.Ensure(pod, "nodeSelector")[key] = value
	}
	part.Steer(placed.Steering)
	for _, toleration := range slices.Concat(admitted.Tolerations, placed.Tolerations) {
		// A Toleration always converts.
		added, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		tolerations, _ := pod["tolerations"].([]any)
		pod["tolerations"] = append(tolerations, added)
	}
}

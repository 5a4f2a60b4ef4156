package job

import (
	"cmp"
	"maps"
	"sync/atomic"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// snapshot is all that decide looks at. A part that cannot matter to a job in its state is left empty, and
// is not read, so that its changes do not wake the job.
type snapshot struct {
	key     tenant.JobKey
	now     time.Time
	options Options
	memory  memory
	arrival arrival
	orders  scheduler.Orders
	// entry is what holds for the resource now, and kind what this job is judged under.
	entry catalog.Entry
	kind  kinds.Kind

	// attempts are those of every job that has had the key. current is the one that speaks for this job, or nil.
	attempts []*attempt
	current  *attempt

	sight sight
	// readErr is why the job is unreadable.
	readErr error
	// request is nil unless the job is loading or seen.
	request *request
	// stop is the provider's order for the job, or nil.
	stop *workload.JobStopSpec
	// trace is read only while an Assignment is missing or retired.
	trace trace

	// The rest is read only for a job that is seen, is valid and has not ended.
	shard     string
	namespace *metav1.ObjectMeta
	needs     assign.Needs
	queues    queueFacts
	// dependencies are read until the job has started, in the order of needs.Dependencies.
	dependencies []dependencyFacts
	// claimTemplates holds, by name, those of the pods' ResourceClaimTemplates that exist.
	claimTemplates map[string]*resourcev1.ResourceClaimTemplate
	// undelivered is read once the job has started. It says why a dependency's envelope is out of date.
	undelivered string
	// schema is that of the target on which the job is meant to run.
	schema fleet.Schema
	// placement is read while the job holds nothing.
	placement placementFacts
}

// sight is how much the hub can tell of a job.
type sight int

const (
	// unreadable means that the job's workspace does not answer.
	unreadable sight = iota
	gone
	// loading means that the caches of the job's shard are still filling.
	loading
	seen
)

// trace is what the mirror has left on the tenant's job. An Assignment goes with its SyncTarget, so after that this is
// the only record of the attempt. It is the one thing that flows back from the tenant's view to a decision.
type trace struct {
	// job is the version that the rest was read from.
	job     metav1.Object
	ended   bool
	outcome workload.Outcome
	attempt int32
}

// attempt is an Assignment, and what is known of its target.
type attempt struct {
	*workload.Assignment
	// leaving means that the target is gone, or being deleted.
	leaving bool
	// target is read until the job has finished. It is nil if the fleet has none.
	target *fleet.Target
	// targetIsGone means that kcp has confirmed that.
	targetIsGone bool
	// clusterQueue is the one that admitted it, and pin that of its namespace. They are read only if they could matter.
	clusterQueue *settings.Queue
	pin          pins.Pin
	// stop is read while it holds.
	stop *workload.JobStopSpec
}

// assignment is nil for a nil attempt.
func (a *attempt) assignment() *workload.Assignment {
	if a == nil {
		return nil
	}
	return a.Assignment
}

// holds is false for a nil attempt, as are ended, isStarting and isPlaced.
func (a *attempt) holds() bool { return a != nil && protocol.Holds(a.Assignment) }

func (a *attempt) ended() bool { return a != nil && protocol.Ended(a.Assignment) }

func (a *attempt) isStarting() bool {
	return a != nil && protocol.StateOf(a.Assignment) == protocol.Starting
}

// isPlaced reports whether the job needs no new run.
func (a *attempt) isPlaced() bool { return a.holds() || a.ended() }

type queueFacts struct {
	on bool
	// route is nil if the job's LocalQueue does not exist.
	route *settings.Route
	// priorities holds the provider's values for the classes that the job names, and podPriorities the clusters'.
	priorities, podPriorities map[string]int32
	// upgradedAt is zero until it is known.
	upgradedAt time.Time
	// workloads are the job's own.
	workloads []*kueue.Workload
}

type dependencyFacts struct {
	exists, isToken bool
	// narrowing is read for one that does not exist.
	narrowing kcp.Narrowing
}

type placementFacts struct {
	offers []*fleet.Offer
	// granted is the target of the job's grant, or nil. isQueueStopped is about the queue that made it.
	granted        *fleet.Target
	isQueueStopped bool
	// schemas has one for each offer.
	schemas []fleet.Schema
	claims  map[string][]string
	pin     pins.Pin
	policy  workload.WorkspacePolicySpec
}

// hasEnded reports whether the job has ended by itself, with or without an Assignment to show for it.
func (s *snapshot) hasEnded() bool {
	if s.current == nil {
		return s.trace.ended && !s.isEndedByProvider()
	}
	return s.current.ended()
}

func (s *snapshot) isEndedByProvider() bool { return s.stop != nil && s.stop.Requeue == nil }

// hasStarted reports whether the job's present run may have pods.
func (s *snapshot) hasStarted() bool {
	return s.current.holds() && protocol.Started(s.current.Assignment)
}

// wantsQueue reports whether the job must be admitted for any new run.
func (s *snapshot) wantsQueue() bool {
	queuedByDefault := s.queues.on && s.options.ManageJobsWithoutQueueName
	return queuedByDefault || kinds.QueueName(s.request.metadata) != ""
}

// localQueue returns the name of the job's LocalQueue, or "" if it is not queued. A job that is placed stays as it is
// when queueing is turned on or off, or its label is changed.
func (s *snapshot) localQueue() string {
	a := s.current
	switch {
	case a.isPlaced() && a.Spec.Admission != nil:
		return a.Spec.Admission.LocalQueue
	case a.isPlaced() || !s.wantsQueue():
		return ""
	case a != nil && a.Spec.Admission == nil && s.request.suspendedByUser:
		return ""
	default:
		return s.namedQueue()
	}
}

func (s *snapshot) namedQueue() string {
	return cmp.Or(kinds.QueueName(s.request.metadata), protocol.DefaultLocalQueue)
}

// priorityClasses returns the names that may give the job its priority, the best first.
func (s *snapshot) priorityClasses() []string {
	if class := s.request.metadata.Labels[kinds.PriorityClassLabel]; class != "" {
		return []string{class}
	}
	var classes []string
	for _, template := range s.request.templates {
		if class := template.Spec.PriorityClassName; class != "" {
			classes = append(classes, class)
		}
	}
	return classes
}

// record is what the hub keeps about a job between reconciles. All of it can be lost with the leader.
type record struct {
	reader  *controller.Reader
	arrival atomic.Pointer[arrival]

	// Only the job's reconcile uses these.
	memory memory
	// unsettled is a start whose write may or may not have happened.
	unsettled *workload.Assignment
}

// arrival is a job's entry into the cache, in this term.
type arrival struct {
	at time.Time
	// order is less than a second. It orders the jobs that were created within one.
	order time.Duration
}

// memory is the part of a record that decisions read and change.
type memory struct {
	// assigned is true if a job of this name has had an Assignment, or may have.
	assigned bool
	// forgetAt is set while the job is gone and has no Assignment.
	forgetAt time.Time
	// fencedUntil is when no copy of an unanswered creation can be on its way to kcp any more.
	fencedUntil time.Time
	// sawSuccessor is true once an Assignment of a later term has been seen.
	sawSuccessor bool

	// The rest is about the job with this UID.
	uid types.UID
	// lastAttempt is retired, and may be erased before the next attempt takes over its history.
	lastAttempt *workload.Assignment
	// admittedAt is set from the write of a run until its start is reported.
	admittedAt time.Time
	// inactive is what the job's Workload said last.
	inactive bool
	watch    watch
	// setbacks holds, by target, why the job is not to go there for now. It is replaced, never changed.
	setbacks map[string]setback
}

type setback struct {
	objection string
	until     time.Time
}

// about forgets what is known of an earlier job of the same name.
func (m memory) about(uid types.UID) memory {
	if m.uid == uid {
		return m
	}
	return memory{assigned: m.assigned, fencedUntil: m.fencedUntil, sawSuccessor: m.sawSuccessor, uid: uid}
}

func (m memory) withSetback(target, objection string, until time.Time) memory {
	setbacks := map[string]setback{}
	maps.Copy(setbacks, m.setbacks)
	setbacks[target] = setback{objection, until}
	m.setbacks = setbacks
	return m
}

func (c *Controller) recordOf(key tenant.JobKey) *record {
	return controller.Ensure(&c.records, key, func() *record {
		return &record{reader: controller.NewReader(func(delay time.Duration) { c.Queue.AddAfter(key, delay) })}
	})
}

const (
	// maxRequests is more than the jobs that are on their way through at one time.
	maxRequests = 512
	// maxRequestBytes keeps large jobs from filling the memory.
	maxRequestBytes = 16 << 10
)

// Requests holds the latest jobs as they were read, because defaulting and validating one is most of the work of a
// reconcile. It also knows which Secrets are tokens.
type Requests struct{ jobs, tokens *lru.Cache }

// NewRequests returns empty Requests.
func NewRequests() Requests { return Requests{lru.New(maxRequests), lru.New(maxRequests)} }

func (rs Requests) get(key tenant.JobKey) *request {
	known, _ := rs.jobs.Get(key)
	r, _ := known.(*request)
	return r
}

func (rs Requests) put(key tenant.JobKey, r *request) {
	if r.invalid == "" && len(r.spec.Raw) <= maxRequestBytes {
		rs.jobs.Add(key, r)
	}
}

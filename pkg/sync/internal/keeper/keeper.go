// Package keeper reads the ends of containers' logs before the cluster forgets them, and holds them until the hub has
// stored them. It does nothing until a hub has asked for logs.
package keeper

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// MaxStopDelay is the longest that a stop waits for its logs to be opened.
	MaxStopDelay = 2 * time.Second
	// maxPods is how many of a run's pods are kept for having succeeded, and how many of those that are stopped together, as
	// when a JobSet restarts. Pods are stopped together unless waveGap is between them. Failures are not counted.
	maxPods = 64
	waveGap = time.Minute
	// patience is how long logs are still read after the hub last asked, and how far back a syncer looks when it first does.
	patience = time.Hour

	// maxWaiting bounds the pods that wait to be read, and readsAtOnce those that are: as many that end as that have ended.
	maxWaiting  = 5000
	readsAtOnce = 16
	// endGrace is how long a kubelet has to close the log of a pod that has ended.
	endGrace = time.Second
)

// Keeper is safe for concurrent use.
type Keeper struct {
	Assignments *assignment.Store
	CachedPods  func(ctx context.Context, namespace, assignment string) ([]corev1.Pod, error)
	Pods        corev1client.PodsGetter
	// Wake takes the name of an Assignment whose stop need wait no longer.
	Wake func(name string)

	outbox outbox

	mu sync.Mutex
	// ctx is nil until the caches are full.
	ctx context.Context
	// asked is when a hub was last heard.
	asked time.Time
	// jobs is keyed by the name of the Assignment.
	jobs               map[string]*jobLogs
	waiting, following int
	// A backlog of finished pods must not hold up those that are about to go.
	urgentTurns, calmTurns chan struct{}
}

type jobLogs struct {
	pods map[types.UID]*podLogs
	// succeeded and stopped count the pods of a run.
	run, succeeded, stopped int32
	// lastStopped is when a pod was last seen being stopped.
	lastStopped time.Time
	// stopSince is zero unless the hub has ordered a stop.
	stopSince time.Time
	// opening counts the pods whose logs are wanted, and are not open yet.
	opening int
}

type podLogs struct {
	sign sign
	// isQueued means that a look at the pod is yet to begin. The mutex is held during one.
	isQueued bool
	looking  sync.Mutex
	taken    map[instance]bool
	// ended is done a moment after the pod has.
	ended context.Context
	end   context.CancelFunc
}

// Start comes once the caches are full. The reads stop when the context ends.
func (k *Keeper) Start(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ctx, k.jobs = ctx, map[string]*jobLogs{}
	k.urgentTurns, k.calmTurns = make(chan struct{}, readsAtOnce), make(chan struct{}, readsAtOnce)
	if k.isOn() {
		k.catchUp()
	}
}

func (k *Keeper) isOn() bool { return k.ctx != nil && time.Since(k.asked) < patience }

// Collect sends logs to a hub until its stream breaks.
func (k *Keeper) Collect(ctx context.Context, hub *relay.Stream) error {
	if err := hub.Receive(&relay.Order{}); err != nil {
		return err
	}
	// A hub that has gone asks again when it is back.
	for isHeard := true; isHeard; isHeard = k.outbox.deliver(ctx, hub) == nil {
		k.noteAsked()
	}
	return nil
}

func (k *Keeper) noteAsked() {
	k.mu.Lock()
	defer k.mu.Unlock()
	wasOn := k.isOn()
	if k.asked = time.Now(); !wasOn && k.isOn() {
		k.catchUp()
	}
}

// catchUp looks at what has happened while nothing was kept.
func (k *Keeper) catchUp() {
	for _, a := range k.Assignments.All() {
		stopped := a.Status.StoppedAt
		if protocol.Holds(a) || stopped != nil && time.Since(stopped.Time) < patience {
			k.considerAll(a)
		}
	}
}

// PodChanged takes a trimmed pod of any Assignment, or of none.
func (k *Keeper) PodChanged(pod *corev1.Pod, isGone bool) {
	a := k.Assignments.Get(cluster.AssignmentOf(pod))
	k.mu.Lock()
	defer k.mu.Unlock()
	if a == nil || !k.isOn() {
		return
	}
	if !isGone {
		k.consider(a, pod)
	}
	job := k.jobs[a.Name]
	if job == nil || job.pods[pod.UID] == nil {
		return
	}
	if isGone || cluster.Finished(pod) {
		time.AfterFunc(endGrace, job.pods[pod.UID].end)
	}
	if isGone {
		delete(job.pods, pod.UID)
	}
}

// Forget follows an Assignment's deletion.
func (k *Keeper) Forget(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if job := k.jobs[name]; job != nil {
		for _, pod := range job.pods {
			time.AfterFunc(endGrace, pod.end)
		}
	}
	delete(k.jobs, name)
}

// HoldStop opens the logs of a job that the hub wants stopped, so that they are read to their last words. It returns how
// much longer the stop should wait for that, if at all.
func (k *Keeper) HoldStop(a *workload.Assignment) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.isOn() || a.Spec.State == workload.StateRunning {
		return 0
	}
	job := k.jobOf(a)
	if job.stopSince.IsZero() {
		job.stopSince, job.stopped = time.Now(), 0
		k.considerAll(a)
	}
	if job.opening == 0 {
		return 0
	}
	return max(0, MaxStopDelay-time.Since(job.stopSince))
}

func (k *Keeper) jobOf(a *workload.Assignment) *jobLogs {
	job := k.jobs[a.Name]
	if job == nil {
		job = &jobLogs{pods: map[types.UID]*podLogs{}}
		k.jobs[a.Name] = job
	}
	if job.run != a.Status.StartedRun {
		job.run, job.succeeded, job.stopped, job.stopSince = a.Status.StartedRun, 0, 0, time.Time{}
	}
	return job
}

func (k *Keeper) considerAll(a *workload.Assignment) {
	if a.Status.Namespace == "" {
		return
	}
	// A cache that has been filled does not fail.
	pods, _ := k.CachedPods(k.ctx, a.Status.Namespace, a.Name)
	// The lowest indexes have the shortest names, and tell most.
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	for i := range pods {
		k.consider(a, &pods[i])
	}
}

// consider queues a look at a pod that shows something new.
func (k *Keeper) consider(a *workload.Assignment, pod *corev1.Pod) {
	s := signOf(pod, a.Spec.State != workload.StateRunning)
	isTheJobs := pod.Namespace == a.Status.Namespace && kinds.Registry(kinds.All()).IsJob(a)
	if s == (sign{}) || !isTheJobs || k.waiting >= maxWaiting {
		return
	}
	job := k.jobOf(a)
	logs := job.pods[pod.UID]
	if logs == nil {
		if !job.admits(pod, s, time.Now()) {
			return
		}
		logs = &podLogs{taken: map[instance]bool{}}
		logs.ended, logs.end = context.WithCancel(context.Background())
		job.pods[pod.UID] = logs
	}
	if logs.sign == s {
		return
	}
	logs.sign = s
	if !logs.isQueued {
		logs.isQueued = true
		job.opening++
		k.waiting++
		go k.look(a, job, logs, pod.Name)
	}
}

// admits counts a pod towards its run's limits, and reports whether it is within them.
func (j *jobLogs) admits(pod *corev1.Pod, s sign, now time.Time) bool {
	switch {
	case s.isEnding || pod.DeletionTimestamp != nil:
		if now.Sub(j.lastStopped) > waveGap {
			j.stopped = 0
		}
		j.lastStopped = now
		j.stopped++
		return j.stopped <= maxPods
	case pod.Status.Phase == corev1.PodSucceeded:
		j.succeeded++
		return j.succeeded <= maxPods
	}
	return true
}

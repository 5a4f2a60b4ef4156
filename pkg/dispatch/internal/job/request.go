package job

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// request is a job as it is to run. It is never changed.
type request struct {
	kind kinds.Kind
	// metadata is that of the tenant's job.
	metadata        *metav1.ObjectMeta
	suspendedByUser bool
	// basis is what the job was judged against.
	basis basis

	// job is prepared, and has no status and no change that may not travel. spec and spread are what an Assignment
	// keeps of it, from before it was prepared.
	job    *unstructured.Unstructured
	spec   runtime.RawExtension
	spread map[string]string

	podSets   []queue.PodSet
	templates []*corev1.PodTemplateSpec
	// workloadPodSets are the Workload's, as JSON.
	workloadPodSets []byte

	// invalid says why the job can never run, and refusedChange why it goes on as it was.
	invalid, refusedChange string
	// isRewritten is true after a change that the copy on the job's cluster cannot follow.
	isRewritten bool
}

// basis is all that the verdict on a change depends on, of the job's Assignment. It is zero if there is none.
type basis struct {
	uid             types.UID
	generation      int64
	holds, isStored bool
}

func basisOf(a *workload.Assignment) basis {
	if a == nil {
		return basis{}
	}
	return basis{uid: a.UID, generation: a.Generation, holds: protocol.Holds(a), isStored: a.Status.UID != ""}
}

// isValidFor reports whether reading the job again would give the same request. The request may be nil.
func (r *request) isValidFor(kind kinds.Kind, job *metav1.ObjectMeta, current *workload.Assignment) bool {
	if r == nil || !kinds.Same(r.kind, kind) || tenant.Edited(r.metadata, job) {
		return false
	}
	return r.basis == basisOf(current) || r.refusedChange == "" && r.isAcceptedBy(current)
}

// isAcceptedBy reports whether an Assignment, which may be nil, has the job's spec as it is.
func (r *request) isAcceptedBy(a *workload.Assignment) bool {
	if r == nil || a == nil || a.Spec.SourceSpec == nil || !kinds.Same(r.kind, kindOf(a)) {
		return false
	}
	return bytes.Equal(r.spec.Raw, a.Spec.SourceSpec.Raw) && maps.Equal(r.spread, a.Spec.SourceAnnotations)
}

// readRequest repeats the webhook's checks, which fail open.
func readRequest(kind kinds.Kind, job *unstructured.Unstructured, current *workload.Assignment) *request {
	r := &request{
		kind:            kind,
		metadata:        metadataOf(job),
		suspendedByUser: tenant.SuspendedByUser(kind, job),
		basis:           basisOf(current),
	}
	job = job.DeepCopy()
	delete(job.Object, "status")
	kind.Default(job)
	r.setJob(job)

	var err error
	if current == nil || !kinds.Same(kind, kindOf(current)) {
		err = kinds.FatalErrors(kind.Validate(job)).ToAggregate()
	} else {
		r.screenMetadata(kind.Declared())
		if !r.isAcceptedBy(current) {
			err = r.screenChange(kind, current)
		}
	}
	if err == nil {
		err = kind.Prepare(r.job).ToAggregate()
	}
	if err == nil {
		r.podSets, r.templates, err = readPodSets(kind, r.job)
	}
	switch {
	case err != nil:
		r.invalid = err.Error()
	case len(r.podSets) == 0:
		r.invalid = "it has no pods"
	default:
		r.workloadPodSets = encodePodSets(r.podSets, r.templates)
	}
	return r
}

func metadataOf(job *unstructured.Unstructured) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		UID:               job.GetUID(),
		Generation:        job.GetGeneration(),
		CreationTimestamp: job.GetCreationTimestamp(),
		Labels:            job.GetLabels(),
		Annotations:       job.GetAnnotations(),
	}
}

func (r *request) setJob(job *unstructured.Unstructured) {
	r.job = job
	r.spec = assign.Encode(r.kind.WrittenSpec(job))
	r.spread = job.GetAnnotations()
	maps.DeleteFunc(r.spread, func(key, _ string) bool { return !isSpreadAnnotation(key) })
}

func isSpreadAnnotation(key string) bool {
	return key == workload.OnePodPerAnnotation || key == workload.ColocateOnAnnotation
}

// screenMetadata takes nil for a kind that is built in.
func (r *request) screenMetadata(kind *kinds.Declared) {
	if kind == nil {
		return
	}
	if problems := kind.DropRefusedMetadata(r.job); len(problems) > 0 {
		r.refusedChange = protocol.Shorten(problems.ToAggregate().Error())
	}
}

// screenChange judges the job against its last accepted form. After a forbidden change, the job goes on as it was.
func (r *request) screenChange(kind kinds.Kind, a *workload.Assignment) error {
	last, err := acceptedJob(a)
	if err != nil {
		return fmt.Errorf("Assignment %s has lost the job's spec: %w", a.Name, err)
	}
	accepted, proposed := r.job.DeepCopy(), r.job.DeepCopy()
	accepted.Object["spec"] = last.Object["spec"]
	annotations := accepted.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return isSpreadAnnotation(key) })
	accepted.SetAnnotations(labels.Merge(annotations, a.Spec.SourceAnnotations))
	kind.Default(accepted)
	// Whether scheduling fields may change depends on what runs, not on what the tenant's copy shows.
	kind.SetSuspended(accepted, !r.basis.holds)
	kind.SetSuspended(proposed, !r.basis.holds)

	isOnACluster := r.basis.holds || r.basis.isStored
	switch problems := kind.ValidateUpdate(proposed, accepted); {
	case len(problems) > 0:
		r.refusedChange = protocol.Shorten(problems.ToAggregate().Error())
	case isOnACluster && kinds.JobSpread(proposed) != kinds.JobSpread(accepted):
		r.refusedChange = "one-pod-per and colocate-on set the pods' affinity, which cannot change once the job is on a cluster"
	default:
		r.isRewritten = kind.Declared() != nil && kind.Declared().FixedChange(proposed, accepted) != nil
		return nil
	}
	r.setJob(accepted)
	return nil
}

// acceptedJob returns the job as of the last change that was allowed to travel. It has a spec, which
// is empty after an error, and of its metadata only its name and the annotations that shape its pods.
func acceptedJob(a *workload.Assignment) (*unstructured.Unstructured, error) {
	spec := map[string]any{}
	err := json.Unmarshal(ptr.Deref(a.Spec.SourceSpec, runtime.RawExtension{}).Raw, &spec)
	job := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	job.SetName(a.Spec.Source.Name)
	job.SetAnnotations(a.Spec.SourceAnnotations)
	return job, err
}

// readPodSets returns a job's pods as the engine needs them, and their templates.
func readPodSets(kind kinds.Kind, job *unstructured.Unstructured) ([]queue.PodSet, []*corev1.PodTemplateSpec, error) {
	var podSets []queue.PodSet
	var templates []*corev1.PodTemplateSpec
	for _, part := range kind.Parts(job) {
		template, err := part.PodTemplate()
		if err != nil {
			return nil, nil, err
		}
		podSet := queue.PodSet{
			Name:          part.Name,
			Count:         part.Pods(),
			Requests:      kinds.PodRequests(&template.Spec),
			NodeSelector:  template.Spec.NodeSelector,
			Tolerations:   template.Spec.Tolerations,
			Spread:        queue.Spread(part.Spread()),
			Exclusion:     queue.Exclusion(kind.Exclusion(job, part)),
			Topology:      queue.Topology(kinds.TopologyOf(template)),
			RuntimeClass:  ptr.Deref(template.Spec.RuntimeClassName, ""),
			PriorityClass: template.Spec.PriorityClassName,
		}
		if affinity := template.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			podSet.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}
		podSets = append(podSets, podSet)
		templates = append(templates, template)
	}
	return podSets, templates, nil
}

// encodePodSets keeps of each template what bears on admission. The rest would only make every
// write of the Workload larger, and its schema is stricter than a cluster about some of it.
func encodePodSets(podSets []queue.PodSet, templates []*corev1.PodTemplateSpec) []byte {
	trim := func(containers []corev1.Container) []corev1.Container {
		var trimmed []corev1.Container
		for _, c := range containers {
			trimmed = append(trimmed, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
		return trimmed
	}
	var converted []kueue.PodSet
	for i, podSet := range podSets {
		pod := &templates[i].Spec
		converted = append(converted, kueue.PodSet{
			Name:  kueue.NewPodSetReference(podSet.Name),
			Count: podSet.Count,
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				InitContainers:    trim(pod.InitContainers),
				Containers:        trim(pod.Containers),
				Resources:         pod.Resources,
				Overhead:          pod.Overhead,
				NodeSelector:      pod.NodeSelector,
				Affinity:          pod.Affinity,
				Tolerations:       pod.Tolerations,
				PriorityClassName: pod.PriorityClassName,
			}},
		})
	}
	// These types always encode.
	encoded, _ := json.Marshal(converted)
	return encoded
}

// currentOf picks the Assignment that speaks for a job, or nil. There are several while an earlier
// attempt is cleaned up, or when a deposed leader wrote one late.
func currentOf(assignments []*workload.Assignment, uid types.UID, term string) *workload.Assignment {
	var current *workload.Assignment
	for _, a := range assignments {
		if a.Spec.Source.UID == uid && (current == nil || compareAttempts(a, current, term) > 0) {
			current = a
		}
	}
	return current
}

// compareAttempts ranks higher the attempt that has the better right to speak for its job.
func compareAttempts(a, b *workload.Assignment, term string) int {
	rank := func(a *workload.Assignment) int {
		switch {
		case protocol.Ended(a):
			return 4
		case protocol.Holds(a) && protocol.Started(a):
			return 3
		case protocol.Holds(a) && a.Spec.Term == term:
			return 2
		case !protocol.Retired(a):
			return 1
		default:
			return 0
		}
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Spec.Attempt, b.Spec.Attempt), cmp.Compare(a.Namespace, b.Namespace))
}

// holdings returns what each of a key's Assignments holds. The request, which may be nil, only saves reading a spec again.
func holdings(key tenant.JobKey, assignments []*workload.Assignment, term string, r *request) []scheduler.Holding {
	var held []scheduler.Holding
	for _, a := range assignments {
		if !protocol.Holds(a) {
			continue
		}
		id := key.ID(a.Spec.Source.UID)
		if a != currentOf(assignments, a.Spec.Source.UID, term) {
			// It is about to be removed, and until then its pods are charged beside the job's.
			id += "/" + a.Namespace + "/" + a.Name
		}
		held = append(held, holdingOf(id, a, r))
	}
	return held
}

func holdingOf(id string, a *workload.Assignment, r *request) scheduler.Holding {
	podSets, spread := acceptedPods(a, r)
	job := queue.Job{ID: id, PodSets: asPlaced(podSets, &a.Spec), Spread: spread}
	for i, podSet := range job.PodSets {
		job.PodSets[i].Count = standing.HeldPods(a, podSet.Name, podSet.Count)
	}
	if admission := a.Spec.Admission; admission != nil {
		job.ClusterQueue = admission.ClusterQueue
		job.Priority = admission.Priority
		job.QueuedAt = admission.QueuedAt.Time
		job.RunTime = time.Duration(admission.RunSeconds) * time.Second
	}
	return scheduler.Holding{Job: job, Reservation: queue.Reservation{
		Target:     a.Spec.Target,
		Assignment: a.Name,
		Admission:  standing.HeldAdmission(a),
		Since:      a.Spec.RunSince.Time,
		Stopping:   !protocol.Running(a),
	}}
}

// acceptedPods returns the pods of the job that an Assignment has.
func acceptedPods(a *workload.Assignment, r *request) ([]queue.PodSet, queue.Spread) {
	if r.isAcceptedBy(a) {
		return r.podSets, queue.Spread(kinds.JobSpread(r.job))
	}
	// The hub wrote the spec. Were it damaged, the admission would still be charged.
	accepted, _ := acceptedJob(a)
	// JobSet's own annotations shape its pods too, and only the manifest has them.
	var manifest metav1.PartialObjectMetadata
	_ = json.Unmarshal(a.Spec.Manifest.Raw, &manifest)
	accepted.SetAnnotations(labels.Merge(manifest.Annotations, a.Spec.SourceAnnotations))
	kind := kindOf(a)
	_ = kind.Prepare(accepted)
	podSets, _, _ := readPodSets(kind, accepted)
	return podSets, queue.Spread(kinds.JobSpread(accepted))
}

// HeldRequests returns what the pods of an Assignment's present run request, in all.
func HeldRequests(a *workload.Assignment) corev1.ResourceList {
	return totalRequests(holdingOf("", a, nil).Job.PodSets)
}

func totalRequests(podSets []queue.PodSet) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, podSet := range podSets {
		capacity.AddTimes(total, podSet.Requests, podSet.Count)
	}
	return total
}

package queue_test

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue"
)

// books is the property tests' own account of quota and room. It shares no code with the engine, and
// works everything out from the definitions each time.
type books struct {
	*world
	used map[entry]int64
}

// entry is a queue's use of a flavor's resource or, with no flavor, a target's use of a resource.
type entry struct {
	owner, flavor string
	resource      corev1.ResourceName
}

func newBooks(w *world) *books {
	b := &books{world: w, used: map[entry]int64{}}
	for id, r := range w.Running {
		b.enter(w.Jobs[id], r.Target, r.Admission)
	}
	return b
}

func (b *books) enter(job queue.Job, target string, admission *v1alpha1.Admission) []entry {
	var entries []entry
	add := func(e entry, n int64) {
		if n > 0 {
			b.used[e] += n
			entries = append(entries, e)
		}
	}
	for i, set := range job.PodSets {
		add(entry{target, "", corev1.ResourcePods}, int64(set.Count))
		for resource, quantity := range set.Requests {
			add(entry{target, "", resource}, quantity.Value()*int64(set.Count))
			if admission != nil {
				add(entry{job.ClusterQueue, admission.PodSets[i].Flavors[resource], resource}, quantity.Value()*int64(set.Count))
			}
		}
	}
	return entries
}

// admit enters a job, and returns what it exceeds.
func (b *books) admit(job queue.Job, target string, admission *v1alpha1.Admission) string {
	if b.cordoned[target] {
		return target + " is cordoned"
	}
	before := &books{b.world, maps.Clone(b.used)}
	for _, e := range b.enter(job, target, admission) {
		if size, isTarget := b.machines[e.owner]; isTarget {
			if most := size[e.resource]; b.used[e] > most.Value() {
				return fmt.Sprintf("%s runs out of %s", e.owner, e.resource)
			}
			continue
		}
		if b.terms(e) == nil {
			return fmt.Sprintf("%+v has no quota", e)
		}
		// Quota may have been lowered, so an excess counts only where this job added to it.
		for ; e.owner != ""; e.owner = b.parent(e.owner) {
			now, then := b.balance(e), before.balance(e)
			limit := int64(1 << 40)
			if terms := b.terms(e); b.parent(e.owner) == "" {
				limit = 0
			} else if terms != nil && terms.BorrowingLimit != nil {
				limit = terms.BorrowingLimit.Value()
			}
			if now < then && now < -limit {
				return fmt.Sprintf("%+v is %d over its quota, and may borrow %d", e, -now, limit)
			}
		}
	}
	return ""
}

// balance is what a queue or cohort has to spare, or, if negative, borrows.
func (b *books) balance(e entry) int64 {
	balance := -b.used[e]
	if terms := b.terms(e); terms != nil {
		balance += terms.NominalQuota.Value()
	}
	for _, name := range []string{"left", "right", "q0", "q1", "q2", "q3"} {
		if b.parent(name) != e.owner {
			continue
		}
		child := entry{name, e.flavor, e.resource}
		lent := b.balance(child)
		if terms := b.terms(child); terms != nil && terms.LendingLimit != nil {
			lent = min(lent, terms.LendingLimit.Value())
		}
		balance += lent
	}
	return balance
}

func (b *books) lookUp(name string) (parent kueue.CohortReference, groups []kueue.ResourceGroup) {
	if spec := b.spec(name); spec != nil {
		return spec.CohortName, spec.ResourceGroups
	}
	for _, cohort := range b.config.Cohorts {
		if cohort.Name == name {
			return cohort.Spec.ParentName, cohort.Spec.ResourceGroups
		}
	}
	return "", nil
}

func (b *books) parent(name string) string {
	parent, _ := b.lookUp(name)
	return string(parent)
}

func (b *books) terms(e entry) *kueue.ResourceQuota {
	_, groups := b.lookUp(e.owner)
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for i := range flavor.Resources {
				if string(flavor.Name) == e.flavor && flavor.Resources[i].Name == e.resource {
					return &flavor.Resources[i]
				}
			}
		}
	}
	return nil
}

// fits tries the job on every target, with every combination of flavors.
func (b *books) fits(job queue.Job) bool {
	for target := range b.machines {
		for combination := range 1 << len(job.PodSets) {
			var admission *v1alpha1.Admission
			if job.ClusterQueue != "" {
				admission = &v1alpha1.Admission{}
				for i := range job.PodSets {
					flavor := fmt.Sprintf("f%d", combination>>i&1)
					flavors := map[corev1.ResourceName]string{"cpu": flavor, "memory": flavor, "nvidia.com/gpu": "g0"}
					admission.PodSets = append(admission.PodSets, v1alpha1.PodSetAdmission{Flavors: flavors})
				}
			}
			if b.covers(job, admission) && (&books{b.world, maps.Clone(b.used)}).admit(job, target, admission) == "" {
				return true
			}
		}
	}
	return false
}

// covers reports whether the job's queue exists and has each of the flavors, even for a pod set with no pods.
func (b *books) covers(job queue.Job, admission *v1alpha1.Admission) bool {
	return admission == nil || !slices.ContainsFunc(admission.PodSets, func(set v1alpha1.PodSetAdmission) bool {
		return b.terms(entry{job.ClusterQueue, set.Flavors["cpu"], "cpu"}) == nil
	})
}

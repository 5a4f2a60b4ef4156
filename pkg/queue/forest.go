package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// The reasons of an inactive ClusterQueue, beside Kueue's own.
const (
	reasonNotFound      = "NotFound"
	reasonInvalid       = "InvalidSpec"
	reasonInvalidCohort = "InvalidCohort"
	reasonInvalidFlavor = "InvalidFlavor"
	reasonUnsupported   = "Unsupported"
)

// flavor is a ResourceFlavor.
type flavor struct {
	name    string
	spec    *kueue.ResourceFlavorSpec
	invalid string
	// levels is nil unless the flavor names a Topology that exists.
	levels []string
}

// forest builds the trees of accounts from a configuration.
type forest struct {
	specs    specs
	flavors  map[string]*flavor
	findings map[string]Findings
	cohorts  map[string]*account
	sources  map[*account]quotaSource
	roots    []*account
}

type quotaSource struct {
	groups []kueue.ResourceGroup
	// invalid quota still covers the jobs that run on it, so that they do not count as borrowing
	// from others. None of it is lent.
	invalid bool
}

func newForest(s specs) *forest {
	f := &forest{specs: s, flavors: map[string]*flavor{}, findings: map[string]Findings{}, cohorts: map[string]*account{}, sources: map[*account]quotaSource{}}
	for name, spec := range s.Flavors {
		f.flavors[name] = &flavor{name: name, spec: spec, invalid: CheckFlavor(&kueue.ResourceFlavor{Spec: *spec}).Invalid}
		if spec.TopologyName != nil {
			f.flavors[name].levels = s.Levels[string(*spec.TopologyName)]
		}
	}
	for name, spec := range s.Cohorts {
		findings := checkCohort(spec)
		if path := f.ancestry(name); f.parentOf(path[len(path)-1]) == name {
			findings.Invalid = fmt.Sprintf("spec.parentName: the cohorts form a cycle (%s, %s); remove one parentName", strings.Join(path, ", "), name)
		}
		f.findings[name] = findings
	}
	for _, name := range slices.Sorted(maps.Keys(s.Cohorts)) {
		f.cohort(name)
	}
	return f
}

func (f *forest) parentOf(cohort string) string {
	if spec := f.specs.Cohorts[cohort]; spec != nil {
		return string(spec.ParentName)
	}
	return ""
}

// ancestry lists a cohort and those above it, each once.
func (f *forest) ancestry(cohort string) []string {
	var path []string
	for ; cohort != "" && !slices.Contains(path, cohort); cohort = f.parentOf(cohort) {
		path = append(path, cohort)
	}
	return path
}

// cohort returns a cohort's account. As in Kueue, naming a cohort is enough to make it exist.
func (f *forest) cohort(name string) *account {
	if a := f.cohorts[name]; a != nil {
		return a
	}
	a := &account{weight: 1}
	f.cohorts[name] = a
	if spec := f.specs.Cohorts[name]; spec != nil {
		a.weight = weightOf(spec.FairSharing)
		f.sources[a] = quotaSource{spec.ResourceGroups, f.findings[name].Invalid != ""}
	}
	f.attach(a, f.parentOf(name))
	return a
}

func (f *forest) attach(a *account, cohort string) {
	if cohort != "" {
		// Leaving out the link that would close a cycle keeps the accounts a tree.
		if parent := f.cohort(cohort); !a.contains(parent) {
			a.parent = parent
			parent.children = append(parent.children, a)
			return
		}
	}
	f.roots = append(f.roots, a)
}

// plant gives a queue its settings and an account.
func (f *forest) plant(q *clusterQueue) {
	spec := f.specs.Queues[q.name]
	if spec == nil {
		q.unconfigure()
		return
	}
	q.settings = settings{spec: spec, policy: policyOf(spec), timing: f.specs.Timings[q.name], flavors: f.flavors, findings: checkClusterQueue(spec)}
	q.inactive = f.whyInactive(q)
	q.namespaces = labels.Nothing()
	if selector, err := metav1.LabelSelectorAsSelector(spec.NamespaceSelector); err == nil {
		q.namespaces = selector
	}
	q.account = &account{queue: q, weight: weightOf(spec.FairSharing)}
	f.sources[q.account] = quotaSource{spec.ResourceGroups, q.findings.Invalid != ""}
	f.attach(q.account, string(spec.CohortName))
}

func (f *forest) whyInactive(q *clusterQueue) Wait {
	inactive := func(reason, format string, args ...any) Wait {
		return Wait{reason, "ClusterQueue " + q.name + " " + fmt.Sprintf(format, args...) + "."}
	}
	if q.findings.Invalid != "" {
		return inactive(reasonInvalid, "is invalid: %s", q.findings.Invalid)
	}
	if stop := q.spec.StopPolicy; stop != nil && cmp.Or(*stop, kueue.None) != kueue.None {
		return inactive(kueue.ClusterQueueActiveReasonStopped, "is stopped (%s); the provider can set spec.stopPolicy to None", *stop)
	}
	if hasAdmissionChecks(q.spec) {
		// A check is a gate. Admitting without it would let through what the provider meant to hold.
		return inactive(reasonUnsupported, "has admission checks, which jobferry does not run; the provider must remove spec.admissionChecksStrategy")
	}
	for _, cohort := range f.ancestry(string(q.spec.CohortName)) {
		if invalid := f.findings[cohort].Invalid; invalid != "" {
			return inactive(reasonInvalidCohort, "is in Cohort %s, which is invalid: %s", cohort, invalid)
		}
	}
	for _, group := range q.spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			switch flavor := f.flavors[string(quotas.Name)]; {
			case flavor == nil:
				return inactive(kueue.ClusterQueueActiveReasonFlavorNotFound, "uses ResourceFlavor %s, which does not exist; the provider must create it", quotas.Name)
			case flavor.invalid != "":
				return inactive(reasonInvalidFlavor, "uses ResourceFlavor %s, which is invalid: %s", quotas.Name, flavor.invalid)
			}
		}
	}
	return Wait{}
}

// finish fills in the quotas, once every queue is planted.
func (f *forest) finish() {
	for _, root := range f.roots {
		t := &tree{root: root, slots: map[flavorResource]slot{}}
		accounts := []*account{root}
		for i := 0; i < len(accounts); i++ {
			accounts = append(accounts, accounts[i].children...)
		}
		f.numberSlots(t, accounts)
		for _, a := range accounts {
			f.fillCells(t, a)
			if q := a.queue; q != nil {
				q.tree = t
				t.queues = append(t.queues, q)
				if q.strict {
					t.strict = append(t.strict, q)
				}
			}
		}
		root.sumUp()
		t.measure(root)
	}
}

func eachQuota(groups []kueue.ResourceGroup, visit func(flavorResource, kueue.ResourceQuota)) {
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				visit(flavorResource{string(flavor.Name), quota.Name}, quota)
			}
		}
	}
}

func (f *forest) numberSlots(t *tree, accounts []*account) {
	var names []corev1.ResourceName
	for _, a := range accounts {
		eachQuota(f.sources[a].groups, func(key flavorResource, _ kueue.ResourceQuota) {
			if _, numbered := t.slots[key]; numbered {
				return
			}
			t.slots[key] = slot(len(t.slots))
			if !slices.Contains(names, key.resource) {
				names = append(names, key.resource)
				t.resources = append(t.resources, nil)
			}
			i := slices.Index(names, key.resource)
			t.resources[i] = append(t.resources[i], t.slots[key])
		})
	}
	t.held = make([]int64, len(t.slots))
}

func (f *forest) fillCells(t *tree, a *account) {
	source := f.sources[a]
	a.cells = slices.Repeat([]cell{{borrowingLimit: noLimit, lendingLimit: noLimit}}, len(t.slots))
	eachQuota(source.groups, func(key flavorResource, quota kueue.ResourceQuota) {
		limit := func(q *resource.Quantity) int64 {
			if q == nil {
				return noLimit
			}
			return min(amount.Of(key.resource, *q), amount.Max)
		}
		a.cells[t.slots[key]] = cell{quota: limit(&quota.NominalQuota), borrowingLimit: limit(quota.BorrowingLimit), lendingLimit: limit(quota.LendingLimit), smallest: amount.Max}
	})
	if source.invalid {
		for s := range a.cells {
			a.cells[s].lendingLimit = 0
		}
	}
}

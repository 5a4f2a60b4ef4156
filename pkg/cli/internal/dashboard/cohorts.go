package dashboard

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

// branch is a queue, or a cohort with the sums of all that is below it.
type branch struct {
	overview.Queue
	IsCohort    bool
	LocalQueues []string
	Children    []*branch

	namespace string
}

// JobsLink leads to a queue's live jobs, which a tenant's list has by namespace and LocalQueue.
func (b *branch) JobsLink() string {
	query := url.Values{"queue": {b.Name}}
	if len(b.LocalQueues) > 0 {
		query = url.Values{"queue": b.LocalQueues[:1], "namespace": {b.namespace}}
	}
	return "jobs?" + query.Encode()
}

// treeOf returns the cohorts that have no parent, and then the queues that have no cohort. A cohort that is its own
// ancestor counts as having no parent.
func treeOf(queues Queues) (roots []*branch) {
	cohorts, parents := map[string]*branch{}, map[string]string{}
	// A cohort exists once something names it.
	cohort := func(name string) *branch {
		if cohorts[name] == nil {
			cohorts[name] = &branch{Queue: overview.Queue{Name: name}, IsCohort: true}
		}
		return cohorts[name]
	}
	for _, object := range queues.Cohorts {
		cohort(object.Name).Resources = ownQuota(&object)
		if parent := string(object.Spec.ParentName); parent != "" {
			parents[object.Name] = cohort(parent).Name
		}
	}
	var loose []*branch
	for _, queue := range queues.Queues {
		leaf := &branch{Queue: queue, LocalQueues: queues.LocalQueues[queue.Name], namespace: queues.Namespace}
		if queue.Cohort == "" {
			loose = append(loose, leaf)
		} else {
			cohort(queue.Cohort).Children = append(cohort(queue.Cohort).Children, leaf)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cohorts)) {
		if parent := parents[name]; parent == "" || isOwnAncestor(name, parents) {
			roots = append(roots, cohorts[name])
		} else {
			cohorts[parent].Children = append(cohorts[parent].Children, cohorts[name])
		}
	}
	for _, root := range roots {
		root.addUp()
	}
	return append(roots, loose...)
}

func isOwnAncestor(name string, parents map[string]string) bool {
	ancestor := name
	for range len(parents) {
		if ancestor = parents[ancestor]; ancestor == name {
			return true
		}
	}
	return false
}

func ownQuota(cohort *kueue.Cohort) (quotas []overview.Usage) {
	for _, group := range cohort.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				quotas = append(quotas, overview.Usage{Flavor: string(flavor.Name), Name: quota.Name, NominalQuota: quota.NominalQuota})
			}
		}
	}
	return quotas
}

func (b *branch) addUp() {
	if !b.IsCohort {
		return
	}
	for _, child := range b.Children {
		child.addUp()
		b.Pending += child.Pending
		b.Admitted += child.Admitted
		for _, usage := range child.Resources {
			b.add(usage)
		}
	}
	for i := range b.Resources {
		usage := &b.Resources[i]
		if usage.Used.Cmp(usage.NominalQuota) > 0 {
			usage.Borrowed = usage.Used.DeepCopy()
			usage.Borrowed.Sub(usage.NominalQuota)
		}
	}
	slices.SortStableFunc(b.Resources, func(x, y overview.Usage) int { return cmp.Compare(x.Flavor, y.Flavor) })
}

func (b *branch) add(usage overview.Usage) {
	i := slices.IndexFunc(b.Resources, func(u overview.Usage) bool { return u.Flavor == usage.Flavor && u.Name == usage.Name })
	if i < 0 {
		i = len(b.Resources)
		b.Resources = append(b.Resources, overview.Usage{Flavor: usage.Flavor, Name: usage.Name})
	}
	sum := &b.Resources[i]
	sum.Used, sum.NominalQuota = plus(sum.Used, usage.Used), plus(sum.NominalQuota, usage.NominalQuota)
}

// plus changes neither, since other requests read the same answer.
func plus(a, b resource.Quantity) resource.Quantity {
	sum := a.DeepCopy()
	sum.Add(b.DeepCopy())
	return sum
}

// quotaBar is as long as the nominal quota or the usage, whichever is more. The lengths are shares of that.
type quotaBar struct {
	overview.Usage
	NominalEnd, OwnEnd, UsedEnd string
	IsBorrowing                 bool
}

// Bars has one for each resource in each flavor.
func (b *branch) Bars() (bars []quotaBar) {
	for _, usage := range b.Resources {
		nominal, used := usage.NominalQuota.AsApproximateFloat64(), usage.Used.AsApproximateFloat64()
		whole := max(nominal, used)
		bars = append(bars, quotaBar{
			Usage: usage, IsBorrowing: usage.Borrowed.Sign() > 0,
			NominalEnd: percent(nominal, whole), OwnEnd: percent(min(used, nominal), whole), UsedEnd: percent(used, whole),
		})
	}
	return bars
}

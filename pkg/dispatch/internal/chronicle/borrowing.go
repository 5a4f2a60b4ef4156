package chronicle

import (
	"cmp"
	"math"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/history"
)

// noise is the share of a quota that adding up floating-point numbers can be off by.
const noise = 1e-9

// borrow returns, for each of a queue's entries, its holding with the part that is beyond the nominal quota. The runs that were
// admitted last are the ones that borrow, so the parts add up to what the queue borrows, and an end changes few of them.
func borrow(entries []history.Entry, queue *kueue.ClusterQueue) [][]history.Amount {
	nominal := map[history.Resource]float64{}
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				nominal[history.Resource{Flavor: string(flavor.Name), Name: string(quota.Name)}] = quota.NominalQuota.AsApproximateFloat64()
			}
		}
	}
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(entries[i].Run.Admitted.Compare(entries[j].Run.Admitted), cmp.Compare(entries[i].ID, entries[j].ID))
	})

	holdings, used := make([][]history.Amount, len(entries)), map[history.Resource]float64{}
	for _, i := range order {
		holdings[i] = slices.Clone(entries[i].Run.Holding)
		for n, amount := range holdings[i] {
			used[amount.Resource] += amount.Held
			beyond := used[amount.Resource] - nominal[amount.Resource]
			if beyond <= noise*nominal[amount.Resource] {
				beyond = 0
			}
			holdings[i][n].Borrowed = math.Min(beyond, amount.Held)
		}
	}
	return holdings
}

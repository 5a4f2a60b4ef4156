package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

type fleetPage struct {
	*frame
	Clusters part[[]clusterCard]
	Checks   part[[]Check]
	// Resource is the one that the maps show, of the Resources that any cluster has.
	Resource  string
	Resources []string
}

type clusterCard struct {
	overview.Cluster
	Rooms []room
	Kinds []kindOnCluster
	Map   nodeMap
}

// room has the share of a resource that is in use.
type room struct {
	overview.Room
	UsedEnd string
}

// kindOnCluster is empty in Missing if the cluster can run the kind.
type kindOnCluster struct{ Kind, Missing string }

func (s *Server) showFleet(w http.ResponseWriter, r *http.Request) {
	f, cancel := s.newFrame(r, "fleet", "Fleet")
	defer cancel()
	if !s.Viewer.IsProvider {
		renderProblem(w, f, onlyForProvider, "jobs")
		return
	}
	clusters, checks := s.memos.fleet.begin(struct{}{}), s.memos.doctor.begin(struct{}{})
	fleet := take(f, clusters)
	// The checks are made less often, and must not make the clusters look old.
	asOf := f.AsOf
	page := &fleetPage{frame: f, Checks: take(f, checks), Resources: resourcesOf(fleet.Value)}
	f.AsOf = asOf
	page.Resource = cmp.Or(f.Asked("resource"), mainResource(page.Resources))
	page.Clusters = part[[]clusterCard]{cardsOf(fleet.Value, corev1.ResourceName(page.Resource)), fleet.IsRead, fleet.Problem}
	render(w, "fleet.html", page.Clusters.Problem, page)
}

func resourcesOf(fleet Fleet) []string {
	names := sets.New[string]()
	for _, cluster := range fleet.Clusters {
		for _, room := range cluster.Resources {
			if !overview.IsSeldomScarce(room.Name) {
				names.Insert(string(room.Name))
			}
		}
	}
	return sets.List(names)
}

func cardsOf(fleet Fleet, resource corev1.ResourceName) (cards []clusterCard) {
	for _, cluster := range fleet.Clusters {
		card := clusterCard{Cluster: cluster.Cluster, Map: mapOf(cluster.Capacity, resource)}
		if card.Map.Nodes == 0 {
			card.Map = mapOf(cluster.Capacity, corev1.ResourceCPU)
		}
		for _, r := range cluster.Resources {
			if !overview.IsSeldomScarce(r.Name) {
				whole := r.Allocatable.AsApproximateFloat64()
				card.Rooms = append(card.Rooms, room{r, percent(whole-r.Free.AsApproximateFloat64(), whole)})
			}
		}
		for _, kind := range fleet.Kinds {
			for _, on := range kind.Clusters {
				if on.Name == cluster.Name {
					card.Kinds = append(card.Kinds, kindOnCluster{kind.Kind, on.Missing})
				}
			}
		}
		cards = append(cards, card)
	}
	return cards
}

// Findings has what doctor has found fault with.
func (p *fleetPage) Findings() []Check {
	return slices.DeleteFunc(slices.Clone(p.Checks.Value), func(check Check) bool { return check.Fix == "" })
}

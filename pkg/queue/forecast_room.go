package queue

import (
	"cmp"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// roomForecast gives a draft of a booking its seats on its target, and finds the running jobs that must leave those.
type roomForecast struct {
	*booking
	now moment
}

// earliest finds the first time, within some bounds, at which the jobs' limits leave room.
func (f roomForecast) earliest(from, until moment) bool {
	departures := f.departures(until)
	inOrder := holdingsOf(departures)
	goneBy := func(at moment) int {
		return sort.Search(len(departures), func(i int) bool { return departures[i].at > at })
	}
	count, fits := f.fewest(inOrder, goneBy(from))
	if !fits {
		return false
	}
	f.at = from
	if count > 0 {
		f.at = max(from, departures[count-1].at)
	}
	return f.seatWithout(inOrder[:goneBy(f.at)]) || f.seatWithout(inOrder[:count])
}

// drain empties the nodes that lack least. Some jobs are known to go anyway.
func (f roomForecast) drain(going []*holding) bool {
	lacks := f.target.pool.Lack(f.demand())
	type candidate struct {
		departure
		lack float64
		node int32
	}
	byLack := func(a, b candidate) int { return cmp.Or(cmp.Compare(a.lack, b.lack), cmp.Compare(a.node, b.node)) }
	var candidates []candidate
	var certain int
	for _, d := range f.departures(never) {
		// A job that is on no such node may still keep the pods out of an exclusive domain.
		c := candidate{departure: d, lack: 2}
		for _, seat := range d.seats {
			if lack, isUseful := lacks[seat.Node]; isUseful && !f.isClosed(seat.Node) {
				c = slices.MinFunc([]candidate{c, {d, lack, seat.Node}}, byLack)
			}
		}
		if d.at == f.now || slices.Contains(going, d.holding) {
			c.lack = -1
			certain++
		}
		candidates = append(candidates, c)
	}
	slices.SortStableFunc(candidates, byLack)
	inOrder := make([]*holding, len(candidates))
	for i, c := range candidates {
		inOrder[i] = c.holding
	}

	count, fits := f.fewest(inOrder, certain)
	if !fits || !f.seatWithout(inOrder[:count]) {
		return false
	}
	f.spareLeavers()
	return true
}

func (f roomForecast) demand() *nodes.Demand { return &f.plan.layout.demand }

// departures returns the target's jobs that have gone by a time, the first to go first.
func (f roomForecast) departures(until moment) []departure {
	var departures []departure
	for h := range f.target.holdings {
		if at := f.goneAt(h, f.now); at <= until && f.mayAwait(h) {
			departures = append(departures, departure{h, at})
		}
	}
	slices.SortFunc(departures, departure.Compare)
	return departures
}

func holdingsOf(departures []departure) []*holding {
	holdings := make([]*holding, len(departures))
	for i, d := range departures {
		holdings[i] = d.holding
	}
	return holdings
}

// isClosed includes the nodes of preemptors, which a new booking could keep out.
func (f roomForecast) isClosed(node int32) bool {
	return f.target.claimed[node] > 0 || f.isBooked(node)
}

func (f roomForecast) isBooked(number int32) bool {
	node := f.target.booked[number]
	if node == nil {
		return false
	}
	return !f.overrules || !f.outranks(node.booking)
}

func (f roomForecast) find(first []int32, isClosed func(int32) bool) ([]nodes.Seat, bool) {
	guard := func(node int32) nodes.Guard { return nodes.Guard{IsClosed: isClosed(node)} }
	return f.target.pool.FindWithin(f.demand(), nodes.Bounds{First: first, Guard: guard})
}

// fewest returns how many of the first jobs, and at least some, must go for the pods to fit.
func (f roomForecast) fewest(inOrder []*holding, least int) (count int, fits bool) {
	var vacated int
	vacateFirst := func(n int) {
		for ; vacated < n; vacated++ {
			inOrder[vacated].vacate()
		}
		for ; vacated > n; vacated-- {
			inOrder[vacated-1].occupy()
		}
	}
	defer vacateFirst(0)
	fitsWithout := func(n int) bool {
		vacateFirst(n)
		_, fits := f.find(nil, f.isClosed)
		return fits
	}
	if fitsWithout(least) {
		return least, true
	}
	count = least + 1 + sort.Search(len(inOrder)-least, func(i int) bool { return fitsWithout(least + 1 + i) })
	return count, count <= len(inOrder)
}

// seatWithout prefers the nodes that the jobs will leave, so that those which are free now stay open to others.
func (f roomForecast) seatWithout(gone []*holding) bool {
	var vacated []int32
	for _, h := range slices.Backward(gone) {
		h.vacate()
		defer h.occupy()
		for _, seat := range h.seats {
			vacated = append(vacated, seat.Node)
		}
	}
	var fits bool
	if f.seats, fits = f.find(vacated, f.isClosed); !fits {
		// Packing several pod sets can fail in one order of the nodes, and work in another.
		f.seats, fits = f.find(nil, f.isClosed)
	}
	booked := sets.New(f.nodeNumbers()...)
	f.leavers = slices.DeleteFunc(slices.Clone(gone), func(h *holding) bool {
		return !h.sitsOnAny(booked.Has) && !f.demand().Excludes(h.demand)
	})
	return fits
}

// onOwnNodes returns a search that uses no other nodes than those of the seats.
func (f roomForecast) onOwnNodes() func() ([]nodes.Seat, bool) {
	numbers := f.nodeNumbers()
	booked := sets.New(numbers...)
	return func() ([]nodes.Seat, bool) {
		return f.find(numbers, func(node int32) bool { return !booked.Has(node) || f.isBooked(node) })
	}
}

// spareLeavers stops waiting for the jobs that the pods fit beside.
func (f roomForecast) spareLeavers() {
	find := f.onOwnNodes()
	for _, h := range f.leavers {
		h.vacate()
	}
	var needed []*holding
	for _, h := range slices.Backward(f.leavers) {
		h.occupy()
		if seats, fits := find(); fits {
			f.seats = seats
		} else {
			h.vacate()
			needed = append(needed, h)
		}
	}
	for _, h := range needed {
		h.occupy()
	}
	f.leavers = needed
}

// stillFits reports whether the pods will fit on their nodes when the leavers have gone.
func (f roomForecast) stillFits() (fits bool) {
	for _, h := range f.leavers {
		h.vacate()
		defer h.occupy()
	}
	f.seats, fits = f.onOwnNodes()()
	return fits
}

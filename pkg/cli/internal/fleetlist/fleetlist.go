// Package fleetlist filters, sorts and words the jobs of every workspace, for the provider. It is pure.
package fleetlist

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

// Job is what list prints of one job. Scripts read its JSON, so fields are only ever added.
type Job struct {
	relay.FleetJob
	// WorkspacePath is the logical cluster name if no path is known.
	WorkspacePath string `json:"workspacePath"`
}

// States lists those that a job can be in, in the order of its life.
func States() []string {
	return []string{protocol.JobWaiting, protocol.JobSuspended, protocol.JobStarting, protocol.JobRunning, protocol.JobStopping, protocol.JobComplete, protocol.JobFailed}
}

// Filter has the zero value for any.
type Filter struct {
	Submitter, Queue, Cluster string
	States                    []string
	MinPriority, MaxPriority  *int32
	// Requests holds the least that a job must request. Zero stands for anything above it.
	Requests             corev1.ResourceList
	OlderThan, NewerThan time.Duration
}

// ParseRequests takes entries such as nvidia.com/gpu and cpu=8.
func ParseRequests(entries []string) (corev1.ResourceList, error) {
	least := corev1.ResourceList{}
	for _, entry := range entries {
		name, amount, hasAmount := strings.Cut(strings.TrimSpace(entry), "=")
		if !hasAmount {
			amount = "0"
		}
		// An exponent of many digits would take the parser minutes.
		const maxAmount = 24
		var quantity resource.Quantity
		err := resource.ErrFormatWrong
		if len(amount) <= maxAmount && !strings.ContainsAny(amount, "eE") {
			quantity, err = resource.ParseQuantity(amount)
		}
		if err != nil || len(validation.IsQualifiedName(name)) > 0 {
			return nil, fmt.Errorf("--requests has the entry %q; write it like nvidia.com/gpu or memory=64Gi", entry)
		}
		least[corev1.ResourceName(name)] = quantity
	}
	return least, nil
}

// Takes reports whether a job passes.
func (f Filter) Takes(job Job, now time.Time) bool {
	for name, least := range f.Requests {
		if requested := job.Requests[name]; requested.IsZero() || requested.Cmp(least) < 0 {
			return false
		}
	}
	age := now.Sub(job.Created)
	return !slices.Contains([]bool{
		f.Submitter == "" || f.Submitter == job.Submitter,
		f.Queue == "" || f.Queue == job.Queue,
		f.Cluster == "" || f.Cluster == job.Cluster,
		len(f.States) == 0 || slices.Contains(f.States, job.State),
		f.MinPriority == nil || job.Priority >= *f.MinPriority,
		f.MaxPriority == nil || job.Priority <= *f.MaxPriority,
		f.OlderThan == 0 || age >= f.OlderThan,
		f.NewerThan == 0 || age < f.NewerThan,
	}, false)
}

// Order compares two jobs.
type Order func(a, b Job) int

func byText(text func(Job) string) Order {
	return func(a, b Job) int { return cmp.Compare(text(a), text(b)) }
}

// orders puts the oldest, the highest and the largest first.
var orders = map[string]Order{
	"workspace": byText(func(j Job) string { return j.WorkspacePath }),
	"namespace": byText(func(j Job) string { return j.Namespace }),
	"name":      byText(func(j Job) string { return j.Name }),
	"submitter": byText(func(j Job) string { return j.Submitter }),
	"queue":     byText(func(j Job) string { return j.Queue }),
	"cluster":   byText(func(j Job) string { return j.Cluster }),
	"priority":  func(a, b Job) int { return cmp.Compare(b.Priority, a.Priority) },
	"state": func(a, b Job) int {
		return cmp.Compare(slices.Index(States(), a.State), slices.Index(States(), b.State))
	},
	// A job that is not in line has the position 0, which wraps round to the end.
	"position": func(a, b Job) int { return cmp.Compare(uint32(a.Position-1), uint32(b.Position-1)) },
	"age":      func(a, b Job) int { return a.Created.Compare(b.Created) },
}

// requestsPrefix starts the key that sorts by one resource.
const requestsPrefix = "requests."

// ParseOrder takes keys such as queue and requests.nvidia.com/gpu. Jobs that tie are in a fixed order, so pages do not overlap.
func ParseOrder(keys []string) (Order, error) {
	var chain []Order
	for _, key := range slices.Concat(keys, []string{"workspace", "namespace", "age", "name"}) {
		name, isResource := strings.CutPrefix(key, requestsPrefix)
		switch order := orders[strings.ToLower(key)]; {
		case isResource && name != "":
			chain = append(chain, func(a, b Job) int {
				more := b.Requests[corev1.ResourceName(name)]
				return more.Cmp(a.Requests[corev1.ResourceName(name)])
			})
		case order != nil:
			chain = append(chain, order)
		default:
			return nil, fmt.Errorf("cannot sort by %q; choose from %s, or %sRESOURCE", key, strings.Join(slices.Sorted(maps.Keys(orders)), ", "), requestsPrefix)
		}
	}
	return func(a, b Job) int {
		for _, order := range chain {
			if result := order(a, b); result != 0 {
				return result
			}
		}
		return cmp.Compare(a.UID, b.UID)
	}, nil
}

// Rows returns a table with its header.
func Rows(jobs []Job, isWide bool, now time.Time) [][]string {
	rows := [][]string{{"WORKSPACE", "NAMESPACE", "NAME", "SUBMITTER", "QUEUE", "PRIORITY", "REQUESTS", "CLUSTER", "STATE", "AGE"}}
	if isWide {
		rows[0] = append(rows[0], "REASON", "MESSAGE")
	}
	for _, job := range jobs {
		cells := []string{
			job.WorkspacePath, job.Namespace, strings.ToLower(job.Kind) + "/" + job.Name, job.Submitter, job.Queue, strconv.Itoa(int(job.Priority)),
			DescribeRequests(job.Requests), job.Cluster, job.State, duration.HumanDuration(max(0, now.Sub(job.Created))),
		}
		if isWide {
			cells = append(cells, job.Reason, job.Message)
		}
		rows = append(rows, cells)
	}
	return rows
}

// DescribeRequests leaves out what is zero.
func DescribeRequests(requests corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if quantity := requests[name]; !quantity.IsZero() {
			parts = append(parts, string(name)+"="+quantity.String())
		}
	}
	return strings.Join(parts, ",")
}

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/chaos/checker"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/e2e/internal/toy"
	"github.com/jobferry/jobferry/test/postgres"
	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	heartbeatTimeout = 10 * time.Second
	urgentClass      = "urgent"
	dependency       = "settings"
	// calmQueue is a LocalQueue whose ClusterQueue neither lends nor preempts.
	calmQueue = "calm"

	// Each pod asks for one CPU. A queue may borrow from the other, which takes it back by preempting.
	nominalCPU, borrowedCPU = 8, 4
)

// Short timers let a fault of a few seconds cause what a long one would in production.
var quickTimers = []string{"--leader-elect-lease-duration=6s", "--watch-timeout=9s"}

// replica is a process, and the proxies between it and its API servers.
type replica struct {
	*sandbox.Process
	metrics sandbox.Address
	proxies []*harness.Proxy
	link    sandbox.Link
}

// rig is two hubs that share a PostgreSQL, two clusters of which east has two syncers, and two tenants.
type rig struct {
	kcp      *sandbox.KCP
	compute  *harness.Compute
	replicas map[string][]replica
	tenants  []*harness.Tenant
	checker  *checker.Checker
	places   []checker.Place
	timeline timeline
}

func newRig(t *testing.T) *rig {
	hubFlags := append([]string{"--heartbeat-timeout=" + heartbeatTimeout.String(), "--history-url=" + postgres.Start(t).NewDatabase(t)}, quickTimers...)
	r := &rig{kcp: harness.KCP(t), compute: harness.NewCompute(t, hubFlags...), replicas: map[string][]replica{}}
	for _, h := range []*sandbox.Hub{r.compute.Hub, r.compute.AddHub(t, hubFlags...)} {
		r.replicas[hub] = append(r.replicas[hub], replica{Process: h.Process, metrics: h.Metrics,
			proxies: []*harness.Proxy{harness.Intercept(t, h.Process, "--kubeconfig", h.Access)}})
	}
	toy.Install(t, harness.East(t))
	toy.Install(t, harness.West(t))
	// sync gives a syncer the rights for the kinds that are declared by then.
	r.compute.Apply(t, toy.JobKind)
	clusters := map[string]dynamic.Interface{}
	for _, cluster := range []*sandbox.Cluster{harness.East(t), harness.West(t), harness.East(t)} {
		s := r.compute.JoinWith(t, cluster, sandbox.SyncerOptions{
			ProcessName: "syncer-" + harness.UniqueName(t), Flags: append([]string{"--downstream-namespace-clean-delay=2s"}, quickTimers...),
		})
		r.replicas[cluster.Name] = append(r.replicas[cluster.Name], replica{Process: s.Process, metrics: s.Metrics, link: s.Link, proxies: []*harness.Proxy{
			harness.Intercept(t, s.Process, "--from-kubeconfig", s.OnKCP), harness.Intercept(t, s.Process, "--to-kubeconfig", s.OnCluster),
		}})
		clusters[cluster.Name] = dynamicClient(t, cluster.Admin)
	}

	harness.Must(t, toy.Declare(t, r.compute).Err)
	r.compute.Create(t, &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: urgentClass}, Value: 100})
	cohort := checker.Limit{MilliCPU: 2 * nominalCPU * 1000}
	var limits []checker.Limit
	calm := r.compute.NewQueue(t, fmt.Sprint("cpu=", nominalCPU))
	for range 2 {
		tenant := r.compute.NewTenant(t, fmt.Sprint("cpu=", nominalCPU), borrowAndPreempt)
		tenant.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: dependency}}, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: dependency}})
		tenant.WaitForKind(t, toy.Name)
		r.compute.Plugin(t, "grant", calm, tenant.Workspace.Path)
		tenant.Create(t, harness.LocalQueue(calmQueue, calm))
		r.tenants, cohort.Queues = append(r.tenants, tenant), append(cohort.Queues, tenant.ClusterQueue)
		limits = append(limits, checker.Limit{Queues: []string{tenant.ClusterQueue}, MilliCPU: (nominalCPU + borrowedCPU) * 1000})
		r.mustEmpty(t, "a tenant workspace", dynamicClient(t, tenant.Access), kueue.SchemeGroupVersion.WithResource("workloads"))
	}

	var err error
	r.checker, err = checker.Watch(t.Context(), clusters, append(limits, cohort, checker.Limit{Queues: []string{calmQueue}, MilliCPU: nominalCPU * 1000}), r.timeline.note)
	harness.Must(t, err)
	core := corev1.SchemeGroupVersion.WithResource
	r.mustEmpty(t, "the compute workspace", dynamicClient(t, r.compute.Access), workload.GroupVersion.WithResource("assignments"), core("secrets"))
	for name, cluster := range clusters {
		r.mustEmpty(t, name, cluster, checker.Pods, checker.Jobs, checker.JobSets, toy.Resource, core("namespaces"), core("secrets"), core("configmaps"))
	}
	return r
}

func borrowAndPreempt(queue *kueue.ClusterQueue) {
	queue.Spec.CohortName = "all"
	queue.Spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = resource.NewQuantity(borrowedCPU, resource.DecimalSI)
	queue.Spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority, ReclaimWithinCohort: kueue.PreemptionPolicyAny}
}

func (r *rig) mustEmpty(t *testing.T, name string, server dynamic.Interface, resources ...schema.GroupVersionResource) {
	for _, resource := range resources {
		place, err := checker.NewPlace(t.Context(), name, server, resource)
		harness.Must(t, err)
		r.places = append(r.places, place)
	}
}

func dynamicClient(t *testing.T, access sandbox.Access) dynamic.Interface {
	client, err := dynamic.NewForConfig(access.Config)
	harness.Must(t, err)
	return client
}

// timeline is what happened, in order. An entry about no job in particular has an empty one.
type timeline struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	at        time.Time
	job, text string
}

func (l *timeline) note(job, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry{time.Now(), job, text})
}

// tell prints the faults, and what happened to the jobs that the violations name.
func (l *timeline) tell(violations []checker.Violation) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var text strings.Builder
	for _, e := range l.entries {
		if e.job == "" || slices.ContainsFunc(violations, func(v checker.Violation) bool { return strings.Contains(v.String(), e.job) }) {
			fmt.Fprintf(&text, "%s %-8s %s\n", e.at.Format("15:04:05.000"), e.job, e.text)
		}
	}
	return text.String()
}

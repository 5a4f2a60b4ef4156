package broker

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
)

// This file has the streams that the hub itself keeps to many syncers.

const (
	// clustersInterval is how often the hub looks for a cluster that it has no stream to.
	clustersInterval = 500 * time.Millisecond
	// The pause before another invitation doubles between these. Each costs two writes to kcp.
	firstPause   = 500 * time.Millisecond
	longestPause = time.Minute
)

// eachCluster calls serve for each of some clusters and for each that list returns later, and again after a pause for as long
// as it is listed. It tells of each that has left the list, and returns when the context has ended and every call has returned.
func eachCluster(ctx context.Context, clusters []relay.Cluster, list func() []relay.Cluster, serve func(context.Context, relay.Cluster), left func(name string)) {
	var running sync.WaitGroup
	defer running.Wait()
	served, done := sets.New[string](), make(chan string)
	for tick := time.Tick(clustersInterval); ; clusters = list() {
		for _, cluster := range clusters {
			if served.Has(cluster.Name) {
				continue
			}
			served.Insert(cluster.Name)
			running.Go(func() {
				keepServing(ctx, cluster, list, serve)
				select {
				case done <- cluster.Name:
				case <-ctx.Done():
				}
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case name := <-done:
			served.Delete(name)
			left(name)
		}
	}
}

func keepServing(ctx context.Context, cluster relay.Cluster, list func() []relay.Cluster, serve func(context.Context, relay.Cluster)) {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		started := time.Now()
		serve(ctx, cluster)
		if time.Since(started) > longestPause || !cluster.IsReachable {
			// It has worked for a while, or has cost nothing.
			pause = firstPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		clusters := list()
		i := slices.IndexFunc(clusters, func(c relay.Cluster) bool { return c.Name == cluster.Name })
		if i < 0 {
			return
		}
		cluster = clusters[i]
	}
}

// order invites a syncer, and hands over its frames until the stream or the context ends.
func (b *broker) order(ctx context.Context, cluster relay.Cluster, subject relay.Subject, order relay.Order, take func(*relay.Stream, relay.Frame) error) error {
	if !cluster.IsReachable {
		return errUnreachable(cluster.Name)
	}
	connection, err := b.invite(ctx, cluster, subject)
	if err != nil {
		return err
	}
	syncer := relay.NewStream(connection)
	defer syncer.Close()
	defer context.AfterFunc(ctx, syncer.Close)()
	for err = syncer.SendNow(order); err == nil; {
		var frame relay.Frame
		if err = syncer.Receive(&frame); err != nil {
			return relay.Refusef(http.StatusBadGateway, "the connection to cluster %s broke off: %v", cluster.Name, err)
		}
		if frame.End != nil {
			return relay.Refusef(http.StatusBadGateway, "cluster %s says: %s", cluster.Name, frame.End.Error)
		}
		err = take(syncer, frame)
	}
	return err
}

// serveNamespacePods merges the news of every cluster that has jobs of the ticket's namespace.
func (b *broker) serveNamespacePods(w http.ResponseWriter, r *http.Request, t *ticket) error {
	if err := checkUpgrade(r); err != nil {
		return err
	}
	// Before a new leader knows the Assignments, every pod would seem to be gone.
	knowsJobs := func(context.Context) (bool, error) { return b.inspector.KnowsAssignments(), nil }
	if wait.PollUntilContextTimeout(r.Context(), jobPoll, jobPatience, true, knowsJobs) != nil {
		return relay.Refusef(http.StatusServiceUnavailable, "the hub has just begun to lead, and is still reading the jobs; try again in a moment")
	}
	if !b.watches.take(t.key.Workspace) {
		return relay.Refusef(http.StatusTooManyRequests,
			"this workspace has %d watches of a namespace's pods open, which is the limit; close a proxy, or ask the provider to raise --logs-max-streams", b.watches.limit)
	}
	defer b.watches.give(t.key.Workspace)
	connection, err := upgrade(w)
	if err != nil {
		return err
	}

	tenant := relay.NewStream(connection)
	ctx, cancel := b.withinTerm(r.Context(), streamLifetime)
	defer cancel()
	context.AfterFunc(ctx, tenant.Close)
	go tenant.KeepFlowing(ctx)
	go func() {
		tenant.AwaitHangUp()
		cancel()
	}()

	list := func() []relay.Cluster { return b.inspector.ClustersOf(t.key.Workspace, t.key.Namespace) }
	// A broken stream ends the context.
	tell := func(news relay.News) { _ = tenant.SendNow(relay.Frame{News: &news}) }
	announced := list()
	for _, cluster := range announced {
		tell(relay.News{Cluster: cluster.Name, Stage: relay.Listing})
	}
	tell(relay.News{Stage: relay.Announced})

	order := relay.Order{Workspace: t.key.Workspace, Namespace: t.key.Namespace}
	eachCluster(ctx, announced, list,
		func(ctx context.Context, cluster relay.Cluster) { b.passNewsOn(ctx, cluster, order, tenant) },
		func(name string) { tell(relay.News{Cluster: name, Stage: relay.Left}) })
	return nil
}

func (b *broker) passNewsOn(ctx context.Context, cluster relay.Cluster, order relay.Order, tenant *relay.Stream) {
	tell := func(news relay.News) error {
		news.Cluster = cluster.Name
		if news.Stage == "" {
			return tenant.Send(relay.Frame{News: &news})
		}
		return tenant.SendNow(relay.Frame{News: &news})
	}
	key := [2]string{order.Workspace, cluster.Name}
	if !b.clusterWatches.take(key) {
		_ = tell(relay.News{Stage: relay.Failed, Problem: fmt.Sprintf(
			"this workspace has %d watches of its pods there, which is the limit; close a proxy, or ask the provider to raise --logs-max-streams", b.clusterWatches.limit)})
		return
	}
	defer b.clusterWatches.give(key)
	if cluster.IsReachable && tell(relay.News{Stage: relay.Listing}) != nil {
		return
	}
	err := b.order(ctx, cluster, relay.NamespacePods, order, func(_ *relay.Stream, frame relay.Frame) error {
		// The other stages are the hub's to tell.
		if news := frame.News; news != nil && (news.Stage == "" || news.Stage == relay.Listed) {
			return tell(*news)
		}
		return nil
	})
	if ctx.Err() == nil {
		_ = tell(relay.News{Stage: relay.Failed, Problem: err.Error()})
	}
}

// storeTimeout is well within the time for which a syncer waits for an answer.
const storeTimeout = 30 * time.Second

// collectLogs keeps a stream to every syncer, over which that sends the logs to keep. No log costs kcp a write.
func (b *broker) collectLogs(ctx context.Context) {
	var problems sync.Map
	eachCluster(ctx, nil, b.inspector.Clusters, func(ctx context.Context, cluster relay.Cluster) {
		if !cluster.IsReachable {
			return
		}
		err := b.order(ctx, cluster, relay.Collection, relay.Order{}, func(syncer *relay.Stream, frame relay.Frame) error {
			problems.Delete(cluster.Name)
			if err := b.keepLogs(ctx, cluster.Name, frame.Kept); err != nil {
				return err
			}
			return syncer.SendNow(relay.Frame{})
		})
		if last, _ := problems.Swap(cluster.Name, err.Error()); last != err.Error() && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Info("Cannot take a cluster's logs for the history", "cluster", cluster.Name, "reason", err.Error())
		}
	}, func(name string) { problems.Delete(name) })
}

func (b *broker) keepLogs(ctx context.Context, cluster string, logs []history.KeptLog) error {
	if len(logs) == 0 {
		return nil
	}
	// The store then refuses the logs of a job that this cluster never ran.
	for i := range logs {
		logs[i].Run.Cluster = cluster
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return b.history.KeepLogs(ctx, logs)
}

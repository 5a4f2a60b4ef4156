package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
)

// askHistory gets the logs that are kept of the chosen run, or else of the latest that has any.
func (r *logReader) askHistory(ctx context.Context) (kept history.Logs, err error) {
	ctx, cancel := context.WithTimeout(ctx, questionPatience)
	defer cancel()
	pass, err := r.requestPass(ctx, r.ws, relay.KeptLogs, r.name.namespace, r.name.reference())
	if err != nil {
		return kept, err
	}
	err = pass.Ask(ctx, relay.KeptLogs, history.LogsQuery{UID: r.job.UID, Run: r.run}, &kept)
	return kept, explainOldHub(err)
}

// fallBack prints what the history has in place of the pods' logs. If that is nothing, it returns the cause for which those are missing.
func (r *logReader) fallBack(ctx context.Context, cause error) error {
	kept, err := r.askHistory(ctx)
	switch {
	case isDenied(err):
		return err
	case err != nil || len(kept.Items) == 0 && len(kept.WithLogs) == 0:
		return cause
	case len(chooseKept(kept.Items, &r.asked)) == 0:
		return errors.Join(cause, whyNotKept(r.name, r.run, kept))
	}
	return r.printKept(kept)
}

// addGonePods follows the logs of the pods that remain with what is kept of the same run's others. A cluster deletes the pod
// that has crashed too often, and leaves those that have succeeded.
func (r *logReader) addGonePods(ctx context.Context) error {
	kept, err := r.askHistory(ctx)
	if isOfThisRun := err == nil && kept.Run.Place == kept.Runs; !isOfThisRun {
		return nil
	}
	kept.Items = slices.DeleteFunc(chooseKept(kept.Items, &r.asked), func(log history.KeptLog) bool {
		_, wasRead := r.query.Resume[relay.SourceKey(log.Pod, log.Container)]
		return wasRead || len(keptLines(log, &r.asked, time.Now())) == 0
	})
	if len(kept.Items) == 0 {
		return nil
	}
	r.choosesPrefix = false
	return r.printKept(kept)
}

func (r *logReader) printKept(kept history.Logs) error {
	logs := chooseKept(kept.Items, &r.asked)
	if len(logs) == 0 {
		return whyNotKept(r.name, r.run, kept)
	}
	r.note("What follows is kept in the history, from run %d of %s on %s. It is the end of each log.%s", kept.Run.Place, r.name, kept.Run.Cluster, otherRuns(kept))
	sources := sets.New[string]()
	for _, log := range logs {
		sources.Insert(relay.SourceKey(log.Pod, log.Container))
	}
	if r.choosesPrefix {
		r.printer.prefix, r.printer.announce = sources.Len() > 1, false
	}
	for _, log := range logs {
		lines := keptLines(log, &r.asked, time.Now())
		if log.IsCut && r.asked.Tail == nil {
			r.note("The earlier lines of container %s of pod %s were not kept.", log.Container, log.Pod)
		}
		for i := range lines {
			if err := r.printer.print(&lines[i]); err != nil {
				return err
			}
		}
		if log.ExitCode != 0 {
			r.note("Container %s of pod %s failed with exit code %d.", log.Container, log.Pod, log.ExitCode)
		}
	}
	return nil
}

// chooseKept takes logs in order. It returns those from before each restart too, since the last may be cut short by the pod's end.
func chooseKept(logs []history.KeptLog, query *relay.Query) (chosen []history.KeptLog) {
	for i, log := range logs {
		isContainer := query.AllContainers || log.Container == query.Container || query.Container == "" && log.IsDefault
		if isContainer && query.Takes(log.Pod, log.PodPlace) && (!query.Previous || isNextToLast(log, logs[i+1:])) {
			chosen = append(chosen, log)
		}
	}
	return chosen
}

func isNextToLast(log history.KeptLog, following []history.KeptLog) bool {
	isOther := func(other history.KeptLog) bool {
		return other.PodUID != log.PodUID || other.Container != log.Container
	}
	return len(slices.DeleteFunc(slices.Clone(following), isOther)) == 1
}

// keptLines applies a query's limits of time and length.
func keptLines(log history.KeptLog, query *relay.Query, now time.Time) (lines []relay.Line) {
	since := query.SinceTime
	if query.Since > 0 {
		since = now.Add(-query.Since)
	}
	// Reading from memory does not fail.
	_ = relay.SplitLines(bytes.NewReader(log.Text), time.Time{}, func(stamp time.Time, text []byte) {
		if last := len(lines) - 1; last >= 0 && !bytes.HasSuffix(lines[last].Text, []byte("\n")) {
			lines[last].Text = append(lines[last].Text, text...)
		} else if !stamp.Before(since) {
			lines = append(lines, relay.Line{Pod: log.Pod, Container: log.Container, Time: stamp, Text: bytes.Clone(text)})
		}
	})
	if query.Tail != nil {
		lines = lines[max(0, int64(len(lines))-*query.Tail):]
	}
	return lines
}

func otherRuns(kept history.Logs) string {
	var others []string
	for _, place := range kept.WithLogs {
		if place != kept.Run.Place {
			others = append(others, strconv.Itoa(place))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf(" It also has logs for --run %s.", strings.Join(others, ", "))
}

// whyNotKept is for an answer that has nothing which the user has asked for.
func whyNotKept(name jobName, run string, kept history.Logs) error {
	switch {
	case len(kept.Items) > 0:
		containers := sets.New[string]()
		for _, log := range kept.Items {
			containers.Insert(log.Container)
		}
		return fmt.Errorf("the history has no such log of run %d of %s. It has some of the containers %s; --all-containers alone shows them all",
			kept.Run.Place, name, strings.Join(sets.List(containers), ", "))
	case !kept.AreKept && len(kept.WithLogs) == 0:
		return errors.New("the hub keeps no logs, so only those of the present pods can be read; its provider turns that on with --keep-logs")
	case kept.Run.Place == 0:
		return fmt.Errorf("the history has no run %s of %s, which has had %s.%s", cmp.Or(run, "with logs"), name, counted(kept.Runs, "run"), otherRuns(kept))
	}
	return fmt.Errorf("no log is kept of run %d of %s.%s", kept.Run.Place, name, otherRuns(kept))
}

package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
)

// Batch is what one transaction adds. Writing it twice is harmless.
type Batch struct {
	Submissions []history.Submission
	Entries     []history.Entry
	Sessions    []history.Session
	Gaps        []history.Gap
	// CompleteUntil is the time before which the leader has no entry left to write. It is zero on a replica that stands by.
	CompleteUntil time.Time
	// IsLast means that the leader of Term has nothing more to write, and leaves.
	IsLast bool
	Term   string
}

// Write takes in a batch.
func (s *Store) Write(ctx context.Context, batch Batch, now time.Time) error {
	return s.write(ctx, func(t *transaction) error {
		if batch.CompleteUntil.After(t.recording.completeUntil) {
			t.recording.completeUntil = batch.CompleteUntil
		}
		if batch.IsLast && batch.Term == t.recording.term {
			t.recording.handedOver = 1
		}
		if err := t.addSubmissions(batch.Submissions); err != nil {
			return fmt.Errorf("recording submitters: %w", err)
		}
		if err := t.fold(batch.Entries, now); err != nil {
			return fmt.Errorf("recording jobs: %w", err)
		}
		if err := t.saveSessions(batch.Sessions); err != nil {
			return fmt.Errorf("recording sessions: %w", err)
		}
		return t.addGaps(batch.Gaps...)
	})
}

func (t *transaction) addSubmissions(submissions []history.Submission) error {
	var rows [][]any
	var ids []string
	for _, submission := range submissions {
		rows = append(rows, []any{submission.ID, asText(submission.User), submission.At.Unix()})
		ids = append(ids, submission.ID)
	}
	if err := t.insert("INSERT INTO submissions (id, submitter, created) VALUES %s ON CONFLICT DO NOTHING", rows); err != nil {
		return err
	}
	// The leader may have been quicker than the replica that served the webhook.
	for some := range slices.Chunk(ids, idsAtOnce) {
		where := withID(some)
		err := t.exec("UPDATE jobs SET submitter = (SELECT s.submitter FROM submissions s WHERE s.id = jobs.id) "+where.String()+" AND submitter = ''", where.args...)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) addGaps(gaps ...history.Gap) error {
	for _, gap := range gaps {
		err := t.exec("INSERT INTO gaps (since, until, reason) VALUES ($1, $2, $3) ON CONFLICT (since, reason) DO UPDATE SET until = excluded.until",
			gap.Since.Unix(), gap.Until.Unix()+1, gap.Reason)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) fold(entries []history.Entry, now time.Time) error {
	byID := groupByJob(entries)
	sums, waited := history.Sums{}, history.WaitSums{}
	var untimed []time.Time
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byID)), idsAtOnce) {
		stories, err := t.storiesFor(ids, byID)
		if err != nil {
			return err
		}
		for id, story := range stories {
			known := story.Untimed()
			mayHaveStarted := story.FirstStart() != nil || story.EarlierRuns > 0
			for _, entry := range byID[id] {
				sums.Add(story.Fold(entry, t.recording.horizons.Jobs), now)
			}
			if first := story.FirstStart(); first != nil && !mayHaveStarted {
				waited.Add(story.Story, first)
			}
			if all := story.Untimed(); len(all) > len(known) {
				untimed = append(untimed, all[len(all)-1])
			}
		}
		if err := t.save(slices.Collect(maps.Values(stories))); err != nil {
			return err
		}
	}
	if len(untimed) > 0 {
		since := slices.MinFunc(untimed, time.Time.Compare)
		if err := t.addGaps(history.Gap{Period: history.Period{Since: since, Until: now}, Reason: reasonUntimed}); err != nil {
			return err
		}
	}
	if err := t.addWaits(waited); err != nil {
		return err
	}
	return t.charge(sums)
}

const reasonUntimed = "Some runs ended while nothing was recorded, on a cluster whose syncer is too old to say when. They are cut short."

func groupByJob(entries []history.Entry) map[string][]history.Entry {
	byID := map[string][]history.Entry{}
	for _, entry := range entries {
		byID[entry.ID] = append(byID[entry.ID], entry)
	}
	return byID
}

// storiesFor returns, by ID, the stories that are stored and those that the entries begin.
func (t *transaction) storiesFor(ids []string, entries map[string][]history.Entry) (map[string]stored, error) {
	where := withID(ids)
	found, err := t.stories(where.String(), where.args...)
	if err != nil {
		return nil, err
	}
	stories := map[string]stored{}
	for _, story := range found {
		stories[story.ID()] = story
	}
	var begun []string
	for _, id := range ids {
		for _, entry := range entries[id] {
			if _, exists := stories[id]; exists || slices.Contains(t.damaged, id) {
				break
			}
			if story := history.Begin(entry, t.recording.horizons.Jobs); story != nil {
				stories[id] = stored{Story: story}
				begun = append(begun, id)
			}
		}
	}
	submitters, err := t.submitters("submissions", begun)
	for id, submitter := range submitters {
		stories[id].Submitter = submitter
	}
	return stories, err
}

// submitters reads either of the tables that have them.
func (t *transaction) submitters(table string, ids []string) (map[string]string, error) {
	submitters := map[string]string{}
	for some := range slices.Chunk(ids, idsAtOnce) {
		where := withID(some)
		err := t.each("SELECT id, submitter FROM "+table+" "+where.String()+" AND submitter <> ''", where.args, func(rows *sql.Rows) error {
			var id, submitter string
			err := rows.Scan(&id, &submitter)
			submitters[id] = submitter
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return submitters, nil
}

// The values of the column closed, for a story that is not.
const (
	waiting = 0
	running = -1
)

// jobOverhead is roughly what a job's columns and indexes take beside its story, in bytes.
const jobOverhead = 700

// save writes the stories that have changed.
func (t *transaction) save(stories []stored) error {
	var rows [][]any
	for _, story := range stories {
		withoutSubmitter := *story.Story
		withoutSubmitter.Submitter = ""
		encoded, err := json.Marshal(withoutSubmitter)
		if err != nil {
			return err
		}
		if string(encoded) == story.json {
			continue
		}
		closed := int64(waiting)
		if story.HasOpenRun() {
			closed = running
		} else if at := story.Closed(); !at.IsZero() {
			closed = at.Unix()
		}
		rows = append(rows, []any{
			story.ID(), story.Workspace, story.Namespace, strings.ToLower(story.Kind), story.Name, story.Submitter,
			story.Queue, story.Cluster(), story.State(), story.Created.Unix(), closed, len(encoded) + jobOverhead, string(encoded),
		})
	}
	return t.insert(`
		INSERT INTO jobs (id, workspace, namespace, kind, name, submitter, queue, cluster, state, created, closed, size, story) VALUES %s
		ON CONFLICT (id) DO UPDATE SET queue = excluded.queue, cluster = excluded.cluster, state = excluded.state,
			created = excluded.created, closed = excluded.closed, size = excluded.size, story = excluded.story`, rows)
}

func (t *transaction) charge(sums history.Sums) error {
	var rows [][]any
	for b, seconds := range sums {
		rows = append(rows, []any{
			b.Span, b.Start, b.Workspace, b.Namespace, b.Submitter, b.Queue, b.Cluster, b.Flavor, b.Name, seconds.Held, seconds.Borrowed, seconds.Lost,
		})
	}
	return t.insert(`
		INSERT INTO usage (span, start, workspace, namespace, submitter, queue, cluster, flavor, resource, held, borrowed, lost) VALUES %s
		ON CONFLICT (span, start, workspace, namespace, submitter, queue, cluster, flavor, resource) DO UPDATE
		SET held = usage.held + excluded.held, borrowed = usage.borrowed + excluded.borrowed, lost = usage.lost + excluded.lost`, rows)
}

// The reason of the gap between two leaders.
const reasonNoHandover = "The hub stopped without saving its last records, or another led without this store. " +
	"Each Assignment's latest run was recovered; other runs may be missing or cut short."

// Lead makes a term the one that records. It returns the time until which the history was complete before.
func (s *Store) Lead(ctx context.Context, term string, now time.Time) (completeUntil time.Time, err error) {
	err = s.write(ctx, func(t *transaction) error {
		last := t.recording
		completeUntil = last.completeUntil
		t.recording.term, t.recording.handedOver = term, 0
		if last.term == "" {
			t.recording.completeUntil, completeUntil = now, now
			return nil
		}
		isUnbroken := last.term == term || last.handedOver == 1 && protocol.Follows(term, last.term)
		if isUnbroken {
			return nil
		}
		return t.addGaps(history.Gap{Period: history.Period{Since: last.completeUntil, Until: now}, Reason: reasonNoHandover})
	})
	return completeUntil, err
}

// Settle ends what is open in the store and missing from a census, whose entries must have been written.
// LastSeen is the time until which the history was complete before that.
func (s *Store) Settle(ctx context.Context, census history.Census, lastSeen time.Time) error {
	byID := groupByJob(census.Entries)
	return s.write(ctx, func(t *transaction) error {
		open, err := t.stories("WHERE closed <= $1", waiting)
		if err != nil {
			return err
		}
		sums, isCutShort := history.Sums{}, false
		for _, story := range open {
			untimed := len(story.Untimed())
			sums.Add(story.Settle(byID[story.ID()], census.At, lastSeen), census.At)
			isCutShort = isCutShort || len(story.Untimed()) > untimed
		}
		if err := t.save(open); err != nil {
			return err
		}
		if isCutShort {
			if err := t.ensureGap(history.Gap{Period: history.Period{Since: lastSeen, Until: census.At}, Reason: reasonVanished}); err != nil {
				return err
			}
		}
		return t.charge(sums)
	})
}

const reasonVanished = "Some runs' Assignments were erased while nothing was recorded. Those runs are cut short."

// ensureGap adds none if one from the same time is known, for whatever reason.
func (t *transaction) ensureGap(gap history.Gap) error {
	var known int
	err := t.QueryRowContext(t.ctx, "SELECT COUNT(*) FROM gaps WHERE since = $1", gap.Since.Unix()).Scan(&known)
	if err != nil || known > 0 {
		return err
	}
	return t.addGaps(gap)
}

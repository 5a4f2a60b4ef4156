// Package trace replays a supercomputer's log through the queue engine.
package trace

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a log.
const (
	// maxNodes is the most that the engine counts on one cluster.
	maxNodes   = 20_000
	maxJobs    = 2_000_000
	maxSeconds = 1 << 31
)

// The fields of the Standard Workload Format that are read, counted from 1.
const (
	fieldSubmitted      = 2
	fieldRun            = 4
	fieldAllocated      = 5
	fieldRequestedNodes = 8
	fieldRequestedTime  = 9
	fieldsPerJob        = 18
)

// Log is a machine, and its jobs in the order of their submission. Each of the log's processors counts as a node.
type Log struct {
	Nodes int32
	Jobs  []Job
	// Skipped counts the jobs that lack a size, a run time or a limit.
	Skipped int
}

// Job is one line of a log.
type Job struct {
	Submitted, Run, Limit time.Duration
	Nodes                 int32
}

// Parse reads the Standard Workload Format. A log whose header gives no size is taken to be as large as its largest job.
func Parse(r io.Reader) (*Log, error) {
	log := &Log{}
	header := map[string]string{}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	for number := 1; lines.Scan(); number++ {
		line, comment, _ := strings.Cut(lines.Text(), ";")
		if key, value, isSetting := strings.Cut(comment, ":"); isSetting {
			header[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
		if err := log.add(strings.Fields(line)); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("reading the log, which must be text with lines of at most 64 KiB: %w", err)
	}
	if len(log.Jobs) == 0 {
		return nil, errors.New("no job has a size, a run time and a requested time; give a log in the Standard Workload Format")
	}
	slices.SortStableFunc(log.Jobs, func(a, b Job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	return log, log.setSize(cmp.Or(header["MaxProcs"], header["MaxNodes"]))
}

func (l *Log) add(fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	if len(fields) != fieldsPerJob {
		return fmt.Errorf("a job has %d fields, and this line has %d; give a whole log in the Standard Workload Format, and name a gzipped one *.gz", fieldsPerJob, len(fields))
	}
	values := map[int]float64{}
	for _, field := range []int{fieldSubmitted, fieldRun, fieldAllocated, fieldRequestedNodes, fieldRequestedTime} {
		value, err := strconv.ParseFloat(fields[field-1], 64)
		if isInRange := value >= -1 && value < maxSeconds; err != nil || !isInRange {
			return fmt.Errorf("field %d is %.20q; it must be a number from -1 to %d", field, fields[field-1], maxSeconds-1)
		}
		values[field] = value
	}
	seconds := func(field int) time.Duration { return time.Duration(values[field]) * time.Second }
	job := Job{
		Submitted: seconds(fieldSubmitted),
		Run:       min(seconds(fieldRun), seconds(fieldRequestedTime)),
		Limit:     seconds(fieldRequestedTime),
		Nodes:     int32(values[fieldRequestedNodes]),
	}
	if job.Nodes <= 0 {
		job.Nodes = int32(values[fieldAllocated])
	}
	switch {
	case job.Nodes <= 0 || job.Run <= 0:
		l.Skipped++
	case len(l.Jobs) == maxJobs:
		return fmt.Errorf("the log has more than %d jobs; split it", maxJobs)
	default:
		l.Jobs = append(l.Jobs, job)
	}
	return nil
}

func (l *Log) setSize(stated string) error {
	largest := slices.MaxFunc(l.Jobs, func(a, b Job) int { return cmp.Compare(a.Nodes, b.Nodes) }).Nodes
	size, err := strconv.ParseInt(cmp.Or(stated, strconv.Itoa(int(largest))), 10, 32)
	switch {
	case err != nil:
		return fmt.Errorf("the header gives the machine's size as %.20q; make MaxProcs a whole number", stated)
	case size > maxNodes:
		return fmt.Errorf("the machine has %d processors, and the limit is %d; use a smaller machine's log", size, maxNodes)
	case size < int64(largest):
		return fmt.Errorf("a job needs %d processors, and the header says that there are %d; correct MaxProcs", largest, size)
	}
	l.Nodes = int32(size)
	return nil
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/internal/tree"
)

// podChoice is the flags that choose among a job's pods.
type podChoice struct {
	pod, replicatedJob string
	index, jobIndex    int32
}

// anyIndex is the default of the flags that take an index.
const anyIndex = -1

func (c *podChoice) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.pod, "pod", "", "Only the pod of this name")
	flags.Int32Var(&c.index, "index", anyIndex, "Only the pods with this completion index, or this index in their role; -1 for all")
	flags.StringVar(&c.replicatedJob, "replicated-job", "", "Only the pods of this replicated job of a JobSet")
	flags.StringVar(&c.replicatedJob, "role", "", "Only the pods of this role, such as master, worker or head. For a JobSet it is --replicated-job")
	flags.Int32Var(&c.jobIndex, "job-index", anyIndex, "Only the pods of this replica of a JobSet's replicated jobs; -1 for all")
}

func (c *podChoice) query() (relay.Query, error) {
	if c.index < anyIndex || c.jobIndex < anyIndex {
		return relay.Query{}, errors.New("--index and --job-index count from 0")
	}
	format := func(index int32) string {
		if index == anyIndex {
			return ""
		}
		return strconv.Itoa(int(index))
	}
	return relay.Query{Pod: strings.TrimPrefix(c.pod, "pod/"), Index: format(c.index), ReplicatedJob: strings.ToLower(c.replicatedJob), JobIndex: format(c.jobIndex)}, nil
}

// check refuses a choice that no pod of the job can ever match.
func (c *podChoice) check(name jobName, job *unstructured.Unstructured) error {
	kind := name.kind.builtIn
	if kind == nil && c.jobIndex != anyIndex {
		return fmt.Errorf("--job-index is for JobSets; choose among the pods of %s with --role, --index or --pod", name)
	}
	if kind == nil {
		return nil
	}
	if kind.Child() == nil {
		switch {
		case c.replicatedJob != "" || c.jobIndex != anyIndex:
			return fmt.Errorf("--replicated-job and --job-index are for JobSets; choose among the pods of %s with --index or --pod", name)
		case c.index != anyIndex && tree.Object(job.Object, "spec")["completionMode"] != string(batchv1.IndexedCompletion):
			return fmt.Errorf("%s is not Indexed, so its pods have no --index; choose one with --pod", name)
		}
	}
	if c.mostPods(name.kind, job) == 0 && (c.replicatedJob != "" || c.index != anyIndex || c.jobIndex != anyIndex) {
		var parts []string
		for _, part := range kind.Parts(job) {
			parts = append(parts, part.Name)
		}
		if c.replicatedJob != "" && !slices.Contains(parts, c.replicatedJob) {
			return fmt.Errorf("%s has no replicated job %q; choose one of: %s", name, c.replicatedJob, strings.Join(parts, ", "))
		}
		return fmt.Errorf("%s has no pod with such an index; indexes count from 0", name)
	}
	return nil
}

// mostPods counts the pods that the choice covers if none is retried. Of a declared kind it knows only whether they can be several.
func (c *podChoice) mostPods(of jobType, job *unstructured.Unstructured) int64 {
	kind := of.builtIn
	if kind == nil && c.replicatedJob != "" && c.index != anyIndex {
		return 1
	}
	if kind == nil {
		return math.MaxInt32
	}
	narrow := func(count int64, index int32) int64 {
		switch {
		case index == anyIndex:
			return count
		case int64(index) < count:
			return 1
		}
		return 0
	}
	var pods int64
	for _, part := range kind.Parts(job) {
		if c.replicatedJob != "" && c.replicatedJob != part.Name {
			continue
		}
		spec := tree.Object(part.Job, "spec")
		completions, _ := spec["completions"].(int64)
		parallelism, _ := spec["parallelism"].(int64)
		pods += narrow(int64(part.Replicas), c.jobIndex) * narrow(cmp.Or(completions, parallelism, 1), c.index)
	}
	return pods
}

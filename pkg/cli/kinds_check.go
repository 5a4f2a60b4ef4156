package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
	"github.com/jobferry/jobferry/pkg/cli/internal/manifestfile"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func newCheckKindCommand(t terminal) *cobra.Command {
	var allowAutoscaling bool
	command := &cobra.Command{
		Use:   "check DESCRIPTION [MANIFEST]...",
		Short: "Check a JobKind, and show what it makes of sample jobs, without a server",
		Long: fmt.Sprintf(`Check a JobKind, and show what it makes of sample jobs, without a server.

DESCRIPTION is a file with one JobKind, or the name of a kind that this plugin ships. Each MANIFEST is
a file of up to %d MiB, or - for standard input, whose objects of other kinds are passed over. A job
that has a status also shows its outcome. It exits with 1 if the JobKind is invalid or refuses a job.

The resource's schema is not known here, so a job gets none of its defaults and checks.`, manifestfile.MaxBytes>>20),
		Example: `  # What would this RayJob be charged?
  kubectl kcp workload kinds check rayjobs.ray.io rayjob.yaml

  # Does my description see that this job has ended?
  kubectl get simulation/wing -o yaml | kubectl kcp workload kinds check my-kind.yaml -`,
		Args: func(command *cobra.Command, args []string) error {
			return arguments("a file with a JobKind, or "+kindArgument)(command, args[:min(len(args), 1)])
		},
	}
	command.Flags().BoolVar(&allowAutoscaling, "allow-autoscaling", false, "Check as if the provider allowed autoscaling")
	format := addReportFormat(command, reportJSON, reportYAML)
	command.RunE = func(_ *cobra.Command, args []string) error {
		description, err := t.readJobKind(args[0])
		if err != nil {
			return err
		}
		if rule := description.Spec.Autoscaling; rule != nil && allowAutoscaling {
			rule.Allowed = true
		}
		return t.checkKind(description, args[1:], format)
	}
	return command
}

func (t terminal) checkKind(description *workload.JobKind, manifests []string, format *reportFormat) error {
	kind, errs := kinds.Declare(description)
	if len(errs) > 0 {
		var problems []string
		for _, err := range errs {
			problems = append(problems, "  "+oneLine(err.Error()))
		}
		return fmt.Errorf("JobKind %q is invalid:\n%s", description.Name, strings.Join(problems, "\n"))
	}
	samples := []kindreport.Sample{}
	for _, path := range manifests {
		jobs, err := t.readJobs(path, kind)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			samples = append(samples, kindreport.Try(kind, job))
		}
	}

	var err error
	if format.forPrograms() {
		err = encodeReport(t.Out, format, map[string][]kindreport.Sample{"items": samples})
	} else {
		t.result("JobKind %s is valid.", description.Name)
		err = printSamples(t.Out, kind, samples)
	}
	if i := slices.IndexFunc(samples, func(sample kindreport.Sample) bool { return len(sample.Refusals) > 0 }); i >= 0 && err == nil {
		err = fmt.Errorf("%s %q is refused", kind.Name(), samples[i].Name)
	}
	return err
}

func (t terminal) readObjects(path string) (objects []*unstructured.Unstructured, err error) {
	err = t.withInput(path, func(_ string, input io.Reader) (err error) {
		objects, err = manifestfile.Objects(input)
		return err
	})
	return objects, err
}

// readJobKind takes a file's name before that of a shipped kind.
func (t terminal) readJobKind(argument string) (*workload.JobKind, error) {
	if _, err := os.Stat(argument); errors.Is(err, fs.ErrNotExist) && argument != standardStream {
		kind, err := findShipped(argument)
		if err != nil {
			return nil, fmt.Errorf("there is no such file, and %w", err)
		}
		return kind, nil
	}
	objects, err := t.readObjects(argument)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool {
		return object.GroupVersionKind() != workload.GroupVersion.WithKind("JobKind")
	})
	if len(objects) != 1 {
		return nil, fmt.Errorf("%s: it has %d objects with apiVersion %s and kind JobKind, and must have one", argument, len(objects), workload.GroupVersion)
	}
	// What was decoded from JSON encodes.
	encoded, _ := json.Marshal(objects[0].Object)
	kind := &workload.JobKind{}
	unknown, err := strictjson.UnmarshalStrict(encoded, kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w. An expression is a string, so put one such as 1 or true in quotes", argument, err)
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%s: %w", argument, errors.Join(unknown...))
	}
	return kind, nil
}

func (t terminal) readJobs(path string, kind kinds.Kind) ([]*unstructured.Unstructured, error) {
	objects, err := t.readObjects(path)
	if err != nil {
		return nil, err
	}
	wanted := kind.Resource().GroupVersion().WithKind(kind.Name())
	jobs := slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return object.GroupVersionKind() != wanted })
	if len(jobs) == 0 {
		return nil, fmt.Errorf("%s: it has no object with apiVersion %s and kind %s", path, wanted.GroupVersion(), wanted.Kind)
	}
	return jobs, nil
}

func printSamples(out io.Writer, kind kinds.Kind, samples []kindreport.Sample) error {
	for _, sample := range samples {
		facts := [][]string{{kind.Name() + ":", sample.Name}}
		for _, refusal := range sample.Refusals {
			facts = append(facts, []string{"Refused:", refusal})
		}
		for _, warning := range sample.Warnings {
			facts = append(facts, []string{"Warning:", warning})
		}
		tables := [][][]string{facts}
		if len(sample.Refusals) == 0 {
			tables = [][][]string{append(facts, acceptedFacts(sample)...), podSetRows(sample.PodSets)}
		}
		for _, table := range tables {
			fmt.Fprintln(out)
			if err := printRows(out, table); err != nil {
				return err
			}
		}
	}
	return nil
}

func acceptedFacts(sample kindreport.Sample) [][]string {
	var dependencies []string
	for _, dependency := range sample.Dependencies {
		dependencies = append(dependencies, strings.ToLower(dependency.Kind)+"/"+dependency.Name)
	}
	return [][]string{
		{"Requests:", describeRequests(sample.Requests)},
		{"Travels with:", strings.Join(dependencies, ", ")},
		{"Outcome:", cmp.Or(string(sample.Outcome), "none yet")},
		{"Ready:", strconv.FormatBool(sample.Ready)},
		{"Stopped:", strconv.FormatBool(sample.Stopped)},
	}
}

func podSetRows(podSets []kindreport.PodSet) [][]string {
	rows := [][]string{{"POD SET", "PODS", "EACH REQUESTS"}}
	for _, podSet := range podSets {
		rows = append(rows, []string{podSet.Name, strconv.Itoa(int(podSet.Count)), describeRequests(podSet.Requests)})
	}
	return rows
}

func describeRequests(requests corev1.ResourceList) string {
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		amounts = append(amounts, fmt.Sprintf("%s=%s", name, new(requests[name])))
	}
	return strings.Join(amounts, ",")
}

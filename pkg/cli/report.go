package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

const (
	reportJSON = "json"
	reportYAML = "yaml"
	reportWide = "wide"
	reportCSV  = "csv"
)

// reportFormat is the -o of a command that prints a report.
type reportFormat struct {
	name    string
	allowed []string
}

func addReportFormat(command *cobra.Command, allowed ...string) *reportFormat {
	format := &reportFormat{allowed: allowed}
	command.Flags().VarP(format, "output", "o", "Output format: "+strings.Join(allowed, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return format
}

func (f *reportFormat) String() string { return f.name }
func (f *reportFormat) Type() string   { return "string" }

func (f *reportFormat) Set(name string) error {
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("choose from %s", strings.Join(f.allowed, ", "))
	}
	f.name = name
	return nil
}

// forPrograms reports whether the format is one that encode writes.
func (f *reportFormat) forPrograms() bool { return f.name == reportJSON || f.name == reportYAML }

func encodeReport[Report any](out io.Writer, format *reportFormat, report Report) error {
	if format.name == reportJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "    ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	data, err := yaml.Marshal(report)
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// printRows aligns cells as kubectl get does. No text of a user's or a server's can start a row or a column.
func printRows(out io.Writer, rows [][]string) error {
	return writeRows(printers.GetNewTabWriter(out), rows)
}

// flusher is a writer that aligns cells.
type flusher interface {
	io.Writer
	Flush() error
}

func writeRows(table flusher, rows [][]string) error {
	for _, cells := range rows {
		escaped := make([]string, len(cells))
		for i, cell := range cells {
			escaped[i] = cmp.Or(oneLine(cell), "<none>")
		}
		fmt.Fprintln(table, strings.Join(escaped, "\t"))
	}
	return table.Flush()
}

func oneLine(text string) string {
	return printers.EscapeTerminal(strings.Join(strings.Fields(text), " "))
}

func ageOf(created metav1.Time) string {
	return duration.HumanDuration(time.Since(created.Time))
}

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

const (
	reportJSON = "json"
	reportYAML = "yaml"
	reportWide = "wide"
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

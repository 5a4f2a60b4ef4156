package main

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// commandOf reads back the help that cobra prints for a command.
func commandOf(t *testing.T, c *cobra.Command) command {
	t.Helper()
	c.Run = func(*cobra.Command, []string) {}
	parsed, err := parseHelp(c.UsageString())
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestParseHelp(t *testing.T) {
	parent := &cobra.Command{Use: "tool"}
	parent.PersistentFlags().StringP("namespace", "n", "", "Inherited")
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Example: "  tool list \\\n    --not-a-flag x"}
	parent.AddCommand(list)
	list.Flags().BoolP("all", "A", false, "string is not its type")
	list.Flags().Duration("since", 0, "Two lines, and\n--second is no flag")
	list.Flags().String("color", "", "Its value is optional")
	list.Flags().Lookup("color").NoOptDefVal = "auto"

	want := command{aliases: []string{"list", "ls"}, flags: map[string]flag{
		"all": {shorthand: "A"}, "since": {valueType: "duration"}, "color": {valueType: "string"}, "namespace": {"n", "string"},
	}}
	if got := commandOf(t, list); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, err := parseHelp("Flags:\n  -name string\n"); err == nil {
		t.Error("a flag in another format was passed over")
	}
}

func FuzzParseHelp(f *testing.F) {
	f.Add("output", "Usage\n  -x, --other string")
	f.Add("a", "\nFlags:\n  --")
	validName := regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	f.Fuzz(func(t *testing.T, name, usage string) {
		_, _ = parseHelp(usage)
		// pflag takes a quoted word of the usage for the type, and a NUL for its own mark.
		if !validName.MatchString(name) || strings.ContainsAny(usage, "`\x00") {
			return
		}
		c := &cobra.Command{Use: "tool"}
		c.Flags().IntP(name, "i", 0, usage)
		want := map[string]flag{name: {"i", "int"}}
		if got := commandOf(t, c).flags; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestCommandBreaks(t *testing.T) {
	list := func() command {
		return command{aliases: []string{"list", "ls"}, flags: map[string]flag{"output": {"o", "string"}, "all": {}}}
	}
	for _, c := range []struct {
		name   string
		change func(commands)
		want   []string
	}{
		{"nothing", func(commands) {}, nil},
		{"new command", func(c commands) { c["tool get"] = list() }, nil},
		{"new flag", func(c commands) { c["tool list"].flags["watch"] = flag{} }, nil},
		{"new shorthand", func(c commands) { c["tool list"].flags["all"] = flag{shorthand: "A"} }, nil},
		{"command", func(c commands) { delete(c, "tool list") }, []string{"the command was removed"}},
		{"alias", func(c commands) { c["tool list"].aliases[1] = "l" }, []string{"the alias ls was removed"}},
		{"flag", func(c commands) { delete(c["tool list"].flags, "all") }, []string{"the flag --all was removed"}},
		{"type", func(c commands) { c["tool list"].flags["all"] = flag{valueType: "int"} }, []string{"the type of --all changed from bool to int"}},
		{"other shorthand", func(c commands) { c["tool list"].flags["output"] = flag{"f", "string"} }, []string{"-o no longer stands for --output"}},
		{"no shorthand", func(c commands) { c["tool list"].flags["output"] = flag{"", "string"} }, []string{"-o no longer stands for --output"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			current := commands{"tool list": list()}
			c.change(current)
			requireBreaks(t, compareCommands(commands{"tool list": list()}, current), prefixed("tool list", c.want)...)
		})
	}
}

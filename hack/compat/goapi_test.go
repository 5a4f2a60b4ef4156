package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
)

// module writes a module with one file in each of these directories.
func module(t *testing.T, declarations map[string]string) string {
	t.Helper()
	files := fstest.MapFS{"go.mod": {Data: []byte("module example.com/m\n\ngo 1.26\n")}}
	for dir, text := range declarations {
		files[dir+"/p.go"] = &fstest.MapFile{Data: []byte("package p\n" + text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestGoAPIBreaks(t *testing.T) {
	path, err := output(exec.Command("go", "-C", "apidiff", "tool", "-n", "apidiff"))
	if err != nil {
		t.Fatal(err)
	}
	tool := apidiff(strings.TrimSpace(path))
	released := module(t, map[string]string{
		"changed":      "func F(int) {}\nfunc G() {}\ntype T struct{ A, B int }",
		"gone":         "func F() {}",
		"grown":        "func F() {}\nfunc hidden() {}",
		"internal/own": "func F() {}",
	})
	current := module(t, map[string]string{
		"changed":      "func F(string) {}\ntype T struct{ A int }",
		"grown":        "func F() {}\nfunc G() {}",
		"internal/own": "",
	})
	breaks, err := tool.findBreaks(released, current)
	if err != nil {
		t.Fatal(err)
	}
	requireBreaks(t, breaks,
		"./changed.F: changed from func(int) to func(string)",
		"./changed.G: removed",
		"./changed.T.B: removed",
		"package example.com/m/gone: removed",
	)

	if _, err := tool.findBreaks(released, module(t, map[string]string{"changed": "func ("})); err == nil {
		t.Error("a tree that does not compile gave no error")
	}
}

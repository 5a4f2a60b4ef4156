package credential

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileHoldsTheLatestTokenForItsOwnerOnly(t *testing.T) {
	directory := t.TempDir()
	file := File(filepath.Join(directory, "token"))
	if text, err := file.load(t.Context()); text != "" || err != nil {
		t.Errorf("before the first token: got %q and %v", text, err)
	}
	for _, want := range []string{hourToken("ns:a-long-name", 1000), hourToken("ns:hub", 2000)} {
		if err := file.save(t.Context(), want); err != nil {
			t.Fatal(err)
		}
		if got, err := file.load(t.Context()); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	if info, err := os.Stat(string(file)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %+v: %v", info, err)
	}
	if entries, _ := os.ReadDir(directory); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestAFileThatCannotBeWrittenIsNamedAndLeavesNothing(t *testing.T) {
	directory := t.TempDir()
	if err := os.Mkdir(filepath.Join(directory, "directory"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"missing/token", "directory"} {
		path := filepath.Join(directory, name)
		if err := File(path).save(t.Context(), hourToken("ns:hub", 1000)); err == nil || !strings.Contains(err.Error(), "writing "+path) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if entries, _ := os.ReadDir(directory); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

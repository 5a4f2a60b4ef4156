package store

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
)

// releasedSums are those of the migrations, which must not change.
var releasedSums = []string{
	"0335f70cf7b571c4080c9b256b3965f3f12bab2a97907ddce3ab771cc058071f",
	"9dcdeed60ae3d07fd3ac14d443614376d68565e46a378df50de7753bc6317186",
	"076472a9b9531cc786f3d6247526571e1e04c6fec736fd156bc9d2bf160b2d7b",
}

// openFormat makes the tables as the release of a format did, fills them with what that and the earlier ones wrote, and opens them.
func openFormat(t *testing.T, address Address, format int) *Store {
	db, err := address.connect()
	must(t, err)
	for i, released := range releasedSums[:format] {
		if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(migrations[i]))); sum != released {
			t.Fatalf("migration %d has the sum %s. It is released and must not change: add another", i+1, sum)
		}
		rows, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.sql", i+1))
		must(t, err)
		must(t, migrate(t.Context(), db, address.Kind(), migrations[:i+1]))
		_, err = db.ExecContext(t.Context(), string(rows))
		must(t, err)
	}
	must(t, db.Close())
	return open(t, address)
}

func opensFormat1(t *testing.T, address Address) {
	s := openFormat(t, address, 1)
	checkPreemption(t, s)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	checkPreemption(t, s)
}

func opensFormat2(t *testing.T, address Address) {
	s := openFormat(t, address, 2)
	answer, err := s.Logs(t.Context(), newJob("a", "victim").Job, history.LogsQuery{})
	must(t, err)
	want := history.KeptLog{
		JobID: newJob("a", "victim").ID(), Run: history.RunID{Attempt: 1, Number: 1, Cluster: "east"},
		Pod: "victim-x", PodUID: "x", PodCreated: noon, PodPlace: protocol.PodPlace{Role: "workers", JobIndex: "1", Index: "0"},
		Container: "main", IsDefault: true, Restarts: 2, ExitCode: 3, IsCut: true, Text: []byte("2030-01-15T12:30:00Z Traceback"),
	}
	if diff := cmp.Diff([]history.KeptLog{want}, answer.Items); diff != "" {
		t.Errorf("the logs (-want +got):\n%s", diff)
	}
	expect(t, "their size", sizesOfLogs(t, s), "a=1")
	expect(t, "the sessions", sessionsOf(t, s), "SessionOpened exec: By omar, in container main of pod victim-x: py-spy dump\nSessionClosed Idle: The exec of omar, after 2m0s.")
}

func refusesWhatIsNotItsOwn(t *testing.T, address Address) {
	s := open(t, address)
	if _, err := Open(t.Context(), address, "another", noon); err == nil || !strings.Contains(err.Error(), "another compute workspace") {
		t.Errorf("for another installation: %v", err)
	}
	must(t, migrate(t.Context(), s.db, address.Kind(), append(migrations[:len(migrations):len(migrations)], "CREATE TABLE later (id TEXT)")))
	if _, err := Open(t.Context(), address, "compute", noon); err == nil || !strings.Contains(err.Error(), "upgrade the hub") {
		t.Errorf("for a later format: %v", err)
	}
}

func TestAnAddressIsRefusedWithoutItsPassword(t *testing.T) {
	for text, want := range map[string]string{
		"sqlite:history.db": "", "sqlite:///var/history.db": "", " postgresql://u:secret@db/history\n": "",
		"sqlite:": "needs a file", "/var/history.db": "must begin with", "mysql://u:secret@db": "must begin with",
		"postgres://u:secret%zz@db/history": "percent-encode", "postgres:secret": "not a URL",
		"postgres://u:a@secret@db/history": "percent-encode", "postgres://u:1/secret@db/history": "percent-encode", "postgres://u:a%40secret@db/history": "",
	} {
		got := fmt.Sprint(func() error { _, err := ParseAddress(text); return err }())
		if (want == "") != (got == "<nil>") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %s, want %q", text, got, want)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, seed := range []string{"sqlite:a", "postgres://u:p@h:5432/d?sslmode=require", "sqlite:/", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := ParseAddress(text); err == nil && (address.path == "") == (address.url == "") {
			t.Errorf("%q is taken for %+v", text, address)
		}
	})
}

func opensFormat3(t *testing.T, address Address) {
	expect(t, "the waits", waitsOf(t, openFormat(t, address, 3), provider, by(history.ByQueue), after(300)), "queue-b 1/1/1")
}

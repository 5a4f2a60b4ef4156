package store

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// opensFormat1 makes the tables as the first release did, and fills them with what that wrote for preemption().
func opensFormat1(t *testing.T, address Address) {
	const released = "0335f70cf7b571c4080c9b256b3965f3f12bab2a97907ddce3ab771cc058071f"
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(migrations[0]))); sum != released {
		t.Fatalf("the first migration has the sum %s. It is released and must not change: add another", sum)
	}
	rows, err := os.ReadFile("testdata/format-1.sql")
	must(t, err)
	db, err := address.connect()
	must(t, err)
	must(t, migrate(t.Context(), db, address.Kind(), migrations[:1]))
	_, err = db.ExecContext(t.Context(), string(rows))
	must(t, err)
	must(t, db.Close())

	s := open(t, address)
	checkPreemption(t, s)
	must(t, s.Write(t.Context(), preemption(), after(240)))
	checkPreemption(t, s)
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

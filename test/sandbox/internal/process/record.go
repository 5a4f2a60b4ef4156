package process

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// record is what the disk says about a process.
type record struct {
	Command Command
	// Build identifies the program file that was started.
	Build string
	// Wanted is true from a start until a Stop or a Kill.
	Wanted bool
	PID    int
	// Birth tells this process from a later one that was given the same PID.
	Birth string
}

func (r record) state() State {
	birth, state := inspect(r.PID)
	if birth == "" || birth != r.Birth {
		return Stopped
	}
	return state
}

func (r record) signal(signal syscall.Signal) error {
	if r.state() == Stopped {
		return nil
	}
	if err := syscall.Kill(r.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("could not signal %s (pid %d): %w", r.Command.Name, r.PID, err)
	}
	return nil
}

func (r record) reaches(want State, timeout time.Duration) bool {
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval / 5) {
		if state := r.state(); state == want || state == Stopped || time.Now().After(deadline) {
			return state == want
		}
	}
}

func (p *Process) recordFile() string { return filepath.Join(p.table.Dir, p.name+".json") }

func (p *Process) load() (record, error) {
	var r record
	data, err := os.ReadFile(p.recordFile())
	if err != nil {
		return r, fmt.Errorf("%s was never started: %w", p.name, err)
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged: %w", p.recordFile(), err)
	}
	return r, nil
}

func (p *Process) save(r record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.table.Dir, 0o700); err != nil {
		return err
	}
	// A reader never sees half a record.
	partial := p.recordFile() + ".partial"
	if err := os.WriteFile(partial, data, 0o600); err != nil {
		return err
	}
	return os.Rename(partial, p.recordFile())
}

// locked passes the record to change while no other program can start or dismiss the process.
func (p *Process) locked(change func(record) error) error {
	if _, err := p.load(); err != nil {
		return err
	}
	unlock, err := Lock(p.recordFile() + ".lock")
	if err != nil {
		return err
	}
	defer unlock()
	r, err := p.load()
	if err != nil {
		return err
	}
	return change(r)
}

// Lock waits for an exclusive lock on a file, which ends at the latest with the calling program.
func Lock(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// buildOf hashes the start of a program, where Go puts its build id. The modification time would
// not do: go build touches a program that is up to date.
func buildOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // It was only read.
	hash := sha256.New()
	_, _ = io.CopyN(hash, file, 64<<10)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

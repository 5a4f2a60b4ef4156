// Package postgres runs a real PostgreSQL for a test, on loopback.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/util/wait"
)

// nobody runs the server for root, which PostgreSQL refuses.
const nobody = 65534

// Server lasts as long as the test that started it.
type Server struct {
	programs, dir, password string
	port                    int
	process                 *exec.Cmd
}

// Start skips the test if PostgreSQL is not installed, or in CI fails it.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{programs: findPrograms(t), password: rand.Text()}
	// Not t.TempDir, whose parent only its owner may enter.
	dir, err := os.MkdirTemp("", "jobferry-postgres-")
	if err != nil {
		t.Fatal(err)
	}
	s.dir = dir
	t.Cleanup(func() {
		s.Stop(t)
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	if err := s.initialize(); err != nil {
		t.Fatal(err)
	}
	s.Restart(t)
	return s
}

func findPrograms(t testing.TB) string {
	t.Helper()
	// With -trimpath the source's path is not known, and a test runs in its package's directory.
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if programs, err := filepath.EvalSymlinks(filepath.Join(dir, "bin", "postgresql")); err == nil {
			return programs
		}
	}
	stop := t.Skip
	if os.Getenv("CI") == "true" {
		stop = t.Fatal
	}
	stop("PostgreSQL is not installed: put micromamba on PATH and run make test-tools")
	return ""
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.programs, program), args...)
	command.Dir = s.dir
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

func (s *Server) initialize() error {
	passwordFile := filepath.Join(s.dir, "password")
	err := os.WriteFile(passwordFile, []byte(s.password), 0o600)
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(s.dir, nobody, nobody), os.Chown(passwordFile, nobody, nobody))
	}
	if err != nil {
		return err
	}
	initdb := s.command("initdb", "--pgdata=data", "--username=jobferry", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = listener.Addr().(*net.TCPAddr).Port
	return listener.Close()
}

// Restart starts a server that is not running, with the data and the address that it had.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	var log strings.Builder
	s.process = s.command("postgres", "-D", "data", "-p", strconv.Itoa(s.port), "-h", "127.0.0.1", "-k", "", "-F")
	s.process.Stderr = &log
	if err := s.process.Start(); err != nil {
		t.Fatal(err)
	}
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return s.exec(ctx, "SELECT 1") == nil, nil
	})
	if err != nil {
		s.Stop(t)
		t.Fatalf("PostgreSQL does not answer: %v\n%s", err, &log)
	}
}

// Stop ends every session, as a crash would.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if s.process == nil || s.process.Process == nil {
		return
	}
	if err := s.process.Process.Signal(syscall.SIGQUIT); err != nil {
		t.Error(err)
	}
	// It exits as it is told to.
	_ = s.process.Wait()
	s.process = nil
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://jobferry:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, s.port, database)
}

func (s *Server) exec(ctx context.Context, statement string) error {
	connection, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	_, err = connection.Exec(ctx, statement)
	return errors.Join(err, connection.Close(ctx))
}

// NewDatabase returns the URL of an empty one.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "history_" + strings.ToLower(rand.Text())
	if err := s.exec(t.Context(), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}

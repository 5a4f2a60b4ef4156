package process

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// readyTimeout is generous because it only matters when a server hangs: one that exits is
	// reported at once.
	readyTimeout  = 5 * time.Minute
	probeInterval = 200 * time.Millisecond
	probeTimeout  = 15 * time.Second

	tailBytes     = 256 << 10
	tailLineBytes = 600
)

// WaitReady waits until the command's ReadyURL answers.
func (p *Process) WaitReady(ctx context.Context) error {
	command, err := p.Command()
	if err != nil || command.ReadyURL == "" {
		return err
	}
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	if command.CAFile != "" {
		authority, err := os.ReadFile(command.CAFile)
		if err != nil {
			return err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority)
	}
	client := &http.Client{Transport: transport, Timeout: probeTimeout}
	return p.WaitFor(ctx, "become ready", func(ctx context.Context) error {
		return probe(ctx, client, command.ReadyURL)
	})
}

// WaitFor retries check until it passes. It gives up early if the process exits, and its error
// quotes the log. The goal completes "NAME did not …".
func (p *Process) WaitFor(ctx context.Context, goal string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := check(ctx)
		switch {
		case err == nil:
			return nil
		case p.State() == Stopped:
			return p.failure(goal, errors.New("it exited"))
		case errors.Is(ctx.Err(), context.Canceled):
			return fmt.Errorf("stopped waiting for %s: %w", p.name, context.Cause(ctx))
		case ctx.Err() != nil:
			return p.failure(goal, err)
		}
		time.Sleep(probeInterval)
	}
}

func (p *Process) failure(goal string, cause error) error {
	return fmt.Errorf("%s did not %s: %w. Its log, %s, ends:\n%s", p.name, goal, cause, p.LogFile(), p.LogTail(15))
}

func probe(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10))
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %s", url, response.Status, strings.TrimSpace(string(body)))
	}
	return nil
}

// LogFile returns the path of the log, which all runs of the process append to.
func (p *Process) LogFile() string { return filepath.Join(p.table.LogDir, p.name+".log") }

// LogTail returns the log's last lines, or why it could not be read.
func (p *Process) LogTail(count int) string {
	log, err := os.Open(p.LogFile())
	if err != nil {
		return err.Error()
	}
	defer log.Close() //nolint:errcheck // It was only read.
	// Seeking fails on a shorter log, which is then read whole.
	_, _ = log.Seek(-tailBytes, io.SeekEnd)
	data, err := io.ReadAll(log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		if len(line) > tailLineBytes {
			lines[i] = strings.ToValidUTF8(line[:tailLineBytes], "") + "…"
		}
	}
	return strings.Join(lines, "\n")
}

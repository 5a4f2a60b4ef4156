package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/recorder"
	"github.com/jobferry/jobferry/internal/history/store"
)

const (
	// historyURLVariable keeps a password out of the process's arguments.
	historyURLVariable = "JOBFERRY_HISTORY_URL"

	historyOff     = "off"
	minRetention   = 24 * time.Hour
	minHistorySize = 16 << 20
)

// historyOptions are the flags about the history.
type historyOptions struct {
	URL         string
	IsTemporary bool
	Retention   history.Duration
	MaxSize     resource.QuantityValue

	// KeepLogs counts only if its flag is set, or once it is settled.
	KeepLogs      bool
	keepLogsFlag  *pflag.Flag
	WorkspaceLogs resource.QuantityValue
}

func (o *historyOptions) addFlags(flags *pflag.FlagSet) {
	o.Retention = history.Duration(90 * 24 * time.Hour)
	o.MaxSize.Quantity = resource.MustParse("4Gi")
	flags.StringVar(&o.URL, "history-url", "", "Where to keep the history of jobs: sqlite:PATH, postgres://USER@HOST/DATABASE, or off. "+
		"By default, that in $"+historyURLVariable+", or else a SQLite file in $XDG_STATE_HOME/jobferry or ~/.local/state/jobferry.")
	flags.Var(&o.Retention, "history-retention", "How long the history keeps a job that has ended, and usage.")
	flags.Var(&o.MaxSize, "history-max-size", "About how large the history may grow. Past that, the oldest records are deleted early.")
	flags.BoolVar(&o.IsTemporary, "history-is-temporary", false, "Have doctor warn that the history goes with the hub's pod, as on an emptyDir.")
	o.WorkspaceLogs.Quantity = resource.MustParse("256Mi")
	flags.BoolVar(&o.KeepLogs, "keep-logs", false, "Keep the ends of containers' logs in the history. By default it does, unless the installation is from before it could.")
	o.keepLogsFlag = flags.Lookup("keep-logs")
	flags.Var(&o.WorkspaceLogs, "keep-logs-per-workspace", "How much of their logs the history keeps for one workspace's jobs. Past that, the oldest are deleted.")
}

func (o *historyOptions) Validate() error {
	if time.Duration(o.Retention) < minRetention {
		return fmt.Errorf("--history-retention is %s; use at least 1d, or --history-url=off", &o.Retention)
	}
	if o.MaxSize.Value() < minHistorySize {
		return fmt.Errorf("--history-max-size is %s; use at least 16Mi", &o.MaxSize)
	}
	if o.WorkspaceLogs.Value() < history.MaxJobLogs {
		return fmt.Errorf("--keep-logs-per-workspace is %s; use at least 4Mi, which is what one job may have, or --keep-logs=false", &o.WorkspaceLogs)
	}
	if o.KeepLogs && o.url() == historyOff {
		return errors.New("--keep-logs needs the history, and --history-url turns that off; drop one of them")
	}
	if o.url() == "" || o.url() == historyOff {
		return nil
	}
	if _, err := store.ParseAddress(o.url()); err != nil {
		return fmt.Errorf("--history-url or $%s: %w", historyURLVariable, err)
	}
	return nil
}

func (o *historyOptions) url() string { return cmp.Or(o.URL, os.Getenv(historyURLVariable)) }

// newRecorder takes valid options.
func (o *historyOptions) newRecorder(computeWorkspace string) *recorder.Recorder {
	options := recorder.Options{
		ComputeWorkspace: computeWorkspace,
		Limits:           store.Limits{Retention: time.Duration(o.Retention), Bytes: o.MaxSize.Value(), WorkspaceLogs: o.WorkspaceLogs.Value()},
		KeepsLogs:        o.KeepLogs,
		// In a pod, nothing says that the default directory is on a volume.
		IsTemporary: o.IsTemporary || o.url() == "" && os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}
	if o.url() == historyOff {
		options.Why = "the hub runs with --history-url=off"
		return recorder.New(options)
	}
	address, err := store.ParseAddress(cmp.Or(o.url(), defaultHistoryURL(computeWorkspace)))
	if err != nil {
		options.Why = "the hub has no --history-url, and neither $XDG_STATE_HOME nor $HOME says where else to write"
	} else {
		options.Address = &address
	}
	return recorder.New(options)
}

// defaultHistoryURL returns "" if the user has no directory for it.
func defaultHistoryURL(computeWorkspace string) string {
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		state = filepath.Join(home, ".local", "state")
	}
	return "sqlite:" + filepath.Join(state, "jobferry", "history-"+computeWorkspace+".db")
}

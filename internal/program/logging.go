package program

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

const (
	textFormat = "text"
	jsonFormat = "json"
)

// logging is how a program writes its own log, and that of the libraries it uses.
type logging struct {
	format    string
	verbosity uint16
}

func (l *logging) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&l.format, "log-format", textFormat, "Format of the log: text, or json for one object a line.")
	flags.Uint16VarP(&l.verbosity, "v", "v", 0, "How much to log: 0 to 2 for jobferry's own work, 6 and up for every request.")
}

func (l *logging) start(out io.Writer) error {
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	if err := klogFlags.Set("v", strconv.Itoa(int(l.verbosity))); err != nil {
		return err
	}
	switch l.format {
	case textFormat:
		ctrl.SetLogger(klog.NewKlogr())
	case jsonFormat:
		handler := newJSONHandler(out, l.verbosity)
		// The first also takes in the standard log package, which net/http uses.
		slog.SetDefault(slog.New(handler))
		klog.SetLoggerWithOptions(logr.FromSlogHandler(handler), klog.ContextualLogger(true))
		ctrl.SetLogger(logr.FromSlogHandler(handler))
	default:
		return errors.New("--log-format must be text or json")
	}
	return nil
}

// reportExit writes the error that ends the program.
func (l *logging) reportExit(out io.Writer, err error) {
	if l.format == jsonFormat {
		logr.FromSlogHandler(newJSONHandler(out, 0)).Error(err, "Exiting")
	} else {
		fmt.Fprintln(out, "error:", err)
	}
}

func newJSONHandler(out io.Writer, verbosity uint16) slog.Handler {
	return slog.NewJSONHandler(out, &slog.HandlerOptions{
		// logr's V(n) is slog's level -n.
		Level: -slog.Level(verbosity),
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			// slog would call these DEBUG+3, DEBUG+2 and so on, which log stores do not know.
			if level, isLevel := attr.Value.Any().(slog.Level); isLevel && level < slog.LevelInfo {
				attr.Value = slog.StringValue(slog.LevelDebug.String())
			}
			return attr
		},
	})
}

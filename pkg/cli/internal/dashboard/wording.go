package dashboard

import (
	"fmt"
	"html/template"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

// wording is what the templates may call. None returns markup, so the templates escape it all.
var wording = template.FuncMap{
	"amount":        overview.Amount,
	"briefStart":    fleetlist.BriefStart,
	"describeStart": fleetlist.DescribeStart,
	"requests":      fleetlist.DescribeRequests,
	"size":          size,
	"held":          accounts.DescribeUsed,
	"seconds":       accounts.FormatSeconds,
	"between":       between,
	"clock":         func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
	"moment":        func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	"count":         count,
	"hours":         hours,
	"join":          strings.Join,
	"lower":         strings.ToLower,
	"sentence":      sentence,
	"share":         func(part, whole int64) string { return percent(float64(part), float64(whole)) },
	"tone":          tone,
}

func between(from, until time.Time) string {
	return accounts.FormatSeconds(max(0, until.Sub(from).Seconds()))
}

func count(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// hours leaves out the fractions of a large figure.
func hours(h float64) string {
	if h >= 100 {
		return message.NewPrinter(language.English).Sprintf("%.0f", h)
	}
	return accounts.FormatHours(h)
}

var plainWord = regexp.MustCompile(`^[a-z]+(-[a-z]+)?( |$)`)

// sentence gives a text a capital, unless it begins with a name.
func sentence(text string) string {
	if !plainWord.MatchString(text) || strings.HasPrefix(text, "kcp ") {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// percent is a length in a drawing, which the content policy would not allow as a style.
func percent(part, whole float64) string {
	if whole <= 0 {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", 100*min(max(part/whole, 0), 1))
}

var wordsOfTone = map[string][]string{
	"good": {protocol.JobComplete, "Succeeded", "Completed", "Ready", "Active", "ok"},
	"busy": {protocol.JobRunning, protocol.JobStarting, history.ActionStarted, history.ActionAdmitted},
	"wait": {protocol.JobWaiting, protocol.JobPending, "Warning", "warning", "Cordoned", "Draining"},
	"bad":  {protocol.JobFailed, history.ActionPreempted, history.ActionAbandoned, "Error", "NotReady", "Dead", "Unpermitted", "broken"},
}

// tone returns the class that colours a state or an event.
func tone(word string) string {
	for name, words := range wordsOfTone {
		if slices.Contains(words, word) {
			return name
		}
	}
	return "idle"
}

// mainResource returns the one that people will ask about first: a GPU, another device, or else cores.
func mainResource(names []string) string {
	for _, mark := range []string{"gpu", "/", "cpu", ""} {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, mark) }); i >= 0 {
			return names[i]
		}
	}
	return ""
}

// size words a job's requests by their main resource alone.
func size(requests corev1.ResourceList) string {
	var names []string
	for name, quantity := range requests {
		if !quantity.IsZero() {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	name := corev1.ResourceName(mainResource(names))
	if name == "" {
		return ""
	}
	return overview.Amount(name, requests[name]) + " " + path.Base(string(name))
}

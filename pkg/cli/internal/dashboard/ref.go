package dashboard

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

// JobRef names one job, and never another that takes its name later.
type JobRef struct {
	// Workspace is a logical cluster name. A tenant has no use for it.
	Workspace string
	// Type is as for the commands: a kind in lower case, with its group if that is known.
	Namespace, Type, Name string
	UID                   types.UID
	// created is in seconds since 1970, or 0. With it the history finds a job whose name many have had since.
	created int64
}

func linkTo(job *fleetlist.Job) string {
	query := url.Values{
		"namespace": {job.Namespace}, "type": {strings.TrimSuffix(strings.ToLower(job.Kind)+"."+job.Group, ".")},
		"name": {job.Name}, "uid": {string(job.UID)}, "created": {strconv.FormatInt(job.Created.Unix(), 10)},
	}
	if job.Workspace != "" {
		query.Set("workspace", job.Workspace)
	}
	return "job?" + query.Encode()
}

func parseJobRef(query url.Values) (JobRef, error) {
	ref := JobRef{
		Workspace: query.Get("workspace"), Namespace: query.Get("namespace"), Type: query.Get("type"), Name: query.Get("name"), UID: types.UID(query.Get("uid")),
	}
	for _, field := range []string{ref.Namespace, ref.Type, ref.Name, string(ref.UID)} {
		if len(validation.IsDNS1123Subdomain(field)) > 0 {
			return ref, errors.New("the address must have a job's namespace, type, name and uid; choose a job from the list")
		}
	}
	// It is only a hint, so one that is missing or out of range is done without.
	if created, err := strconv.ParseUint(query.Get("created"), 10, 33); err == nil {
		ref.created = int64(created)
	}
	return ref, nil
}

// Kind is in lower case.
func (r JobRef) Kind() string {
	kind, _, _ := strings.Cut(r.Type, ".")
	return kind
}

func (r JobRef) storyQuery() history.JobsQuery {
	query := history.JobsQuery{Filter: history.Filter{Workspace: r.Workspace, Namespace: r.Namespace}, Name: r.Name, Kind: r.Kind(), Limit: history.MaxTimelines}
	if r.created > 0 {
		query.Submitted.Until = time.Unix(r.created+1, 0)
	}
	return query
}

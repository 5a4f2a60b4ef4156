package admission

import (
	"fmt"
	"strings"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// worthReviewing is a CEL expression that is false for an update of nothing but spec.suspend and the
// hub's annotations. Neither webhook would have anything to say, and the hub makes one for every job.
// It is true if the update only suspends a queued job, which gets a warning.
func worthReviewing() string {
	hubs := fmt.Sprintf("['%s']", strings.Join(kinds.HubAnnotations(), "', '"))
	return "!(" + strings.Join([]string{
		covers("object", "oldObject", "spec", "['suspend']"),
		// Taking spec.suspend away calls for its default.
		"(!has(oldObject.spec) || !has(oldObject.spec.suspend) || has(object.spec) && has(object.spec.suspend))",
		covers("oldObject", "object", "spec", "['suspend']"),
		covers("object", "oldObject", "metadata.labels", "[]"),
		covers("oldObject", "object", "metadata.labels", "[]"),
		covers("object", "oldObject", "metadata.annotations", hubs),
		covers("oldObject", "object", "metadata.annotations", hubs),
	}, " && ") + ") || " + strings.Join([]string{
		"has(object.spec) && has(object.spec.suspend) && object.spec.suspend == true",
		fmt.Sprintf("has(oldObject.metadata.annotations) && '%s' in oldObject.metadata.annotations", workload.QueuedAnnotation),
		covers("object", "oldObject", "metadata.annotations", "[]"),
		covers("oldObject", "object", "metadata.annotations", "[]"),
	}, " && ")
}

// covers returns an expression that is true if one object has each entry of another's map, but for some keys.
func covers(one, other, path, except string) string {
	return fmt.Sprintf("(!has(%[2]s) || %[2]s.all(key, key in %[3]s || has(%[1]s) && key in %[1]s && %[1]s[key] == %[2]s[key]))",
		one+"."+path, other+"."+path, except)
}

package protocol

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Objects are stored under the names in this file, so changing one is a breaking change.

// Objects in the compute workspace.
const (
	// Export names the APIExport, its APIExportEndpointSlice and, by default, its APIBindings.
	Export = "kubernetes"
	// SliceWithPath names a second APIExportEndpointSlice, which exists if the first lacks the export's path.
	SliceWithPath = Export + "-by-path"
	// HubNamespace holds the hub's credential, Lease and settings.
	HubNamespace = "jobferry-system"
	// HubLease is the leader-election Lease in HubNamespace.
	HubLease = "hub"
	// HubServiceAccount is the hub's identity in HubNamespace, until its tokens are revoked.
	HubServiceAccount = "hub"
	// SyncerServiceAccount is a syncer's identity in its target's namespace, until its tokens are revoked.
	SyncerServiceAccount = "syncer"
	// HeartbeatLease is the Lease that a syncer renews in its target's namespace.
	HeartbeatLease = "heartbeat"
	// WebhookSecret, in HubNamespace, holds the webhooks' certificates.
	WebhookSecret = "webhook"
	// WebhookConfiguration names both the mutating and the validating webhook configuration.
	WebhookConfiguration = "jobferry"
	// HubFieldManager is the name under which the hub's writes show in a tenant's managedFields.
	HubFieldManager = "jobferry"
	// LogsSecret, in HubNamespace, holds the certificates of the logs endpoint.
	LogsSecret = "logs"
	// LogsConfigMap, in HubNamespace, says where the logs endpoint is and how to trust it.
	LogsConfigMap = "jobferry-logs"
	// LogsURLKey holds https://HOST:PORT.
	LogsURLKey = "url"
	// LogsCAKey holds the authorities, as PEM.
	LogsCAKey = "ca.crt"
	// QueueingConfigMap, in HubNamespace, records under QueueingKey whether queueing is on.
	QueueingConfigMap = "queueing"
	// QueueingKey holds "true" or "false".
	QueueingKey = "enabled"
	// KeepLogsConfigMap, in HubNamespace, records under KeepLogsKey the default of the hub's --keep-logs.
	KeepLogsConfigMap = "keep-logs"
	// KeepLogsKey holds "true" or "false".
	KeepLogsKey = "default"
	// UpgradeConfigMap, in HubNamespace, is as old as the rules that apply only to jobs which came after them.
	UpgradeConfigMap = "pod-priority-since"
)

// UnseenWarning starts the webhook's warning to a workspace whose shard the hub cannot use. doctor looks for it.
const UnseenWarning = "the hub does not see this workspace"

// DefaultLocalQueue takes the jobs that name no queue.
const DefaultLocalQueue = "default"

const (
	targetPrefix   = "kcp-syncer-"
	targetIDLength = 8
	hashLength     = 16

	// MaxTargetName is the longest SyncTarget name that leaves room for the rest of TargetNamespace.
	MaxTargetName = validation.DNS1123LabelMaxLength - len(targetPrefix) - 1 - targetIDLength
)

// TargetNamespace names a SyncTarget's namespace in the compute workspace, and the syncer's
// namespace and Deployment on the cluster. A target that is recreated gets a new one.
func TargetNamespace(name string, uid types.UID) string {
	return targetPrefix + name + "-" + Hash(string(uid))[:targetIDLength]
}

// IsOwnNamespace reports whether a namespace of the compute workspace is one of jobferry's.
func IsOwnNamespace(namespace string) bool {
	return namespace == HubNamespace || strings.HasPrefix(namespace, targetPrefix)
}

// ClusterNamespace maps a workspace's namespace to its namespace on every cluster.
func ClusterNamespace(workspace, namespace string) string {
	return withSuffix("kcp-"+namespace, Hash(workspace, namespace))
}

// LooksMapped reports whether ClusterNamespace could have given a name.
func LooksMapped(name string) bool {
	return mappedName.MatchString(name)
}

var mappedName = regexp.MustCompile(fmt.Sprintf(`^kcp-.*-[a-z2-7]{%d}$`, hashLength))

// AssignmentName names one attempt of an object. The name is also a valid label value.
func AssignmentName(workspace, name string, uid types.UID, attempt int32) string {
	return withSuffix(name, fmt.Sprintf("%s-%d", Hash(workspace, string(uid)), attempt))
}

// WorkloadName names a job's Workload.
func WorkloadName(kind, name string, uid types.UID) string {
	return withSuffix(strings.ToLower(kind)+"-"+name, Hash(string(uid))[:5])
}

// JobID names a job in the history, and in the stop of a job that it has preempted.
func JobID(workspace string, uid types.UID) string {
	return Hash(workspace, string(uid))
}

// JobStopName names a job's JobStop.
func JobStopName(workspace, name string, uid types.UID) string {
	return withSuffix(name, JobID(workspace, uid))
}

// WorkspacePathName names the WorkspacePath of a path.
func WorkspacePathName(path string) string {
	return withSuffix(path, Hash(path))
}

// EnvelopeName names the Secret that carries a dependency to a target.
func EnvelopeName(workspace, namespace, kind, name string) string {
	return "dependency-" + Hash(workspace, namespace, kind, name)
}

// ShardEndpointName names the ShardEndpoint of an endpoint's URL, after its host and port.
func ShardEndpointName(endpoint string) string {
	if endpoint == "" {
		return "unknown"
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(endpoint, "https://"), "/")
	return withSuffix(strings.ToLower(host), Hash(endpoint)[:5])
}

// Hash returns 80 bits of digest as lowercase letters and digits: too many for a tenant to search
// for a name that collides with another tenant's.
func Hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:hashLength]
}

// withSuffix joins the two into a DNS label, shortening the readable part as needed.
func withSuffix(readable, suffix string) string {
	readable = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, readable)
	readable = readable[:min(len(readable), validation.DNS1123LabelMaxLength-1-len(suffix))]
	return strings.TrimPrefix(strings.Trim(readable, "-")+"-"+suffix, "-")
}

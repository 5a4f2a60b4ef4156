package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/cli/internal/resources"
)

// retiredFlags are those of kcp's old plugin that mean nothing here, with what replaces them.
var retiredFlags = map[string]string{
	"apiexports":    "the hub publishes every synced resource in the APIExport " + protocol.Export + ". Name resources with --resources",
	"kcp-namespace": "each SyncTarget gets a namespace of its own in the compute workspace",
	"feature-gates": "the syncer has no feature gates, and every feature is on",
}

type syncFlags struct {
	image, outputFile, namespace   string
	route                          route
	placement                      placementFlags
	resources, labels              []string
	replicas                       int32
	qps                            float32
	burst                          int
	importPollInterval, cleanDelay time.Duration
	tokenLifetime                  time.Duration
	allowExec                      bool
}

func newSyncCommand(env *environment) *cobra.Command {
	var flags syncFlags
	command := &cobra.Command{
		Use:   "sync NAME --syncer-image IMAGE --output-file FILE",
		Short: "Join a cluster: create its SyncTarget, and write the manifest of its syncer",
		Long: `Join a cluster: create its SyncTarget, and write the manifest of its syncer.

The manifest holds a token that is limited to this target. It expires, and the
syncer renews it. Running the command again keeps the SyncTarget, and writes the
manifest afresh from the flags, with a new token.`,
		Example: `  # Join a cluster that runs Jobs and JobSets
  kubectl kcp workload sync east --syncer-image IMAGE --labels region=east -o east.yaml
  kubectl --context east apply -f east.yaml

  # Sync two more resources, on a cluster that reaches kcp at another address
  kubectl kcp workload sync west --syncer-image IMAGE -o west.yaml \
    --resources services,rayjobs.ray.io --kcp-url https://kcp.example.com:6443`,
		Args: arguments("NAME, the name of the cluster's SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			request, err := flags.request(args[0], command.Flags(), env.terminal)
			if err != nil {
				return err
			}
			output, err := env.openSecretOutput("--output-file", flags.outputFile)
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.sync(ctx, ws, request, output)
			})
		},
	}
	flags.register(command.Flags())
	return command
}

func (f *syncFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.image, "syncer-image", "", "The syncer's container image")
	set.StringVarP(&f.outputFile, "output-file", "o", "", "Where to write the manifest, or - for standard output")
	set.StringArrayVar(&f.resources, "resources", nil, "Resources to sync besides Jobs, JobSets, CronJobs and ResourceClaimTemplates, separated by commas. Name a custom resource as plural.group")
	set.StringArrayVar(&f.labels, "labels", nil, "Labels to set on the SyncTarget, as key=value, separated by commas")
	set.StringVarP(&f.namespace, "namespace", "n", "", "The syncer's namespace on the cluster (default kcp-syncer-<name>-<id>)")
	f.route.addFlags(set, "the cluster")
	f.placement.register(set)
	set.Int32Var(&f.replicas, "replicas", 1, "How many syncers to run. One leads, and the others stand by")
	set.Float32Var(&f.qps, "qps", 0, "The syncer's requests per second to each API server (default: the syncer's)")
	set.IntVar(&f.burst, "burst", 0, "The syncer's burst of requests to each API server (default: the syncer's)")
	set.DurationVar(&f.importPollInterval, "api-import-poll-interval", 0, "How often the syncer looks for changed APIs (default: the syncer's)")
	set.DurationVar(&f.cleanDelay, "downstream-namespace-clean-delay", 0, "How long the syncer keeps an empty namespace (default: the syncer's)")
	set.DurationVar(&f.tokenLifetime, "token-lifetime", 24*time.Hour, "How long each of the syncer's tokens lasts. It outlasts an outage of three quarters of this")
	set.BoolVar(&f.allowExec, "allow-exec", false, "Let tenants exec, copy files and forward ports in their own jobs' pods on this cluster")
	for name := range retiredFlags {
		set.String(name, "", "")
		set.Lookup(name).Hidden = true
	}
}

func (f *syncFlags) request(name string, set *pflag.FlagSet, t terminal) (syncRequest, error) {
	request := syncRequest{name: name, tokenLifetime: f.tokenLifetime, syncer: manifests.Syncer{Namespace: f.namespace, Image: f.image, Replicas: f.replicas, AllowExec: f.allowExec}}
	err := f.validate(name, set)
	if err != nil {
		return request, err
	}
	if request.labels, err = parseLabels("--labels", f.labels); err != nil {
		return request, err
	}
	if request.route, err = f.route.parsed(); err != nil {
		return request, err
	}
	if request.syncer.Placement, err = f.placement.parse(); err != nil {
		return request, err
	}
	if request.syncer.Resources, err = resources.WithDefaults(f.resources); err != nil {
		return request, fmt.Errorf("--resources: %w", err)
	}
	for _, resource := range request.syncer.Resources {
		if !strings.HasSuffix(resource.Resource, "s") {
			t.warn("%s does not look plural. The syncer gets rights to exactly this name: check it with 'kubectl api-resources' on the cluster.", resource.GroupResource())
		}
	}
	set.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "qps", "burst", "api-import-poll-interval", "downstream-namespace-clean-delay":
			request.syncer.ExtraArgs = append(request.syncer.ExtraArgs, "--"+flag.Name+"="+flag.Value.String())
		}
		if replacement, retired := retiredFlags[flag.Name]; retired {
			t.warn("--%s is ignored: %s.", flag.Name, replacement)
		}
	})
	return request, nil
}

func (f *syncFlags) validate(name string, set *pflag.FlagSet) error {
	switch {
	case len(name) > protocol.MaxTargetName || len(validation.IsDNS1123Label(name)) > 0:
		return fmt.Errorf("%q cannot name a SyncTarget: use at most %d lowercase letters, digits and inner dashes", name, protocol.MaxTargetName)
	case f.image == "":
		return errors.New("--syncer-image is required: give an image that the cluster can pull")
	case strings.ContainsFunc(f.image, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return fmt.Errorf("--syncer-image %q is not an image reference: it may hold only printable ASCII, and no spaces", f.image)
	case f.namespace != "" && len(validation.IsDNS1123Label(f.namespace)) > 0:
		return fmt.Errorf("--namespace %q cannot name a namespace: use at most %d lowercase letters, digits and inner dashes", f.namespace, validation.DNS1123LabelMaxLength)
	case f.replicas < 0:
		return errors.New("--replicas must be 0 or more")
	case set.Changed("qps") && !(f.qps > 0 && f.qps <= math.MaxFloat32):
		return errors.New("--qps must be a number above 0")
	case set.Changed("burst") && f.burst <= 0:
		return errors.New("--burst must be 1 or more")
	case set.Changed("api-import-poll-interval") && f.importPollInterval <= 0:
		return errors.New("--api-import-poll-interval must be positive, such as 1m")
	case f.cleanDelay < 0:
		return errors.New("--downstream-namespace-clean-delay must not be negative")
	}
	return checkTokenLifetime(f.tokenLifetime)
}

func parseLabels(flag string, lists []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range splitLists(lists) {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("%s: %q is not key=value", flag, pair)
		}
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return nil, fmt.Errorf("%s: %q is not a label: %s", flag, pair, problems[0])
		}
		if earlier, set := labels[key]; set && earlier != value {
			return nil, fmt.Errorf("%s: %s is both %q and %q: keep one", flag, key, earlier, value)
		}
		labels[key] = value
	}
	return labels, nil
}

// placementFlags say where the syncer's pod may run, and how it gets its image.
type placementFlags struct {
	tolerations, nodeSelector, pullSecrets []string
	priorityClass                          string
}

func (f *placementFlags) register(set *pflag.FlagSet) {
	set.StringArrayVar(&f.tolerations, "tolerations", nil, "Taints that the syncer's pod tolerates, as key[=value][:effect], separated by commas")
	set.StringArrayVar(&f.nodeSelector, "node-selector", nil, "Labels that the syncer's node must have, as key=value, separated by commas")
	set.StringVar(&f.priorityClass, "priority-class", "", "The PriorityClass of the syncer's pod")
	set.StringArrayVar(&f.pullSecrets, "image-pull-secrets", nil, "Secrets in the syncer's namespace to pull its image with, separated by commas")
}

func (f *placementFlags) parse() (placement manifests.Placement, err error) {
	if placement.NodeSelector, err = parseLabels("--node-selector", f.nodeSelector); err != nil {
		return placement, err
	}
	for _, text := range splitLists(f.tolerations) {
		toleration, err := parseToleration(text)
		if err != nil {
			return placement, fmt.Errorf("--tolerations: %q is not like key=value:NoSchedule: %w", text, err)
		}
		placement.Tolerations = append(placement.Tolerations, toleration)
	}
	for _, name := range splitLists(f.pullSecrets) {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return placement, fmt.Errorf("--image-pull-secrets: %q cannot name a Secret: use lowercase letters, digits, dashes and dots", name)
		}
		placement.PullSecrets = append(placement.PullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if f.priorityClass != "" && len(validation.IsDNS1123Subdomain(f.priorityClass)) > 0 {
		return placement, fmt.Errorf("--priority-class %q cannot name a PriorityClass: use lowercase letters, digits, dashes and dots", f.priorityClass)
	}
	placement.PriorityClass = f.priorityClass
	return placement, nil
}

// parseToleration takes a taint as kubectl taint does. Without a value or an effect it tolerates any.
func parseToleration(text string) (corev1.Toleration, error) {
	pair, effect, hasEffect := strings.Cut(text, ":")
	key, value, hasValue := strings.Cut(pair, "=")
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(effect)}
	if hasValue {
		toleration.Operator, toleration.Value = corev1.TolerationOpEqual, value
	}
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return toleration, fmt.Errorf("%s", problems[0])
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if hasEffect && !slices.Contains(effects, toleration.Effect) {
		return toleration, fmt.Errorf("the effect must be one of %v", effects)
	}
	return toleration, nil
}

// splitLists returns the items of a flag that may be repeated, and whose values are separated by commas.
func splitLists(lists []string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

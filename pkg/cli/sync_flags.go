package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
    --resources cronjobs,rayjobs.ray.io --kcp-url https://kcp.example.com:6443`,
		Args: arguments("NAME, the name of the cluster's SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			request, err := flags.request(args[0], command.Flags(), env.terminal)
			if err != nil {
				return err
			}
			output, err := env.openSecretOutput(flags.outputFile)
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
	set.StringArrayVar(&f.resources, "resources", nil, "Resources to sync besides Jobs and JobSets, separated by commas. Name a custom resource as plural.group")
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
	for name := range retiredFlags {
		set.String(name, "", "")
		set.Lookup(name).Hidden = true
	}
}

func (f *syncFlags) request(name string, set *pflag.FlagSet, t terminal) (syncRequest, error) {
	request := syncRequest{name: name, tokenLifetime: f.tokenLifetime, syncer: manifests.Syncer{Namespace: f.namespace, Image: f.image, Replicas: f.replicas}}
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

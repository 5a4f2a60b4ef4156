// Package program holds what every main needs: flags, logs, a manager, a scheme and a version.
package program

import (
	"fmt"
	"os"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no certificate authorities of its own.
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Main runs a command until it ends or the process is told to stop, and exits.
func Main(command *cobra.Command) {
	var logs logging
	logs.addFlags(command.Flags())
	command.PreRunE = func(*cobra.Command, []string) error { return logs.start(os.Stderr) }
	AddVersionFlag(command)

	command.SilenceUsage, command.SilenceErrors = true, true
	err := command.ExecuteContext(ctrl.SetupSignalHandler())
	klog.Flush()
	if err != nil {
		logs.reportExit(os.Stderr, err)
		os.Exit(1)
	}
}

// Flags are the settings of a program's manager.
type Flags struct {
	ProbeAddress   string
	MetricsAddress string
	PprofAddress   string
	LeaseDuration  time.Duration
	WatchTimeout   time.Duration
}

// Add declares the flags.
func (f *Flags) Add(flags *pflag.FlagSet) {
	flags.StringVar(&f.ProbeAddress, "health-probe-bind-address", "0", "Address to serve /healthz and /readyz on; 0 turns them off.")
	flags.StringVar(&f.MetricsAddress, "metrics-bind-address", "0", "Address to serve /metrics on; 0 turns it off.")
	flags.StringVar(&f.PprofAddress, "pprof-bind-address", "0", "Address to serve /debug/pprof on, to anyone who can reach it; 0 turns it off.")
	flags.DurationVar(&f.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "How long other replicas wait for a silent leader.")
	flags.DurationVar(&f.WatchTimeout, "watch-timeout", time.Minute, "How long a watch may be silent before it counts as hung and is started again.")
}

// Validate checks the flags' values.
func (f *Flags) Validate() error {
	if f.LeaseDuration < 2*time.Second {
		return fmt.Errorf("--leader-elect-lease-duration is %s; use at least 2s", f.LeaseDuration)
	}
	if f.WatchTimeout < 3*time.Second {
		return fmt.Errorf("--watch-timeout is %s; use at least 3s", f.WatchTimeout)
	}
	return nil
}

// renewDeadline is how long a leader goes on while it cannot renew its Lease.
func (f *Flags) renewDeadline() time.Duration { return f.LeaseDuration * 2 / 3 }

// Guard returns a config whose clients cut watches that hang. NewManager guards its own.
func (f *Flags) Guard(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(cutHungWatches(f.WatchTimeout))
	return config
}

// NewManager returns a leader-elected manager with probes. The caller says where its Lease is.
func (f *Flags) NewManager(restConfig *rest.Config, options ctrl.Options) (ctrl.Manager, error) {
	ctrl.Log.Info("Starting", "version", Version().Version)
	options.Scheme = NewScheme()
	options.HealthProbeBindAddress, options.PprofBindAddress = f.ProbeAddress, f.PprofAddress
	options.Metrics = metricsserver.Options{BindAddress: f.MetricsAddress}
	options.LeaderElection, options.LeaderElectionReleaseOnCancel = true, true
	options.LeaseDuration, options.RenewDeadline = &f.LeaseDuration, new(f.renewDeadline())
	options.RetryPeriod = new(min(f.LeaseDuration/5, ptr.Deref(options.RetryPeriod, 2*time.Second)))

	mgr, err := ctrl.NewManager(f.Guard(restConfig), options)
	if err != nil {
		return nil, err
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("ping", healthz.Ping)
}

// LoadConfig reads a kubeconfig as kubectl does. Without one, it uses the pod's own credential.
func LoadConfig(path, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
}

// NewScheme returns a scheme with the kinds that jobferry's programs handle as Go types.
func NewScheme() *runtime.Scheme {
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme,
		apiextensionsv1.AddToScheme,
		apisv1alpha1.AddToScheme,
		corev1alpha1.AddToScheme,
		tenancyv1alpha1.AddToScheme,
		jobset.AddToScheme,
		kueue.AddToScheme,
		apiresource.AddToScheme,
		workload.AddToScheme,
	)
	scheme := runtime.NewScheme()
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

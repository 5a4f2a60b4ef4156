package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/podapi"
)

// This file finds the pod for exec, cp and port-forward. Those are kubectl's own code, over a proxy of their own.

const (
	sessionArgument = "job/NAME, the same for another kind of job, or a pod's name"
	sessionRights   = `It needs the verbs create and get on execrequests and statusrequests in the namespace, and
a cluster that was joined with --allow-exec. The session is recorded with your name.`
)

// sessionOptions choose one pod.
type sessionOptions struct {
	podChoice
	quiet bool
}

func (o *sessionOptions) addFlags(flags *pflag.FlagSet) {
	o.podChoice.addFlags(flags)
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "Do not say which pod or container was chosen")
}

// podName returns "" for an argument that names a job.
func (o *sessionOptions) podName(argument string) (string, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		name = argument
	} else if !slices.Contains([]string{"po", "pod", "pods"}, strings.ToLower(kind)) {
		return "", nil
	}
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return "", fmt.Errorf("%q cannot name a pod: give %s", name, sessionArgument)
	case o.podChoice != podChoice{index: anyIndex, jobIndex: anyIndex}:
		return "", fmt.Errorf("%s names one pod already; give its job as TYPE/NAME to choose among the job's pods", argument)
	}
	return name, nil
}

// openedPod is a pod, and the way to it.
type openedPod struct {
	*corev1.Pod
	factory cmdutil.Factory
	config  *rest.Config
	pods    corev1client.CoreV1Interface
}

// openPod returns a pod that can be reached until the context ends.
func (e *environment) openPod(ctx context.Context, argument string, options *sessionOptions) (opened openedPod, err error) {
	query, err := options.query()
	if err != nil {
		return opened, err
	}
	podName, err := options.podName(argument)
	if err != nil {
		return opened, err
	}
	// The proxy is not tied to the contexts below, where --timeout would end it.
	if podName == "" {
		err = e.withJobName(ctx, argument, func(finding context.Context, ws *workspace, name jobName) error {
			if opened, err = e.connectToPods(ctx, ws, name.namespace); err != nil {
				return err
			}
			opened.Pod, err = e.choosePod(finding, ws, opened.pods, name, options, query)
			return err
		})
		return opened, err
	}
	namespace, err := e.namespace()
	if err != nil {
		return opened, err
	}
	err = e.inWorkspace(ctx, func(finding context.Context, ws *workspace) error {
		if opened, err = e.connectToPods(ctx, ws, namespace); err != nil {
			return err
		}
		if opened.Pod, err = opened.pods.Pods(namespace).Get(finding, podName, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("%w\nName a job as TYPE/NAME. '%s pods TYPE/NAME' lists its pods.", err, plugin)
		}
		return nil
	})
	return opened, err
}

// throughProxy is the user's connection, with the proxy in place of the workspace.
type throughProxy struct {
	genericclioptions.RESTClientGetter
	kubeconfig clientcmd.ClientConfig
}

func (p throughProxy) ToRESTConfig() (*rest.Config, error)           { return p.kubeconfig.ClientConfig() }
func (p throughProxy) ToRawKubeConfigLoader() clientcmd.ClientConfig { return p.kubeconfig }

func (e *environment) connectToPods(ctx context.Context, ws *workspace, namespace string) (opened openedPod, err error) {
	server, err := e.startPodAPI(ctx, ws, 0)
	if err != nil {
		return opened, err
	}
	connection := throughProxy{e.connection, clientcmd.NewDefaultClientConfig(server.Kubeconfig(namespace), nil)}
	opened.factory = cmdutil.NewFactory(cmdutil.NewMatchVersionFlags(connection))
	if opened.config, err = opened.factory.ToRESTConfig(); err != nil {
		return opened, err
	}
	opened.config.WarningHandler = rest.NewWarningWriter(e.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	opened.pods, err = corev1client.NewForConfig(opened.config)
	return opened, err
}

// choosePod returns the first that runs, and waits for one that is about to.
func (t terminal) choosePod(ctx context.Context, ws *workspace, pods corev1client.PodsGetter, name jobName, options *sessionOptions, query relay.Query) (chosen *corev1.Pod, err error) {
	err = t.waitFor(ctx, func() (waitingFor string, err error) {
		job, err := ws.findJob(ctx, name)
		if err != nil {
			return "", err
		}
		if err := options.check(name, job); err != nil {
			return "", err
		}
		list, err := pods.Pods(name.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		running, waitingFor, err := runningPods(name, summarizeJob(name.kind, job), list.Items, query)
		if len(running) > 0 {
			chosen = running[0]
		}
		if len(running) > 1 && !options.quiet {
			t.note("Using pod %s, the first of %d.", chosen.Name, len(running))
		}
		return waitingFor, err
	})
	return chosen, err
}

// runningPods returns those of a namespace's pods that the query chooses, or what to wait for, or why there will be none.
func runningPods(name jobName, job jobSummary, all []corev1.Pod, query relay.Query) (running []*corev1.Pod, waitingFor string, err error) {
	var own []*corev1.Pod
	for i := range all {
		if owner := metav1.GetControllerOfNoCopy(&all[i]); owner != nil && owner.UID == job.UID {
			own = append(own, &all[i])
		}
	}
	hasPods, chosen := len(own) > 0, query.ChoosePods(own)
	for _, pod := range chosen {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			running = append(running, pod)
		}
	}
	pending := slices.IndexFunc(chosen, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	switch {
	case len(running) > 0:
		return running, "", nil
	case job.ended():
		return nil, "", fmt.Errorf("%s has ended, so no pod of it runs; '%s logs %[1]s' shows what it logged", name, plugin)
	case pending >= 0:
		return nil, fmt.Sprintf("pod %s to start (%s)", chosen[pending].Name, podapi.State(chosen[pending])), nil
	case hasPods:
		return nil, "", fmt.Errorf("no such pod of %s runs; '%s pods %[1]s' lists those that it has", name, plugin)
	case job.Target != "" || job.State == protocol.JobPending:
		return nil, fmt.Sprintf("%s to have a pod", name), nil
	}
	return nil, "", fmt.Errorf("%s has no pods %s", name, job.whyNoPods())
}

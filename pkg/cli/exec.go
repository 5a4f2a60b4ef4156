package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/cmd/cp"
	"k8s.io/kubectl/pkg/cmd/exec"
	"k8s.io/kubectl/pkg/cmd/portforward"
	kubectlutil "k8s.io/kubectl/pkg/util"
)

func newExecCommand(env *environment) *cobra.Command {
	var choice sessionOptions
	options := exec.ExecOptions{StreamOptions: exec.StreamOptions{IOStreams: env.IOStreams}, Executor: &exec.DefaultRemoteExecutor{}}
	command := &cobra.Command{
		Use:   "exec (TYPE/NAME | POD) -- COMMAND [ARGUMENT...]",
		Short: "Run a command in a job's pod",
		Long: `Run a command in a job's pod, and exit with its exit code.

Of a job it takes the first pod that runs, among those that the flags choose. Only a container
that is written in the job can be entered.

` + sessionRights,
		Example: `  # See what the GPUs are doing
  kubectl kcp workload exec job/train -- nvidia-smi

  # Open a shell in a JobSet's second worker
  kubectl kcp workload exec -it jobset/pretrain --replicated-job workers --job-index 1 -- bash`,
		Args: func(command *cobra.Command, args []string) error {
			switch dash := command.ArgsLenAtDash(); {
			case len(args) == 0 || dash == 0:
				return usageError(command, errors.New("missing "+sessionArgument))
			case dash != 1 || len(args) == 1:
				return usageError(command, errors.New("give one job or pod, then --, and then the command"))
			}
			return nil
		},
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			pod, err := env.openPod(command.Context(), args[0], &choice)
			if err != nil {
				return err
			}
			options.Namespace, options.PodName, options.Command = pod.Namespace, pod.Name, args[1:]
			options.Config, options.PodClient, options.Quiet = pod.config, pod.pods, choice.quiet
			return options.Run()
		},
	}
	flags := command.Flags()
	choice.addFlags(flags)
	flags.StringVarP(&options.ContainerName, "container", "c", "", "The container to enter. By default, the pod's default or first")
	flags.BoolVarP(&options.Stdin, "stdin", "i", false, "Pass standard input to the command")
	flags.BoolVarP(&options.TTY, "tty", "t", false, "Give the command a terminal")
	return command
}

func newCopyCommand(env *environment) *cobra.Command {
	var choice sessionOptions
	options := cp.NewCopyOptions(env.IOStreams)
	command := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy files to or from a job's pod",
		Long: `Copy a file or a directory to or from a job's pod, whose image must have tar.

One of the two is TYPE/NAME:PATH or POD:PATH, and the other is a path here. The pod is chosen
as by exec.

` + sessionRights,
		Example: `  # Fetch a profile from index 0
  kubectl kcp workload cp job/train:/tmp/profile.svg profile.svg --index 0

  # Put a directory into one pod
  kubectl kcp workload cp ./patches train-0-9xf6p:/work`,
		Args: arguments("SOURCE", "DESTINATION"),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(command *cobra.Command, args []string) error {
			remote, err := remoteArgument(args)
			if err != nil {
				return usageError(command, err)
			}
			target, path, _ := strings.Cut(args[remote], ":")
			pod, err := env.openPod(command.Context(), target, &choice)
			if err != nil {
				return err
			}
			args[remote] = pod.Name + ":" + path
			if err := options.Complete(pod.factory, command, args); err != nil {
				return err
			}
			return options.Run()
		},
	}
	flags := command.Flags()
	choice.addFlags(flags)
	flags.StringVarP(&options.Container, "container", "c", "", "The container. By default, the pod's default or first")
	flags.BoolVar(&options.NoPreserve, "no-preserve", false, "Do not keep the files' owners and permissions in the container")
	flags.IntVar(&options.MaxTries, "retries", 0, "How often to resume a copy from a pod that has broken off; -1 for ever")
	return command
}

// remoteArgument returns the index of the one that is in a pod.
func remoteArgument(args []string) (int, error) {
	isFrom, isTo := strings.Contains(args[0], ":"), strings.Contains(args[1], ":")
	remote := 0
	if isTo {
		remote = 1
	}
	switch {
	case isFrom == isTo:
		return 0, errors.New("exactly one of the two must be TYPE/NAME:PATH or POD:PATH, and the path here may have no colon")
	case args[0] == "" || args[1] == "" || strings.HasSuffix(args[remote], ":") && strings.Count(args[remote], ":") == 1:
		return 0, errors.New("a path is empty")
	}
	return remote, nil
}

func newPortForwardCommand(env *environment) *cobra.Command {
	var choice sessionOptions
	options := portforward.NewDefaultPortForwardOptions(env.IOStreams)
	command := &cobra.Command{
		Use:   "port-forward (TYPE/NAME | POD) [LOCAL:]REMOTE...",
		Short: "Forward local ports to a job's pod",
		Long: `Forward local ports to a job's pod, until you press Ctrl-C or the pod ends.

REMOTE is a number, or the name of a container's port. An empty LOCAL, as in :6006, takes a free
port. The pod is chosen as by exec.

` + sessionRights,
		Example: `  # Reach TensorBoard at http://localhost:6006
  kubectl kcp workload port-forward job/train 6006

  # Reach Ray's dashboard at http://localhost:8000
  kubectl kcp workload port-forward rayjob/tune --role head 8000:8265`,
		Args: func(command *cobra.Command, args []string) error {
			return arguments(sessionArgument, "a port, as REMOTE or LOCAL:REMOTE")(command, args[:min(len(args), 2)])
		},
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			pod, err := env.openPod(command.Context(), args[0], &choice)
			if err != nil {
				return err
			}
			if options.Ports, err = numberedPorts(args[1:], pod.Pod); err != nil {
				return err
			}
			options.Namespace, options.PodName = pod.Namespace, pod.Name
			options.Config, options.PodClient, options.RESTClient = pod.config, pod.pods, pod.pods.RESTClient()
			options.StopChannel, options.ReadyChannel = make(chan struct{}), make(chan struct{})
			return options.RunPortForwardContext(command.Context())
		},
	}
	choice.addFlags(command.Flags())
	command.Flags().StringSliceVar(&options.Address, "address", []string{"localhost"}, "The addresses to listen on, separated by commas")
	return command
}

// numberedPorts replaces the names of containers' ports.
func numberedPorts(ports []string, pod *corev1.Pod) (numbered []string, err error) {
	for _, port := range ports {
		remote := port[strings.LastIndex(port, ":")+1:]
		if _, err := strconv.Atoi(remote); err != nil {
			number, err := kubectlutil.LookupContainerPortNumberByName(*pod, remote)
			if err != nil {
				return nil, fmt.Errorf("pod %s has no port with the name %q; give its number", pod.Name, remote)
			}
			port = strings.TrimSuffix(port, remote) + strconv.Itoa(int(number))
		}
		numbered = append(numbered, port)
	}
	return numbered, nil
}

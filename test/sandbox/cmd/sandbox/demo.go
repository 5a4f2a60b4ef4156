package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	stepTimeout = 2 * time.Minute

	workloadColumns = `custom-columns=NAME:.metadata.name,` +
		`ADMITTED:.status.conditions[?(@.type=="QuotaReserved")].status,` +
		`WHY:.status.conditions[?(@.type=="QuotaReserved")].message`
	targetColumns = `custom-columns=KIND:.kind,NAME:.metadata.name,CLUSTER:.metadata.annotations.workload\.kcp\.io/target`
)

func (a *app) demo() *cobra.Command {
	var node nodeKind
	return node.addFlag(&cobra.Command{
		Use:   "demo",
		Short: "Start the sandbox, and follow a Job and a JobSet through it",
		Args:  cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, _ []string) error {
			fleet, err := bringUp(cmd, s, node)
			if err != nil {
				return err
			}
			d := &demo{ctx: cmd.Context(), out: cmd.OutOrStdout(), sandbox: s, fleet: fleet}
			if node == realNode {
				d.playOnRealNode()
			} else {
				d.play()
			}
			if d.err != nil {
				return fmt.Errorf("the demo stopped: %w\nsandbox status lists the logs, and make down stops the sandbox", d.err)
			}
			printNextSteps(cmd, s, node)
			return nil
		}),
	})
}

// demo narrates real kubectl commands. After the first failure its methods do nothing.
type demo struct {
	ctx     context.Context
	out     io.Writer
	sandbox *sandbox.Sandbox
	fleet   *sandbox.Fleet
	err     error
}

// actor is who runs a command.
type actor struct {
	prompt string
	access sandbox.Access
}

func (d *demo) play() {
	provider, team := actor{"compute", d.fleet.Compute.Admin}, actor{"team-a", d.fleet.TeamA.Owner}
	west := actor{"west", d.fleet.West.Admin}
	job, jobSet := d.sandbox.Sample("job.yaml"), d.sandbox.Sample("jobset.yaml")
	d.quietly(team, "delete", "--ignore-not-found", "-f", job, "-f", jobSet)

	d.say("The provider has two clusters, and a queue for each team: 32 CPUs, plus what the other leaves idle.")
	d.show(provider, "get", "synctargets,clusterqueues")

	d.say("team-a submits an ordinary Job to its workspace. It takes 48 CPUs, 16 of them borrowed.")
	d.show(team, "apply", "-f", job)
	d.show(team, "wait", "--for=jsonpath={.status.ready}=4", "job/prepare", "--timeout=2m")

	d.say("A JobSet follows. It needs 33 CPUs and 16 GPUs, so it is queued, and says why.")
	d.show(team, "apply", "-f", jobSet)
	d.waitFor(team, "the queue's verdict", "workloads", `{.items[?(@.metadata.ownerReferences[0].name=="train")].status.conditions[0].type}`)
	d.showAs(team, []string{"get", "workloads"}, "-o", workloadColumns)

	d.say("The Job would run for two minutes. Its pods are simulated, so we can skip ahead.")
	cluster := actor{"east", d.fleet.East.Admin}
	if strings.Contains(d.quietly(team, "get", "job/prepare", "-o", targetColumns), west.prompt) {
		cluster = west
	}
	d.show(cluster, "annotate", "pods", "-n", protocol.ClusterNamespace(d.fleet.TeamA.Cluster, "default"),
		"-l", "job-name=prepare", "--overwrite", sandbox.RunForAnnotation+"=0s")

	d.say("When the Job completes, its quota is free again and the JobSet is placed where the GPUs are.")
	d.show(team, "wait", "--for=condition=Complete", "job/prepare", "--timeout=2m")
	d.waitFor(team, "the JobSet to start", "jobset/train", "{.status.replicatedJobsStatus[?(@.ready>0)].name}{.status.terminalState}")
	d.showAs(team, []string{"get", "jobs,jobsets"}, "-o", targetColumns)
	d.show(west, "get", "pods", "--all-namespaces", "-l", "jobset.sigs.k8s.io/jobset-name=train")

	d.say("Status comes back to the workspace, so the usual commands work there.")
	d.show(team, "wait", "--for=condition=Completed", "jobset/train", "--timeout=2m")
	d.show(team, "get", "jobs,jobsets")
}

func (d *demo) playOnRealNode() {
	team, east := actor{"team-a", d.fleet.TeamA.Owner}, actor{"east", d.fleet.East.Admin}
	jobSet := d.sandbox.Sample("ring.yaml")
	d.quietly(team, "delete", "--ignore-not-found", "job/greet", "jobset/ring")

	d.say("The cluster east has a real node. The hub and the syncer are pods on it.")
	d.show(east, "get", "deployments", "--all-namespaces")

	d.say("team-a submits a command of its own to its workspace, and reads the output there.")
	d.show(team, "create", "job", "greet", "--image=busybox", "--", "sh", "-c", "echo Hello from $(hostname)")
	d.show(team, "wait", "--for=condition=Complete", "job/greet", "--timeout=2m")
	d.show(team, "kcp", "workload", "logs", "job/greet")

	d.say("The pods of a JobSet find each other by host name. Each of these sends a line to the next.")
	d.show(team, "apply", "-f", jobSet)
	d.show(team, "wait", "--for=condition=Completed", "jobset/ring", "--timeout=2m")
	d.show(team, "kcp", "workload", "logs", "jobset/ring")
}

func (d *demo) say(text string) {
	if d.err == nil {
		fmt.Fprintf(d.out, "\n# %s\n", text)
	}
}

func (d *demo) show(who actor, args ...string) { d.showAs(who, args) }

// showAs runs a command and prints its output. The formatting flags are too long to be worth reading.
func (d *demo) showAs(who actor, args []string, formatting ...string) {
	if d.err != nil {
		return
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellPath(arg)
	}
	if len(formatting) > 0 {
		words = append(words, "-o", "custom-columns=…")
	}
	fmt.Fprintf(d.out, "\n%s$ kubectl %s\n", who.prompt, strings.Join(words, " "))
	fmt.Fprint(d.out, d.quietly(who, append(args, formatting...)...))
}

func (d *demo) quietly(who actor, args ...string) (output string) {
	if d.err == nil {
		output, d.err = sandbox.Output(d.sandbox.Kubectl(d.ctx, who.access, args...))
	}
	return output
}

// waitFor waits until a JSONPath expression finds a value. The goal completes "waiting for …".
func (d *demo) waitFor(who actor, goal, object, path string) {
	deadline := time.Now().Add(stepTimeout)
	for d.quietly(who, "get", object, "-o", "jsonpath="+path) == "" && d.err == nil {
		if time.Now().After(deadline) {
			d.err = fmt.Errorf("gave up waiting for %s:\n%s", goal, d.quietly(who, "describe", object))
		}
		time.Sleep(500 * time.Millisecond)
	}
}

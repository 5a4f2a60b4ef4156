// Command kubectl-kcp-bind-compute is "kubectl kcp bind compute", for scripts written for kcp's old
// plugin. kubectl runs the plugin with the longest matching name, so kcp's own keeps the rest of
// "kubectl kcp bind".
package main

import "github.com/jobferry/jobferry/cmd/internal/launch"

func main() { launch.Plugin("bind", "compute") }

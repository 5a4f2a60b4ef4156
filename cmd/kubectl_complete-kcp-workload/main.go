// Command kubectl_complete-kcp-workload is what kubectl runs to complete "kubectl kcp workload".
package main

import "github.com/jobferry/jobferry/cmd/internal/launch"

// "__complete" is cobra's hidden command for it.
func main() { launch.Plugin("__complete") }

package program

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker, for make dist and make image.
var release string

// VersionInfo describes a build.
type VersionInfo struct {
	Version   string `json:"version"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

// Version describes this program. After go install, the version is the module's.
func Version() VersionInfo {
	info := VersionInfo{Version: "devel", GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if release != "" {
		info.Version = release
	} else if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		info.Version = build.Main.Version
	}
	return info
}

func (i VersionInfo) String() string {
	return fmt.Sprintf("jobferry %s (%s, %s)", i.Version, i.GoVersion, i.Platform)
}

// AddVersionFlag gives a program --version.
func AddVersionFlag(command *cobra.Command) {
	command.Version = Version().String()
	command.SetVersionTemplate("{{.Version}}\n")
	// Cobra's own flag would also take -v, which means verbosity in Kubernetes.
	command.Flags().Bool("version", false, "Print the version and exit.")
}

package main

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"

	"github.com/jobferry/jobferry/test/sandbox"
)

func profileAddress(s *sandbox.Sandbox, process string) sandbox.Address {
	address, err := s.Address(process + "-pprof")
	if err != nil {
		log.Fatal(err)
	}
	return address
}

func profileFlags(s *sandbox.Sandbox, process string) []string {
	if !*profile {
		return nil
	}
	return []string{"--pprof-bind-address=" + profileAddress(s, process).String()}
}

// writeProfiles profiles the fleet's programs for 15 seconds, while the work goes on.
func (f *fleet) writeProfiles(ctx context.Context, work func() error) error {
	var group errgroup.Group
	for process, config := range f.profiled {
		group.Go(func() error {
			client, err := discovery.NewDiscoveryClientForConfig(config)
			if err != nil {
				return err
			}
			data, err := client.RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", "15").DoRaw(ctx)
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(*outputDir, process+".pprof"), data, 0o644)
		})
	}
	group.Go(work)
	return group.Wait()
}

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

// writeProfiles profiles the fleet's programs during a burst: first its dispatch, and then what follows.
func (f *fleet) writeProfiles(ctx context.Context, work func() error) error {
	var group errgroup.Group
	for process, config := range f.profiled {
		group.Go(func() error {
			client, err := discovery.NewDiscoveryClientForConfig(config)
			if err != nil {
				return err
			}
			for _, phase := range []struct{ name, seconds string }{{"dispatch", "5"}, {"after", "15"}} {
				data, err := client.RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", phase.seconds).DoRaw(ctx)
				if err != nil {
					return err
				}
				if err := os.WriteFile(filepath.Join(*outputDir, process+"-"+phase.name+".pprof"), data, 0o644); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(work)
	return group.Wait()
}

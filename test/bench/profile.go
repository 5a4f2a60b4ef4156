package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strconv"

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

// phase is a stretch of time that gets a profile of its own.
type phase struct {
	name    string
	seconds int
}

// writeProfiles profiles the fleet's programs through some phases, of which the first begins with the work.
func (f *fleet) writeProfiles(ctx context.Context, phases []phase, work func() error) error {
	var group errgroup.Group
	for process, config := range f.profiled {
		group.Go(func() error {
			client, err := discovery.NewDiscoveryClientForConfig(config)
			if err != nil {
				return err
			}
			for _, phase := range phases {
				data, err := client.RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", strconv.Itoa(phase.seconds)).DoRaw(ctx)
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

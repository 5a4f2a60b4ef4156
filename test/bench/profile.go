package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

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
	return []string{"--pprof-bind-address=" + profileAddress(s, process).String()}
}

// liveHeap returns the bytes that one of our programs has in use after a collection, and saves their profile.
func liveHeap(ctx context.Context, s *sandbox.Sandbox, process, occasion string) (float64, error) {
	client, err := discovery.NewDiscoveryClientForConfig(&rest.Config{Host: profileAddress(s, process).HTTP()})
	if err != nil {
		return 0, err
	}
	data, err := client.RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	if err := os.WriteFile(filepath.Join(*outputDir, process+"-heap-"+occasion+".pprof"), data, 0o644); err != nil {
		return 0, err
	}
	// A profile is of samples. Its text form ends with the runtime's exact count.
	text, err := client.RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Param("debug", "1").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	_, count, _ := strings.Cut(string(text), "# HeapAlloc = ")
	var heap float64
	_, err = fmt.Sscan(count, &heap)
	return heap, err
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

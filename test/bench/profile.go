package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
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

// collectGarbage has a program do so, and returns the bytes that it then has in use.
func collectGarbage(ctx context.Context, program *rest.Config) (float64, error) {
	// A profile is of samples. Its text form ends with the runtime's exact count.
	text, err := readProfile(ctx, program, "heap?gc=1&debug=1")
	if err != nil {
		return 0, err
	}
	_, count, _ := strings.Cut(string(text), "# HeapAlloc = ")
	var heap float64
	_, err = fmt.Sscan(count, &heap)
	return heap, err
}

// liveHeap is collectGarbage for one of our programs, and also saves the profile of its heap.
func liveHeap(ctx context.Context, s *sandbox.Sandbox, process, occasion string) (float64, error) {
	program := &rest.Config{Host: profileAddress(s, process).HTTP()}
	if err := saveProfile(ctx, program, "heap?gc=1", process+"-heap-"+occasion); err != nil {
		return 0, err
	}
	return collectGarbage(ctx, program)
}

// readProfile takes what follows /debug/pprof/ in its URL.
func readProfile(ctx context.Context, program *rest.Config, which string) ([]byte, error) {
	client, err := discovery.NewDiscoveryClientForConfig(program)
	if err != nil {
		return nil, err
	}
	return client.RESTClient().Get().RequestURI("/debug/pprof/" + which).DoRaw(ctx)
}

func saveProfile(ctx context.Context, program *rest.Config, which, name string) error {
	data, err := readProfile(ctx, program, which)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*outputDir, name+".pprof"), data, 0o644)
}

// phase is a stretch of time that gets a profile of its own. The client gives up after 32 seconds.
type phase struct {
	name    string
	seconds int
}

// writeProfiles profiles the fleet's programs through some phases, of which the first begins with the work.
func (f *fleet) writeProfiles(ctx context.Context, phases []phase, work func() error) error {
	var group errgroup.Group
	for process, config := range f.profiled {
		group.Go(func() error {
			for _, phase := range phases {
				if err := saveProfile(ctx, config, fmt.Sprint("profile?seconds=", phase.seconds), process+"-"+phase.name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(work)
	return group.Wait()
}

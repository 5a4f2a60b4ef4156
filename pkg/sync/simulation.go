//go:build simulation

package sync

// Go lets no package import the internal packages of both the hub and the syncer. So the simulation, which runs them
// together, is let in here. The build tag keeps this out of the API.

// SimulatedPorts is what a simulation provides.
type SimulatedPorts = ports

// NewSimulated returns the controllers that carry out Assignments, wired as Setup wires them.
var NewSimulated = newRouter

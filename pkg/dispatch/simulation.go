//go:build simulation

package dispatch

// Go lets no package import the internal packages of both the hub and the syncer. So the simulation, which runs them
// together, is let in here. The build tag keeps this out of the API.

// SimulatedPorts is what a simulation provides.
type SimulatedPorts = ports

// NewSimulated returns the hub's controllers, wired as Setup wires them.
var NewSimulated = newHub

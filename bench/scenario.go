package main

import (
	"fmt"
	"slices"
	"strings"
)

// scenario is one kind of load on Belay. The relay gets as many events, of the
// same size and at the same pace, always as a provider would send them.
type scenario struct {
	name   string
	events int // per run, unless -events says otherwise
	rate   int // events per second; zero sends as fast as they are acknowledged
	door   door
	// crossNode runs two nodes on PostgreSQL, and sends to the one that does not deliver.
	crossNode bool
}

var scenarios = []scenario{
	{name: "ingress", events: 50_000, door: sourceDoor},
	{name: "latency", events: 2_000, rate: 200, door: sourceDoor},
	{name: "send", events: 50_000, door: apiDoor},
	{name: "cross-node", events: 2_000, rate: 200, door: sourceDoor, crossNode: true},
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func findScenarios(names string) ([]scenario, error) {
	var found []scenario
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("unknown scenario %q: choose from %s", name, scenarioNames())
		}
		found = append(found, scenarios[i])
	}
	return found, nil
}

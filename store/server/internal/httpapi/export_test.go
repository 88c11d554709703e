package httpapi

// MaxMemory is what Routes gives to requests.
const MaxMemory = maxMemory

// MaxHeld is how many bytes of bodies and answers fit in memory.
const MaxHeld = maxMemory / copies

// RoutesWithin is Routes with the memory of requests, and that of watches.
var RoutesWithin = routesWithin

// Description is the OpenAPI file.
var Description = description

// Parameters returns the parameters of the query that each route takes.
func Parameters() map[string][]string {
	all := map[string][]string{}
	for _, r := range routes {
		all[r.pattern] = append([]string{"timeout"}, r.params...)
	}
	return all
}

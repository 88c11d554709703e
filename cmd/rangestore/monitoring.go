package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// newRegistry returns a registry for one node, with the process's own metrics.
func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewBuildInfoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

// loggedIfJSON keeps a node's log all JSON, by logging the error that it ends with.
func (a *app) loggedIfJSON(err error) error {
	if err == nil || !a.JSON {
		return err
	}
	newLogger(a.stderr, "error", a.JSON).Error("exiting", "error", err)
	return exitStatus(exitCode(err))
}

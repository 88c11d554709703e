package main

import (
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/bank"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/counter"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/etcd"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/followers"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/ledger"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/listappend"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/owners"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/pipelines"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/pressure"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/register"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/sparse"
)

// workloads has every workload, under its name in the -workloads flag.
var workloads = map[string]func(*workload.Env) workload.Workload{
	"append":    listappend.New,
	"bank":      bank.New,
	"counter":   counter.New,
	"etcd":      etcd.New,
	"followers": followers.New,
	onLedger:    ledger.New,
	"owners":    owners.New,
	onPipelines: pipelines.New,
	"pressure":  pressure.New,
	"register":  register.New,
	"sparse":    sparse.New,
}

// onLedger is the workload that has the processes of cmd/ledger for its nodes.
// So "all" leaves it out.
const onLedger = "ledger"

// onPipelines is left out too, since its many processes would starve the others.
const onPipelines = "pipelines"

var (
	// ledgerFlags let a session expire within some faults, and outlast others.
	ledgerFlags = []string{"--ttl", "2s"}
	// ledgerFaults leave out those that need more of `rangestore serve` than the
	// ledger has, and those that would not touch it.
	ledgerFaults = []string{
		"kill-one", "kill-majority", "kill-all", "pause", "rolling-restart", "partition", "one-way", "bridge", "delay", "trim", "power-cut",
	}
)

// measuredByRange are the prefixes of workloads that count bytes by range, and
// so need their ranges to stay as they cut them.
var measuredByRange = []string{"sparse/"}

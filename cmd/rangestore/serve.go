package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

// gcPercent is below Go's default, which would double a heap that is mostly caches.
// They have few pointers, so collecting more often costs little.
const gcPercent = 50

type serveCmd struct {
	Dir          string         `required:"" placeholder:"DIR" help:"The node's directory. It is created if need be."`
	Name         string         `placeholder:"NAME" help:"A label; the node's identity lives in DIR."`
	ClientAddr   string         `default:"127.0.0.1:7420" help:"Where to serve gRPC."`
	HTTPAddr     string         `name:"http-addr" default:"127.0.0.1:7421" help:"Where to serve JSON, the console, /metrics, /healthz and /readyz; empty for nowhere."`
	HTTPHost     []string       `name:"http-host" placeholder:"NAME" help:"DNS names by which HTTP may be reached without a secret or TLS, beside localhost."`
	PeerAddr     string         `default:"127.0.0.1:7422" help:"Where to serve Raft, forwarding and gossip."`
	Advertise    string         `placeholder:"HOST:PORT" help:"The peer address as others reach it, if that differs."`
	Join         []string       `placeholder:"HOST:PORT" help:"Peer addresses, the same on every node at every start. Without any, a cluster of one."`
	Expect       int            `placeholder:"N" help:"The number of voters, the same on every node at every start."`
	ReplaceAfter time.Duration  `default:"5m" help:"How long a voter must be dead before a learner takes its place."`
	Recover      store.Survivor `placeholder:"NODE-ID:TIMELINE" help:"After a lost quorum, the value that status prints. That node recovers, once; the others ignore it."`
	History      time.Duration  `default:"1h" help:"How long history is kept."`
	HistorySize  byteSize       `default:"1GiB" help:"The budget for history, which overrides --history."`
	RaftLogSize  byteSize       `default:"256MiB" help:"How much Raft log is kept for lagging members."`
	LogLevel     string         `default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`

	Security securityFlags `embed:""`
}

// Help is called by kong.
func (*serveCmd) Help() string {
	return `Alone, it is a cluster of one. For a cluster of three, run this on each of the hosts a, b and c, here for a:

    rangestore serve --dir data --expect 3 --join a:7422,b:7422,c:7422 \
        --peer-addr a:7422 --client-addr a:7420 \
        --secret-file secret --tls-cert a.pem --tls-key a.key`
}

// Validate is called by kong.
func (cmd *serveCmd) Validate() error {
	switch {
	case cmd.Dir == "":
		return errors.New("--dir must name a directory")
	case cmd.ReplaceAfter <= 0:
		return errors.New("--replace-after must be above 0")
	case cmd.History <= 0:
		return errors.New("--history must be above 0")
	}
	return nil
}

// Run serves until SIGINT or SIGTERM, or until the node fails or is removed.
func (cmd *serveCmd) Run(ctx context.Context, a *app) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	for {
		// Each further round takes a restore or a recovery.
		if err := cmd.serve(ctx, a); !errors.Is(err, store.ErrReopen) {
			return a.loggedIfJSON(err)
		}
	}
}

func (cmd *serveCmd) serve(ctx context.Context, a *app) (err error) {
	n := node{hosts: cmd.HTTPHost}
	if n.security, err = cmd.security(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.close()) }()
	if err := n.listen(cmd.ClientAddr, cmd.HTTPAddr); err != nil {
		return err
	}
	err = n.open(store.Options{
		Dir: cmd.Dir, Name: cmd.Name, Peer: cmd.PeerAddr, Advertise: cmd.Advertise, Join: cmd.Join, Expect: cmd.Expect, Recover: cmd.Recover,
		ReplaceAfter: cmd.ReplaceAfter, History: cmd.History, HistorySize: int64(cmd.HistorySize), RaftLogSize: int64(cmd.RaftLogSize),
		Logger: newLogger(a.stderr, cmd.LogLevel, a.JSON),
	})
	if errors.Is(err, kv.ErrInvalid) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	n.log.Info("started", "dir", cmd.Dir, "peer", n.store.PeerAddr())
	return n.serve(ctx)
}

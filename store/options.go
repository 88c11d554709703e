package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/kv"
)

// Options describes one node. Only Dir is required.
type Options struct {
	// Dir holds the node's identity and data, and is made if it is absent. It
	// must be empty or a node's, and only one node may use it at a time.
	Dir string
	// Name labels the node in status and logs, in at most 128 bytes. The
	// default is the start of the node's id.
	Name string

	// Peer is the HOST:PORT to listen on for other nodes; port 0 picks a free
	// one. If it is empty the node opens no port, and is a cluster of one.
	Peer string
	// Advertise is the HOST:PORT at which other nodes reach Peer. The default is
	// the address listened on, which must then not be a wildcard.
	Advertise string
	// Join lists the HOST:PORT of peers. Give every node the same list at every
	// start; it may name the node itself, and a DNS name may stand for several.
	// A new node joins the cluster that it finds there. A new cluster is founded
	// only once every address answers and none has one.
	//
	// If Join is empty, a new node founds a cluster of one that others may join.
	// So does a node that lost its directory: list the others once there are any.
	Join []string
	// Expect is the number of voters: a cluster is founded with that many, and
	// promotes learners while it has fewer. Further nodes stay learners. With 0
	// a node that has Join never founds a cluster, and asks for no promotion.
	// On a new directory, more than 1 needs Join.
	Expect int
	// ReplaceAfter is how long a voter must be dead before a learner takes its
	// place, and a learner before it is dropped. A learner with a dead member's
	// name does not wait. The leader's setting counts. The default is 5 minutes.
	ReplaceAfter time.Duration
	// Recover, if set, names the survivor of a timeline that has lost its quorum
	// for good. That node, while on that timeline, does what [Recover] does before
	// it starts. Every other node ignores it, so all may have it, and keep it.
	Recover Survivor
	// Network makes the connections between nodes. The default is TCP.
	Network Network

	// Secret, the same on every node, gives peers mutual TLS, and makes package
	// store/server ask for tokens. [Store.Client] needs none.
	Secret kv.Secret
	// Insecure allows a Peer beyond loopback without a Secret. Whoever can reach
	// it can then read and change everything.
	Insecure bool

	// OnProblem is called when the node's disk is nearly full, full or hanging,
	// and with nil when that has passed. Meanwhile the node takes no new data and
	// leaves leading to others. It must return promptly, and must not call Close.
	// Failures that do not pass end in [Store.Done] instead.
	OnProblem func(problem error)

	// ClientAddr is where clients reach the node. It is only shown in status.
	ClientAddr string
	// Logger takes all the node's logging. The default is silent.
	Logger hclog.Logger
	// Metrics, if set, has the node's Prometheus metrics from Open until the node
	// stops. They carry its id in the label "member", so nodes may share a registry.
	Metrics prometheus.Registerer

	// History is how long replaced values and records are kept. The default is an hour.
	// Those that a pipeline has yet to read are kept longer.
	History time.Duration
	// HistorySize is the budget in bytes that overrides History. The default is 1 GiB.
	HistorySize int64
	// RaftLogSize is how many bytes of Raft log are kept for members that lag.
	// The default is 256 MiB.
	RaftLogSize int64
}

// Network stands in for TCP between nodes, to tunnel their traffic or to inject faults.
type Network interface {
	// Listen is called once, with [Options.Peer].
	Listen(addr string) (net.Listener, error)
	// Dial connects to a peer. The context bounds only the connecting.
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

type tcp struct{}

func (tcp) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

func (tcp) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

const (
	defaultReplaceAfter = 5 * time.Minute
	defaultHistory      = time.Hour
	defaultHistorySize  = 1 << 30
	defaultRaftLogSize  = 256 << 20

	// A name and an address must fit into gossip together.
	maxNameSize = 128
	maxAddrSize = 260
)

func (o Options) withDefaults() Options {
	o.Join = slices.Clone(o.Join)
	o.ReplaceAfter = cmp.Or(o.ReplaceAfter, defaultReplaceAfter)
	o.History = cmp.Or(o.History, defaultHistory)
	o.HistorySize = cmp.Or(o.HistorySize, defaultHistorySize)
	o.RaftLogSize = cmp.Or(o.RaftLogSize, defaultRaftLogSize)
	if o.Network == nil {
		o.Network = tcp{}
	}
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	return o
}

func (o Options) validate() error {
	switch {
	case o.Dir == "":
		return errors.New("a node needs a directory")
	case len(o.Name) > maxNameSize:
		return fmt.Errorf("the name has %d bytes, at most %d", len(o.Name), maxNameSize)
	case !isPrintable(o.Name):
		return fmt.Errorf("name %q is not printable text", o.Name)
	case !isPrintable(o.ClientAddr):
		return fmt.Errorf("client address %q is not printable text", o.ClientAddr)
	case o.Expect < 0:
		return fmt.Errorf("expect is negative: %d", o.Expect)
	case o.ReplaceAfter < 0:
		return fmt.Errorf("the time to replace a member after is negative: %v", o.ReplaceAfter)
	case o.Recover != Survivor{} && !o.Recover.valid():
		return notASurvivor(o.Recover.String())
	case o.History < 0:
		return fmt.Errorf("history is negative: %v", o.History)
	case o.HistorySize < 0:
		return fmt.Errorf("the history size is negative: %d", o.HistorySize)
	case o.RaftLogSize < 0:
		return fmt.Errorf("the Raft log size is negative: %d", o.RaftLogSize)
	case o.Peer == "" && (len(o.Join) > 0 || o.Expect > 1 || o.Advertise != ""):
		return errors.New("join, expect and advertise need a peer address to listen on")
	case o.Peer == "":
		return nil
	}
	host, _, err := splitAddr(o.Peer)
	if err != nil {
		return fmt.Errorf("peer %w", err)
	}
	if o.Advertise != "" {
		if err := checkDialable(o.Advertise); err != nil {
			return fmt.Errorf("advertise %w", err)
		}
	} else if isWildcard(host) {
		return fmt.Errorf("peer address %q is a wildcard, so other nodes need an advertise address", o.Peer)
	}
	for _, addr := range o.Join {
		if err := checkDialable(addr); err != nil {
			return fmt.Errorf("join %w", err)
		}
	}
	return o.checkExposure()
}

func splitAddr(addr string) (host string, port uint64, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	if err != nil || len(addr) > maxAddrSize || !isPrintable(host) || strings.ContainsAny(host, " /,") {
		return "", 0, fmt.Errorf("address %.300q is not HOST:PORT", addr)
	}
	return host, port, nil
}

func checkDialable(addr string) error {
	host, port, err := splitAddr(addr)
	if err == nil && (isWildcard(host) || port == 0) {
		return fmt.Errorf("address %q does not name one host and port", addr)
	}
	return err
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func isPrintable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

func invalid(err error) error { return fmt.Errorf("%w: %w", kv.ErrInvalid, err) }

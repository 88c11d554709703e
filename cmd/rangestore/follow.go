package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

type followCmd struct {
	Prefix   string   `arg:"" help:"The keys to copy."`
	Dir      string   `required:"" placeholder:"DIR" help:"The copy's directory. It is created if need be."`
	Once     bool     `help:"Stop when the copy is current."`
	HTTPAddr string   `name:"http-addr" placeholder:"HOST:PORT" help:"Serve reads from the copy meanwhile: /v1/keys/KEY, /v1/keys?prefix=P and /readyz."`
	HTTPHost []string `name:"http-host" placeholder:"NAME" help:"DNS names by which --http-addr may be reached, beside localhost."`
	Insecure bool     `help:"Allow an --http-addr beyond loopback. It has neither TLS nor tokens."`
	Name     string   `placeholder:"NAME" help:"A label for the follower (default: host and process id)."`
}

// followReport counts what this run received, and says where the copy stands.
type followReport struct {
	Records   uint64                            `json:"records"`
	Images    uint64                            `json:"images"`
	Bytes     uint64                            `json:"bytes"`
	Refusals  uint64                            `json:"refusals"`
	LSN       uint64                            `json:"lsn"`
	Positions []rangefollow.RangeStreamPosition `json:"positions"`
}

// Validate is called by kong.
func (cmd *followCmd) Validate() error {
	if cmd.Dir == "" {
		return errors.New("--dir must name a directory")
	}
	return nil
}

// Run keeps the copy until SIGINT or SIGTERM or, with --once, until it is current.
func (cmd *followCmd) Run(ctx context.Context, a *app) (err error) {
	if err := loopbackOnly("--http-addr", cmd.HTTPAddr, "--insecure"); err != nil && !cmd.Insecure {
		return err
	}
	var l net.Listener
	if cmd.HTTPAddr != "" {
		if l, err = listen("HTTP address", cmd.HTTPAddr); err != nil {
			return err
		}
		defer func() { _ = l.Close() }() // serveHTTP may have closed it already
	}
	log := newLogger(a.stderr, "warn", a.JSON)
	return a.connect(func(c *client.Client) error {
		r, err := replica.Open(c, kv.Prefix(cmd.Prefix), replica.Options{Dir: cmd.Dir, Name: cmp.Or(cmd.Name, processName("follow")), Logger: log})
		if err != nil {
			return err
		}
		following, stop := context.WithCancel(ctx)
		parts, following := errgroup.WithContext(following)
		parts.Go(func() error {
			defer stop()
			return cmd.follow(following, a, c, r)
		})
		if l != nil {
			a.notef("serving reads at http://%s/v1/keys", l.Addr())
			parts.Go(func() error { return serveHTTP(following, l, nil, replicaHandler(r, cmd.HTTPHost), log) })
		}
		if err := errors.Join(parts.Wait(), r.Close()); err != nil {
			return err
		}
		s := r.Stats()
		positions := append([]rangefollow.RangeStreamPosition{}, s.Positions...) // never null
		return a.report(followReport{s.Records, s.Images, s.Bytes, s.Refusals, s.LSN, positions},
			"at lsn %d; received %d records and %d images in %d bytes", s.LSN, s.Records, s.Images, s.Bytes)
	})
}

func (cmd *followCmd) follow(ctx context.Context, a *app, c *client.Client, r *replica.Replica) error {
	// A copy that was filled before is of use while the cluster is down.
	if cmd.Once || r.LSN() == 0 {
		if err := a.ready(ctx, c); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if cmd.Once {
		if err := r.WaitCurrent(ctx); err != nil {
			return fmt.Errorf("the copy is not current: %w", err)
		}
		return nil
	}
	select {
	case <-ctx.Done():
		return nil
	case <-r.Done():
		return r.Err()
	}
}

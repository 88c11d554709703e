package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// defaultTimeout outlasts an election and a change of member.
const defaultTimeout = 10 * time.Second

// clientFlags may stand before or after the command's name.
type clientFlags struct {
	Endpoints []string       `group:"client" default:"127.0.0.1:7420" placeholder:"HOST:PORT" help:"Client addresses of any members (default: ${default})."`
	Timeout   *time.Duration `group:"client" placeholder:"10s" help:"How long to wait for an answer, retries included. It does not bound a whole stream."`
	JSON      bool           `name:"json" help:"Print results and logs as JSON, one object a line."`
	TokenFile string         `group:"client" placeholder:"FILE" help:"The token to call with, if the cluster has a secret."`
	CA        string         `group:"client" name:"ca" placeholder:"FILE" help:"Use TLS, and trust the certificates in this PEM file."`

	token kv.Token // overrides TokenFile
}

// Validate is called by kong.
func (c *commands) Validate() error {
	if c.Flags.Timeout != nil && *c.Flags.Timeout <= 0 {
		return errors.New("--timeout must be above 0")
	}
	return nil
}

func (f clientFlags) timeout() time.Duration {
	if f.Timeout == nil {
		return defaultTimeout
	}
	return *f.Timeout
}

// connect runs use with a client, and no deadline.
func (f clientFlags) connect(use func(*client.Client) error) error {
	opts, err := f.dialOptions()
	if err != nil {
		return err
	}
	c, err := client.Dial(opts)
	if err != nil {
		return usageError{fmt.Errorf("--endpoints: %w", err)}
	}
	// By now the command's outcome is settled, and closing cannot change it.
	defer func() { _ = c.Close() }()
	return use(c)
}

// call runs use with a client, within --timeout.
func (f clientFlags) call(ctx context.Context, use func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout())
	defer cancel()
	return f.connect(func(c *client.Client) error { return use(ctx, c) })
}

// ready waits for the store to answer, within --timeout.
func (f clientFlags) ready(ctx context.Context, c *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout())
	defer cancel()
	return c.Ready(ctx)
}

// stream runs use with a client, and cancels it unless it calls answered within
// --timeout. After that it may take as long as it likes.
func (f clientFlags) stream(ctx context.Context, use func(ctx context.Context, c *client.Client, answered func()) error) error {
	silent := f.silence()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(f.timeout(), func() { cancel(silent) })
	defer timer.Stop()
	err := f.connect(func(c *client.Client) error { return use(ctx, c, func() { timer.Stop() }) })
	if err != nil && errors.Is(context.Cause(ctx), silent) {
		return silent
	}
	return err
}

// scan is [client.Client.Scan] with --timeout on each wait for the cluster. The
// caller may take as long as it likes over an item.
func (f clientFlags) scan(ctx context.Context, c *client.Client, span kv.Span, opts ...client.ReadOption) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(f.timeout(), func() { cancel(f.silence()) })
		defer timer.Stop()
		for item, err := range c.Scan(ctx, span, opts...) {
			timer.Stop()
			if err = cmp.Or(context.Cause(ctx), err); !yield(item, err) || err != nil {
				return
			}
			timer.Reset(f.timeout())
		}
	}
}

func (f clientFlags) silence() error {
	return fmt.Errorf("%w: no answer from %s in %v", kv.ErrUnavailable, strings.Join(f.Endpoints, ","), f.timeout())
}

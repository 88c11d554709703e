package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

// instanceCommand makes this program an instance of a group. Its one argument is
// an [instanceConfig] in JSON.
const instanceCommand = "instance"

type instanceConfig struct {
	Endpoints []string
	Options   owner.Options
}

// runInstance is the least service that store/owner can carry. A path is a key in
// hex: PUT writes it, and GET counts the keys in the local copy of its range.
// The instance leaves its group when ctx ends.
func runInstance(ctx context.Context, argument string) (err error) {
	var config instanceConfig
	if err := json.Unmarshal([]byte(argument), &config); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	config.Options.Address, config.Options.Logger = listener.Addr().String(), hclog.Default()
	c, err := client.Dial(client.Options{Endpoints: config.Endpoints, Logger: hclog.Default()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	self, err := owner.Join(ctx, c, config.Options, func(context.Context, *owner.Range) error { return nil })
	if err != nil {
		return err
	}

	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := answer(self, w, req); errors.Is(err, kv.ErrFenced) {
			http.Error(w, err.Error(), http.StatusMisdirectedRequest)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-self.Done():
		return self.Err()
	case <-ctx.Done():
		return self.Leave(context.WithoutCancel(ctx))
	}
}

func answer(self *owner.Instance, w io.Writer, req *http.Request) error {
	key, err := hex.DecodeString(req.URL.Path[1:])
	if err != nil {
		return err
	}
	r, ok := self.Local(key)
	if !ok {
		return kv.ErrFenced
	}
	if req.Method == http.MethodPut {
		value, err := io.ReadAll(req.Body)
		if err == nil {
			_, err = r.Put(req.Context(), key, value)
		}
		return err
	}
	var keys int
	for _, err := range r.Scan(req.Context(), kv.Span{}) {
		if err != nil {
			return err
		}
		keys++
	}
	_, err = fmt.Fprint(w, keys)
	return err
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

// groupCallers is the load on a group: each writes again when its last write returns.
const groupCallers = 16

// errMisrouted is a call that did not find the key's owner, and is made again.
var errMisrouted = errors.New("the owner was not reached")

// router calls the instance that owns a key, as a service's front end would.
type router struct {
	table *owner.Table
	http  http.Client
}

func newRouter(c *client.Client) (*router, error) {
	table, err := owner.OpenTable(c, groupName)
	return &router{table, http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyCallers}}}, err
}

func (r *router) close() error {
	r.http.CloseIdleConnections()
	return r.table.Close()
}

func (r *router) put(ctx context.Context, id, value []byte) error {
	return r.putKey(ctx, idKey(id), value)
}

func (r *router) putKey(ctx context.Context, key, value []byte) error {
	_, err := r.call(ctx, http.MethodPut, key, value)
	return err
}

// count returns how many keys the owner of key has in its copy of that range.
func (r *router) count(ctx context.Context, key []byte) (int, error) {
	answer, err := r.call(ctx, http.MethodGet, key, nil)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(answer))
}

// call follows a range that changes hands. Any other failure is final.
func (r *router) call(ctx context.Context, method string, key, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		holder, err := r.table.Wait(ctx, key)
		if err != nil {
			return nil, err
		}
		answer, err := r.ask(ctx, method, fmt.Sprintf("http://%s/%x", holder.Address, key), body)
		if !errors.Is(err, errMisrouted) || sleep(ctx, writeInterval) != nil {
			return answer, err
		}
	}
}

func (r *router) ask(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMisrouted, err)
	}
	answer, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err != nil || resp.StatusCode == http.StatusOK {
		return answer, err
	}
	if resp.StatusCode == http.StatusMisdirectedRequest {
		return nil, fmt.Errorf("%w: %s", errMisrouted, answer)
	}
	return nil, fmt.Errorf("%s %s: %s", method, url, answer)
}

// underLoad overwrites random ids of d while during runs, and returns the writes a second.
func (r *router) underLoad(ctx context.Context, d dataset, during func(context.Context) error) (float64, error) {
	running, ctx := errgroup.WithContext(ctx)
	var (
		over   atomic.Bool
		writes atomic.Int64
	)
	began := time.Now()
	for range groupCallers {
		running.Go(func() error {
			for !over.Load() {
				i := rand.IntN(d.keys)
				if err := r.put(ctx, d.key(i), d.value(i, 1)); err != nil {
					return err
				}
				writes.Add(1)
			}
			return nil
		})
	}
	running.Go(func() error {
		defer over.Store(true)
		return during(ctx)
	})
	err := running.Wait()
	return float64(writes.Load()) / time.Since(began).Seconds(), err
}

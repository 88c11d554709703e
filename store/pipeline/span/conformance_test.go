package span_test

import (
	"crypto/rand"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/pipelinetest"
	"github.com/rangestore/rangestore/store/pipeline/span"
)

func TestInputConforms(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	for name, once := range map[string]bool{"streaming": false, "once": true} {
		t.Run(name, func(t *testing.T) {
			pipelinetest.TestInput(t, func(t *testing.T) pipelinetest.Source {
				prefix := rand.Text() + "/"
				return pipelinetest.Source{
					Prefix: prefix, Bounded: once,
					New: func() (pipeline.Input, error) {
						return span.NewInput(c, kv.Prefix(prefix), span.InputOptions{Once: once})
					},
					Append: func(key, value []byte) error {
						_, err := c.Put(t.Context(), key, value)
						return err
					},
				}
			})
		})
	}
}

func TestOutputConforms(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	pipelinetest.TestOutput(t, func(t *testing.T) pipelinetest.Sink {
		prefix := rand.Text() + "/"
		return pipelinetest.Sink{
			Prefix: prefix,
			New:    func() (pipeline.Output, error) { return span.NewOutput(c, span.OutputOptions{Span: kv.Prefix(prefix)}) },
			Read: func() (rows []pipeline.Change, _ error) {
				for _, item := range scan(t, c, prefix) {
					rows = append(rows, pipeline.Change{Key: item.Key, Value: item.Value})
				}
				return rows, nil
			},
		}
	})
}

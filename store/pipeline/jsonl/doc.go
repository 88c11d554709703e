// Package jsonl connects pipelines to JSON Lines: [Input] reads a file, and
// [Output] fills a directory. Both use the forms that the command line prints,
// so bytes that are not UTF-8 go in key_base64 and value_base64.
package jsonl

import (
	"encoding/json"
	"fmt"

	"github.com/rangestore/rangestore/store/pipeline"
)

// formatVersion is that of both kinds of checkpoint.
const formatVersion = 1

// header begins every checkpoint.
type header struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

// decode reads a checkpoint of the given kind. A nil one leaves state as it is.
func decode[T inputState | outputState](checkpoint []byte, kind string, state *T) error {
	if checkpoint == nil {
		return nil
	}
	var h header
	if err := json.Unmarshal(checkpoint, &h); err != nil || h.Kind != kind {
		return pipeline.Permanent(fmt.Errorf("the pipeline's checkpoint is not that of a %s; remove the pipeline, or use another name", kind))
	}
	if h.Version != formatVersion {
		return pipeline.Permanent(fmt.Errorf("the checkpoint of the %s has version %d, and this program reads %d", kind, h.Version, formatVersion))
	}
	return pipeline.Permanent(json.Unmarshal(checkpoint, state))
}

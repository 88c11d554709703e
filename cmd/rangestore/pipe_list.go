package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

type pipeListCmd struct {
	Prefix string `arg:"" optional:"" help:"List only the pipelines whose names begin with this."`
}

type pipelineForm struct {
	Name           string    `json:"name"`
	Description    string    `json:"description"`
	State          string    `json:"state"`
	Epoch          uint64    `json:"epoch"`
	CheckpointTime time.Time `json:"checkpoint_time,omitzero"`
	Watermark      time.Time `json:"watermark,omitzero"`
	Failure        string    `json:"failure,omitempty"`
	Lag            []lagForm `json:"lag"`
}

type lagForm struct {
	Input string `json:"input"`
	jsonform.Span
	LSN                uint64  `json:"lsn"`
	TransactionsBehind int     `json:"transactions_behind"`
	More               bool    `json:"more"`
	SecondsBehind      float64 `json:"seconds_behind"`
	NeedsImage         bool    `json:"needs_image"`
	Elsewhere          bool    `json:"elsewhere"`
}

// Run prints a line for each pipeline, as of its last checkpoint.
func (cmd *pipeListCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		list, err := pipeline.List(ctx, c, cmd.Prefix)
		if err != nil {
			return err
		}
		rows := [][]string{{"PIPELINE", "STATE", "BEHIND", "DESCRIPTION", "FAILURE"}}
		for _, s := range list {
			if !a.JSON {
				rows = append(rows, []string{shown(s.Name), pipelineState(s), orDash(behind(s.Lag)), orDash(s.Description), orDash(s.Failure)})
			} else if err := jsonform.NewEncoder(a.stdout).Encode(pipelineFormOf(s)); err != nil {
				return err
			}
		}
		if a.JSON {
			return nil
		}
		return printTable(a.stdout, rows)
	})
}

func pipelineFormOf(s pipeline.Status) pipelineForm {
	form := pipelineForm{s.Name, s.Description, pipelineState(s), s.Epoch, s.CheckpointTime, s.Watermark, s.Failure, []lagForm{}}
	for _, l := range s.Lag {
		form.Lag = append(form.Lag, lagForm{l.Input, jsonform.SpanOf(l.Span), l.LSN, l.Transactions, l.More, l.Behind.Seconds(), l.NeedsImage, l.Elsewhere})
	}
	return form
}

func pipelineState(s pipeline.Status) string {
	switch {
	case s.Running:
		return "running"
	case s.Failure != "":
		return "failed"
	case s.Completed:
		return "completed"
	}
	return "stopped"
}

func behind(lags []pipeline.Lag) string {
	var parts []string
	for _, l := range lags {
		text := fmt.Sprintf("%d transactions, %.1f s", l.Transactions, l.Behind.Seconds())
		switch {
		case l.Elsewhere:
			text = fmt.Sprintf("at lsn %d of another cluster", l.LSN)
		case l.NeedsImage:
			text = "needs an image"
		case l.More:
			text = "over " + text
		case l.Transactions == 0:
			text = "caught up"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

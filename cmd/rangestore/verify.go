package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type verifyCmd struct{}

// Run compares the members. Hashing takes as long as the data needs, so only a
// --timeout that was given bounds it.
func (*verifyCmd) Run(ctx context.Context, a *app) error {
	verify := func(ctx context.Context, c *client.Client) error {
		if err := a.ready(ctx, c); err != nil {
			return err
		}
		v, verdict := c.Verify(ctx)
		if len(v.Members) == 0 {
			return verdict
		}
		if a.JSON {
			return errors.Join(verdict, jsonform.NewEncoder(a.stdout).Encode(jsonform.VerificationOf(v)))
		}
		_, err := fmt.Fprintln(a.stdout, strings.Join(findings(v), "\n"))
		return errors.Join(verdict, err)
	}
	if a.Timeout != nil {
		return a.call(ctx, verify)
	}
	return a.connect(func(c *client.Client) error { return verify(ctx, c) })
}

func findings(v kv.Verification) (lines []string) {
	for _, d := range v.Differences {
		where := ""
		if d.RangeID != 0 {
			where = fmt.Sprintf(" of range %d %v", d.RangeID, d.Span)
		}
		for _, name := range d.Members {
			lines = append(lines, fmt.Sprintf("%s differs at lsn %d in the %s%s", shown(name), v.LSN, shown(d.Part), where))
		}
	}
	var names []string
	for _, m := range v.Members {
		if names = append(names, shown(m.Name)); m.Err != nil {
			lines = append(lines, fmt.Sprintf("%s was not compared: %s", shown(m.Name), shown(m.Err.Error())))
		}
	}
	if len(lines) == 0 {
		return []string{fmt.Sprintf("no difference at lsn %d: %s", v.LSN, strings.Join(names, ", "))}
	}
	return lines
}

package main

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type tokenCmd struct {
	SecretFile string `placeholder:"FILE" help:"Act with the cluster's secret, in place of an admin's --token-file."`

	Create tokenCreateCmd `cmd:"" help:"Create a token and print it, this one time."`
	List   tokenListCmd   `cmd:"" help:"List the names and rights of tokens."`
	Revoke tokenRevokeCmd `cmd:"" help:"End a token, with its open streams."`
}

// call is [clientFlags.call], with the secret's own token if there is a secret.
func (cmd *tokenCmd) call(ctx context.Context, a *app, use func(context.Context, *client.Client) error) error {
	flags := a.clientFlags
	if cmd.SecretFile != "" {
		secret, err := kv.ReadSecret(cmd.SecretFile)
		if err != nil {
			return fmt.Errorf("--secret-file: %w", err)
		}
		flags.token = secret.Token()
	}
	return flags.call(ctx, use)
}

type grantForm struct {
	Name         string   `json:"name"`
	Right        kv.Right `json:"right"`
	Prefix       *string  `json:"prefix,omitempty"`
	PrefixBase64 []byte   `json:"prefix_base64,omitempty"`
	Token        string   `json:"token,omitempty"`
}

func grantFormOf(g kv.Grant, token kv.Token) grantForm {
	form := grantForm{Name: g.Name, Right: g.Right, Prefix: &g.Prefix, Token: token.Reveal()}
	if !utf8.ValidString(g.Prefix) {
		form.Prefix, form.PrefixBase64 = nil, []byte(g.Prefix)
	}
	return form
}

type tokenCreateCmd struct {
	Name   string  `arg:"" help:"What the token is listed and revoked by."`
	Right  string  `required:"" enum:"read,write,admin" placeholder:"RIGHT" help:"One of ${enum}."`
	Prefix *string `placeholder:"PREFIX" help:"Confine the token to the keys with this prefix. Without it, the whole store."`
	Out    string  `placeholder:"FILE" help:"Write the token to a new file that only its owner can read, and do not print it."`
}

// Validate is called by kong. An unset shell variable must not grant the whole store.
func (cmd *tokenCreateCmd) Validate() error {
	if cmd.Prefix != nil && *cmd.Prefix == "" {
		return errors.New("--prefix is empty; leave it out to grant the whole store")
	}
	return nil
}

// Run creates the token.
func (cmd *tokenCreateCmd) Run(ctx context.Context, a *app, parent *tokenCmd) error {
	grant := kv.Grant{Name: cmd.Name, Right: kv.Right(cmd.Right)}
	if cmd.Prefix != nil {
		grant.Prefix = *cmd.Prefix
	}
	return parent.call(ctx, a, func(ctx context.Context, c *client.Client) error {
		if cmd.Out == "" {
			token, err := c.CreateToken(ctx, grant)
			if err != nil {
				return err
			}
			return a.report(grantFormOf(grant, token), "%s", token.Reveal())
		}
		err := writePrivate(cmd.Out, func() (string, error) {
			token, err := c.CreateToken(ctx, grant)
			return token.Reveal(), err
		})
		if err != nil {
			return err
		}
		return a.report(grantFormOf(grant, kv.Token{}), "wrote token %s to %s", grant.Name, shown(cmd.Out))
	})
}

type tokenListCmd struct{}

// Run lists the tokens by name.
func (*tokenListCmd) Run(ctx context.Context, a *app, parent *tokenCmd) error {
	return parent.call(ctx, a, func(ctx context.Context, c *client.Client) error {
		grants, err := c.Tokens(ctx)
		if err != nil {
			return err
		}
		enc, rows := jsonform.NewEncoder(a.stdout), [][]string{{"NAME", "RIGHT", "PREFIX"}}
		for _, g := range grants {
			if !a.JSON {
				rows = append(rows, []string{g.Name, string(g.Right), shown(g.Prefix)})
			} else if err := enc.Encode(grantFormOf(g, kv.Token{})); err != nil {
				return err
			}
		}
		if a.JSON {
			return nil
		}
		return printTable(a.stdout, rows)
	})
}

type tokenRevokeCmd struct {
	Name string `arg:"" help:"The name that token list shows."`
}

// Run revokes the token.
func (cmd *tokenRevokeCmd) Run(ctx context.Context, a *app, parent *tokenCmd) error {
	return parent.call(ctx, a, func(ctx context.Context, c *client.Client) error { return c.RevokeToken(ctx, cmd.Name) })
}

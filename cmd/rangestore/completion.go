package main

import (
	"embed"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts know nothing of the grammar, and so stay right after an upgrade.
// Each runs `rangestore __complete WORD...` with the words up to the cursor, and
// gets a line for each candidate, with its help after a tab, or the line ":files".
//
//go:embed completion
var completionScripts embed.FS

const (
	completeCommand = "__complete"
	completeFiles   = ":files"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

// Help is called by kong.
func (*completionCmd) Help() string {
	return `Put one of these lines in the shell's start-up file:

    eval "$(rangestore completion bash)"    # ~/.bashrc
    eval "$(rangestore completion zsh)"     # ~/.zshrc, after compinit
    rangestore completion fish | source     # ~/.config/fish/config.fish`
}

// Run prints the script.
func (cmd *completionCmd) Run(a *app) error {
	script, err := completionScripts.ReadFile("completion/" + cmd.Shell)
	if err == nil {
		_, err = a.stdout.Write(script)
	}
	return err
}

// complete prints what the last of words may become.
func complete(w io.Writer, root *kong.Node, words []string) error {
	at, word := cursor{node: root}, ""
	for i := range words {
		if word = words[i]; i < len(words)-1 {
			at.pass(word)
		}
	}
	if name, value, ok := strings.Cut(word, "="); ok && at.isFlag(word) {
		if at.pass(name); at.wanted == nil {
			return nil
		}
		word = value
	}
	for _, line := range at.candidates(word) {
		if line != completeFiles && !strings.HasPrefix(line, word) {
			continue
		}
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	return nil
}

// cursor is a place in the grammar. Kong's own parser would stop at the first
// word that is wrong or missing, as some always is in a line being typed.
type cursor struct {
	node    *kong.Node
	args    int        // how many of node's arguments were passed
	wanted  *kong.Flag // the flag whose value comes next
	literal bool       // "--" was passed
}

func (c *cursor) isFlag(word string) bool {
	return c.wanted == nil && !c.literal && strings.HasPrefix(word, "-")
}

func (c *cursor) flags() []*kong.Flag {
	node := c.node
	if node.DefaultCmd != nil {
		node = node.DefaultCmd
	}
	return slices.DeleteFunc(slices.Concat(node.AllFlags(true)...), func(f *kong.Flag) bool { return !concerns(f, node) })
}

func (c *cursor) pass(word string) {
	child := slices.IndexFunc(c.node.Children, func(n *kong.Node) bool { return n.Name == word })
	switch {
	case c.wanted != nil:
		c.wanted = nil
	case c.isFlag(word) && word != "-":
		c.literal = word == "--"
		for _, f := range c.flags() {
			if "--"+f.Name == word && !f.IsBool() {
				c.wanted = f
			}
		}
	case child >= 0:
		c.node = c.node.Children[child]
	case c.node.DefaultCmd != nil:
		c.node, c.args = c.node.DefaultCmd, 1
	default:
		c.args++
	}
}

func (c *cursor) candidates(word string) (lines []string) {
	switch {
	case c.wanted != nil:
		return valuesOf(c.wanted.Value, c.wanted.PlaceHolder)
	case c.isFlag(word):
		for _, f := range c.flags() {
			if lines = append(lines, "--"+f.Name+"\t"+f.Help); f.Tag.Negatable != "" {
				lines = append(lines, "--no-"+f.Name)
			}
		}
	case len(c.node.Positional) > 0:
		arg := c.node.Positional[min(c.args, len(c.node.Positional)-1)]
		if c.args < len(c.node.Positional) || arg.IsCumulative() {
			return valuesOf(arg, strings.ToUpper(arg.Name))
		}
	case c.args == 0:
		for _, n := range c.node.Children {
			lines = append(lines, n.Name+"\t"+n.Help)
		}
	}
	return lines
}

// valuesOf tells a path by what the help calls it.
func valuesOf(v *kong.Value, called string) []string {
	switch {
	case v.Enum != "":
		return v.EnumSlice()
	case slices.Contains([]string{"FILE", "DIR", "PATH", "COMMAND"}, called):
		return []string{completeFiles}
	}
	return nil
}

package main

import (
	"slices"

	"github.com/alecthomas/kong"
)

const description = `An ordered key-value store whose ranges can be owned and followed. To try it:

    rangestore dev &
    rangestore put greeting hello
    rangestore get greeting

Exit codes:

    0  done                      4  fenced, or the range is owned
    1  any other failure         5  unavailable; nothing was written
    2  wrong usage               6  unknown whether it was written
    3  no such key, or a compare failed`

// clientGroup is the key of the flags that say how to reach a cluster. They
// belong to the root, so that they may stand before the command's name.
const clientGroup = "client"

// concerns reports whether flag is worth offering for command. A command that
// calls no cluster has the tag `local`.
func concerns(flag *kong.Flag, command *kong.Node) bool {
	return flag.Group == nil || flag.Group.Key != clientGroup || command.Tag == nil || !command.Tag.Has("local")
}

// printHelp is kong's help, without the flags that the command has no use for.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	if command := ctx.Selected(); command != nil {
		for _, flag := range ctx.Model.Flags {
			flag.Hidden = !concerns(flag, command)
		}
	}
	return kong.DefaultHelpPrinter(options, ctx)
}

// respelled turns the ways in which other programs are asked for help and for
// their version into ours.
func respelled(args []string) []string {
	switch args[0] {
	case "help":
		return slices.Concat(args[1:], []string{"--help"})
	case "--version":
		return slices.Concat([]string{"version"}, args[1:])
	}
	return args
}

package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
)

// report prints a result: form with --json, and otherwise one line for people.
func (a *app) report(form any, format string, args ...any) error {
	if a.JSON {
		return jsonform.NewEncoder(a.stdout).Encode(form)
	}
	_, err := fmt.Fprintf(a.stdout, format+"\n", args...)
	return err
}

// notef tells the user something on standard error. The text may hold names
// that others chose, so anything but printable text and line ends is escaped.
func (a *app) notef(format string, args ...any) {
	var line strings.Builder
	for _, r := range fmt.Sprintf(format, args...) {
		if strconv.IsPrint(r) || r == '\n' {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	_, _ = fmt.Fprintln(a.stderr, "rangestore:", line.String()) // there is nowhere left to complain
}

// shown returns text as it is if that is safe and unambiguous on a terminal, and
// otherwise as a quoted Go string.
func shown[T ~string | ~[]byte](text T) string {
	s := string(text)
	unprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	if s == "" || s[0] == '"' || s != strings.TrimSpace(s) || !utf8.ValidString(s) || strings.ContainsFunc(s, unprintable) {
		return strconv.Quote(s)
	}
	return s
}

// shownEnd shows the end of users' keys as an open one.
func shownEnd(span kv.Span) string {
	if string(span.End) == kv.Reserved {
		return shown("")
	}
	return shown(span.End)
}

func orDash(text string) string { return shown(cmp.Or(text, "-")) }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

// printTable aligns rows, whose cells have been through [shown] where needed.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

package main

import (
	"bytes"
	"os"
	"path/filepath"
)

// logTail is how many bytes of each log are shown when a scenario fails.
const logTail = 1500

// showLogs prints the end of every member's and instance's log, which is about to be deleted.
func (b *bench) showLogs() {
	files, err := filepath.Glob(filepath.Join(b.scratch, "*", "[ni][0-9]*.log"))
	if err != nil {
		b.progress.Print(err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			b.progress.Print(err)
			continue
		}
		b.progress.Printf("%s ends with:\n%s", file, text[max(len(text)-logTail, 0):])
	}
}

// countLogged returns how often the members have logged a message.
func (c *cluster) countLogged(message string) (int, error) {
	var n int
	for _, m := range c.members {
		text, err := os.ReadFile(m.log)
		if err != nil {
			return 0, err
		}
		n += bytes.Count(text, []byte(message))
	}
	return n, nil
}

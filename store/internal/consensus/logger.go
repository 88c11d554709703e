package consensus

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval is how often one of Raft's complaints is worth repeating.
const repeatInterval = 30 * time.Second

// quietLogger is Raft's logger. Raft narrates routine steps, and complains
// several times a second for as long as a peer is down, so the first are moved
// to the debug level, as are repeats of the second and all that follows a stop.
type quietLogger struct {
	hclog.Logger
	running context.Context

	mu   sync.Mutex
	said map[string]time.Time
}

func newQuietLogger(running context.Context, logger hclog.Logger) *quietLogger {
	return &quietLogger{Logger: logger.Named("raft"), running: running, said: map[string]time.Time{}}
}

// With serves Raft's reports on the progress of a restore, which is always short.
func (l *quietLogger) With(...any) hclog.Logger { return l }

func (l *quietLogger) Info(message string, args ...any) { l.Debug(message, args...) }

func (l *quietLogger) Warn(message string, args ...any) { l.Log(l.level(message), message, args...) }

func (l *quietLogger) Error(message string, args ...any) { l.Log(l.level(message), message, args...) }

func (l *quietLogger) level(complaint string) hclog.Level {
	switch complaint {
	case "failed to get previous log", "appendEntries rejected, sending older logs", "failed to get log",
		"previous log term mis-match", "skipping application of old log":
		return hclog.Debug // how a leader finds where a follower's log ends
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running.Err() != nil || time.Since(l.said[complaint]) < repeatInterval {
		return hclog.Debug
	}
	l.said[complaint] = time.Now()
	return hclog.Warn
}

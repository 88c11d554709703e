// Package consensus runs hashicorp/raft over the state machine. Every
// workaround for that library lives here, beside its reason, so that each can go
// when the library no longer needs it. They were written against v1.7.3.
//
// Raft never takes a snapshot. The state machine is durable by itself, so its
// live state is the only snapshot there is, and the log is cut from outside.
package consensus

// Package etcddiff holds the test that compares rangestore's etcd API with a
// real etcd.
//
// A seed gives a script: random requests, each with what a new etcd answered.
// The script is then played to a new rangestore, which must give the same
// responses, events and errors. Both are reached over plain gRPC, so no client
// library repairs a request or hides an answer. normalise_test.go lists all
// that may differ, and known_test.go the requests that are left out.
//
//	go test ./etcddiff -seed 1000 -seeds 300
package etcddiff

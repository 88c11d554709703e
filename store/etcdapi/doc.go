// Package etcdapi serves etcd's v3 gRPC API on a store's client port, so that
// etcd's clients work unchanged:
//
//	srv := server.New(s, server.Options{APIs: []server.API{etcdapi.New()}})
//
// It only translates. A revision is an LSN, a lease is a session, and a password
// is a token, whose right and prefix apply. A write to a leased or guarded range
// is refused unless the metadata "rangestore-fence" carries its fence.
//
// etcd's requests have no identity, so a write whose outcome is unknown is never
// sent again from here: it ends with one of etcd's timeout errors.
package etcdapi

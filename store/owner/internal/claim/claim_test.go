package claim_test

import (
	"errors"
	"testing"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/claim"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestOfTwoOverlappingClaimsOneWins(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	secret, ctx := kv.NewSecret(), reserved.Allow(t.Context())
	cluster := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	root := cluster.Client()
	token, err := root.CreateToken(ctx, kv.Grant{Name: "shop", Right: kv.RightWrite, Prefix: "shop/"})
	must(err)
	confined, err := client.Dial(client.Options{Endpoints: cluster.Endpoints(), Token: token})
	must(err)
	defer func() { must(confined.Close()) }()

	own := kv.Prefix("shop/orders/")
	for _, test := range []struct {
		rival    kv.Span
		overlaps bool
	}{
		{kv.Span{}, true},
		{kv.Prefix("sh"), true},
		{own, true},
		{kv.Prefix("shop/orders/7"), true},
		{kv.Span{Start: []byte("a"), End: []byte("shop/orders/1")}, true},
		{kv.Span{Start: []byte("a"), End: own.Start}, false},
		{kv.Prefix("shop/users/"), false},
	} {
		late, err := claim.Prepare(ctx, confined, "shop/orders", own)
		must(err)
		early, err := claim.Prepare(ctx, root, "rival", test.rival)
		must(err)
		_, err = root.Txn(ctx, early)
		must(err)
		result, err := confined.Txn(ctx, late)
		if must(err); result.Succeeded && test.overlaps {
			t.Errorf("both %v and %v were claimed", test.rival, own)
		}
		if _, err := claim.Prepare(ctx, confined, "shop/orders", own); errors.Is(err, kv.ErrInvalid) != test.overlaps {
			t.Errorf("beside %v: %v", test.rival, err)
		}
		_, err = root.Txn(ctx, kv.Txn{Then: []kv.Op{claim.Drop("rival", test.rival), claim.Drop("shop/orders", own)}})
		must(err)
	}
}

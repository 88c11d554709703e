package access_test

import (
	"fmt"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

func TestATokenMustCoverEveryFollowedSpan(t *testing.T) {
	s := newSecured(t, 1)
	for _, key := range []string{"a/1", "a/2", "a/3", "b/1"} {
		check(t, second(s.Client().Put(s.ctx, []byte(key), nil)))
	}
	c := s.dial(0, s.token("a", kv.RightRead, "a/"))
	image := func(more ...kv.Span) (keys []string, _ error) {
		for event, err := range c.Follow(s.ctx, kv.Prefix("a/1"), rangefollow.Options{MoreSpans: more}) {
			if err != nil || event.Kind == rangefollow.KindMark {
				return keys, err
			}
			for _, item := range event.Items {
				keys = append(keys, string(item.Key))
			}
		}
		return keys, nil
	}
	if keys, err := image(kv.Prefix("a/3")); err != nil || fmt.Sprint(keys) != "[a/1 a/3]" {
		t.Errorf("two spans within the prefix gave %v, %v", keys, err)
	}
	denied(t, "another prefix", second(image(kv.Prefix("a/3"), kv.Prefix("b/"))))
	denied(t, "an open end", second(image(kv.Span{Start: []byte("a/3")})))
}

package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// TestConsole takes one tab through the life of a cluster. It never reloads the
// page, so all that it sees after the first step came as a live update.
func TestConsole(t *testing.T) {
	chromium := findChromium(t)
	f := start(t, 3)
	b := f.startBrowser(chromium)
	b.visit("http://" + f.Nodes[0].HTTPAddr)
	b.sees("#state", "^live$")
	b.sees("#range-count", "^1 range$")
	b.sees("#key-list", "No keys")
	b.photograph("empty", "light")

	consoleShowsAShop(b)
	consoleWorksByKeyboard(b)
	consoleShowsAnyBytesAsText(b)
	consoleHandlesManyRanges(b)
	consoleTellsOfOutages(b)
}

// openShop fills the store, and keeps its owners writing until stop is called.
func (f *fixture) openShop() (stop func()) {
	stock := map[string]int{"carts/": 90, "orders/eu/": 420, "orders/us/": 300, "payments/": 210, "stock/": 150, "users/": 260}
	for prefix, keys := range stock {
		span := kv.Prefix(prefix)
		f.check(f.client.Split(f.ctx, span.Start))
		var txn kv.Txn
		for i := range keys {
			txn.Then = append(txn.Then, kv.Put(fmt.Appendf(nil, "%s%d", prefix, 1000+i), order(i)))
		}
		_, err := f.client.Txn(f.ctx, txn)
		f.check(err)
	}
	acquire := func(session *client.Session, start, end string) *client.Lease {
		lease, err := session.TryAcquire(f.ctx, kv.Span{Start: []byte(start), End: []byte(end)})
		f.check(err)
		return lease
	}
	sessions := map[string]*client.Session{}
	for _, name := range []string{"billing-1", "billing-2", "checkout-1"} {
		session, err := f.client.NewSession(f.ctx, name, time.Hour)
		f.check(err)
		sessions[name] = session
	}
	f.check(f.client.Guard(f.ctx, kv.Span{Start: []byte("stock/"), End: []byte("users/")}))

	// The first owner of orders/us/ is replaced, and goes on writing.
	stale := acquire(sessions["billing-1"], "orders/us/", "payments/")
	f.check(f.client.Revoke(f.ctx, stale.Span()))
	pauses := map[*client.Lease]time.Duration{
		acquire(sessions["checkout-1"], "carts/", "orders/eu/"):    40 * time.Millisecond,
		acquire(sessions["billing-1"], "orders/eu/", "orders/us/"): 15 * time.Millisecond,
		acquire(sessions["billing-2"], "orders/us/", "payments/"):  25 * time.Millisecond,
		acquire(sessions["checkout-1"], "payments/", "stock/"):     80 * time.Millisecond,
	}
	for range 3 {
		late := kv.Txn{Fences: []kv.Fence{stale.Fence()}, Then: []kv.Op{kv.Put([]byte("orders/us/1000"), nil)}}
		if _, err := f.client.Txn(f.ctx, late); !errors.Is(err, kv.ErrFenced) {
			f.t.Fatal("a replaced owner's write ended with", err)
		}
	}

	open, closeShop := context.WithCancel(f.ctx)
	var owners errgroup.Group
	for lease, pause := range pauses {
		owners.Go(func() error {
			for i := 0; open.Err() == nil; i++ {
				if _, err := lease.Put(f.ctx, fmt.Appendf(nil, "%s%d", lease.Span().Start, 1000+i%90), order(i)); err != nil {
					return err
				}
				time.Sleep(pause)
			}
			return nil
		})
	}
	return func() {
		closeShop()
		f.check(owners.Wait())
	}
}

func order(i int) []byte {
	return fmt.Appendf(nil, "{\n  \"customer\": \"Zoë Müller\",\n  \"state\": \"paid\",\n  \"items\": [\"kettle\", \"teapot\"],\n  \"cents\": %d\n}", 1999+i)
}

func consoleShowsAShop(b *browser) {
	closeShop := b.openShop()
	defer closeShop()
	in := func(name string) string { return filepath.Join(b.dir, name) }
	endpoints := "--endpoints=" + strings.Join(b.Endpoints(), ",")
	b.run("pipe", "archive", "--from", "range:payments/", "--to", "file:"+in("archive"), "--once")
	mirror := b.background("pipe", "reports", "--from", "range:users/", "--to", "sqlite:"+in("reports.db"), endpoints)
	search := b.background("follow", "users/", "--name", "search-1", "--dir", in("search"), endpoints)
	edge := b.background("follow", "orders/", "--name", "edge-cache", "--dir", in("edge"), endpoints)
	b.sees("#followers tr", `^edge-cache orders/\* n\d (caught up|\d+ record)`)
	b.check(edge.Signal(syscall.SIGSTOP))

	b.until(`$$('.member.healthy').length === 3`)
	b.await("the page to name the leader", func() bool {
		return b.leader().Name == valueOf[string](b, `$('.member:has(.accent) h2')?.textContent ?? ''`)
	})
	b.sees(".member", "^n1 (leader|voter) this node")
	ranges, err := b.client.Ranges(b.ctx, kv.Prefix("orders/us/"))
	b.check(err)
	us := ranges[0]
	b.sees("#ranges tr", fmt.Sprintf(`^orders/us/ → payments/ billing-2 %d %d (≈ )?300 (≈ )?3\d KiB [1-9]`, us.ID, us.Fence().Epoch))
	b.sees("#ranges tr", `^stock/ → users/ guarded .* 0$`)
	b.sees("#map button", fmt.Sprintf(`^orders/us/ billing-2 epoch %d$`, us.Fence().Epoch))
	b.until(`$$('#map .rate > span').length === 4 && $$('#map .size > span').length === 6`)
	b.sees("#refusals tr", fmt.Sprintf(`ago orders/us/ → payments/ %d\.\d+\.\d+ billing-2 \d+ %d 3$`, us.ID, us.Fence().Epoch))
	b.until(`$$('#followers tbody tr').length === 3`) // with the running pipeline
	b.sees("#followers tr", `^search-1 users/\* n\d caught up$`)
	b.sees("#followers tr", `^edge-cache .* \d\d+ records, [1-9][\d.]* s$`)
	b.sees("#pipelines tr", `^reports users/\* running caught up$`)
	b.sees("#pipelines tr", `^archive payments/\* completed \d+ txns, [\d.]+ s$`)

	b.click("#map button:nth-child(3)")
	b.sees("#key-list li:first-child", "^orders/eu/1000$")
	b.click("#key-list .next")
	b.sees("#key-list li:first-child", "^orders/eu/1012$")
	b.click("#key-list li:nth-child(3) button")
	b.sees("#item", `^orders/eu/1014 .* "customer": "Zoë Müller"`)
	b.photograph("light", "light")
	b.photograph("dark", "dark")

	b.resize(380, 800)
	b.until(`innerWidth === 380 && document.documentElement.scrollWidth === 380`)
	b.photograph("narrow", "light")
	b.resize(1280, 900)
	b.check(errors.Join(mirror.Kill(), search.Kill(), edge.Kill()))
	b.sees("#followers", "No follower")
}

func consoleWorksByKeyboard(b *browser) {
	b.click("#range-filter")
	b.press("Tab", "End", "ArrowLeft")
	b.sees("#readout", "^stock/ → users/ · guarded")
	b.press("End")
	b.sees("#readout", "^users/ → end · open · epoch")

	// The focus outlives an update of the very column that has it.
	b.run("put", "users/0", "first")
	b.sees("#readout", " 261 keys ·")
	b.press("Enter")
	b.sees("#key-list li:first-child", "^users/0$")
	b.press("Tab", "Enter")
	b.sees("#item pre", "^first$")
	b.run("put", "users/0", "second")
	b.sees("#item pre", "^second$")
	b.run("del", "users/0")
	b.sees("#item", "has been deleted")
}

func consoleShowsAnyBytesAsText(b *browser) {
	const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`
	cases := []struct{ key, value, typed, keyShown, valueShown string }{
		{key: markup, value: markup, typed: "<img", keyShown: markup, valueShown: markup},
		{key: "..", value: "a\r\n\tb  c", typed: ".", keyShown: "..", valueShown: "a\\r\n\tb  c"},
		{key: "a//b?c=%2F&d+#", typed: "a//b?c=%2F&d+#", keyShown: "a//b?c=%2F&d+#", valueShown: "empty"},
		{key: "\xfe\x00é\xc3", value: "\xed\xa0\x80\xff😀", typed: `\xfe\x00é`, keyShown: `\xfe\x00é\xc3`, valueShown: `\xed\xa0\x80\xff😀`},
		{key: "b\\\u202eevil\n", value: "\ufeffx", typed: `b\\\xe2`, keyShown: `b\\xe2\x80\xaeevil\n`, valueShown: `\xef\xbb\xbfx`},
		{
			key: strings.Repeat("\xfd", kv.MaxKeySize), value: strings.Repeat("v", kv.MaxValueSize), typed: `\xfd`,
			keyShown: strings.Repeat(`\xfd`, kv.MaxKeySize), valueShown: strings.Repeat("v", 64<<10),
		},
	}
	for _, c := range cases {
		_, err := b.client.Put(b.ctx, []byte(c.key), []byte(c.value))
		b.check(err)
		b.fill("#prefix", c.typed)
		b.until(fmt.Sprintf(`$$('#key-list li').length === 1 && %q.startsWith($('#key-list li').textContent.replace('…', ''))`, c.keyShown))
		b.click("#key-list li button")
		b.until(fmt.Sprintf(`$('#item h3').textContent === %q`, c.keyShown))
		if got := valueOf[string](b, `$('#item pre').textContent`); got != c.valueShown {
			b.t.Errorf("the value of %.40q is shown as %.80q, want %.80q", c.key, got, c.valueShown)
		}
	}
	b.sees("#item", "size 2 MiB .* Only the first 64 KiB")

	session, err := b.client.NewSession(b.ctx, markup, time.Hour)
	b.check(err)
	_, err = session.TryAcquire(b.ctx, kv.Prefix(markup))
	b.check(err)
	b.until(fmt.Sprintf(`$$('#ranges tr').some((row) => row.textContent.startsWith(%q))`, markup+"*"+markup))
	b.until(`$$('main img, main script').length === 0 && document.title === 'n1 · rangestore' && document.documentElement.scrollWidth === innerWidth`)
	b.photograph("bytes", "light")
}

func consoleHandlesManyRanges(b *browser) {
	for batch := range 10 {
		keys := make([][]byte, 1000)
		for i := range keys {
			keys[i] = fmt.Appendf(nil, "users/tenant-%d%03d/", batch, i)
		}
		b.check(b.client.Split(b.ctx, keys...))
	}
	b.run("lease", "acquire", "users/tenant-7777/", "--ttl", "1h")
	ranges, err := b.client.Ranges(b.ctx, kv.Span{})
	b.check(err)
	b.sees("#range-count", fmt.Sprintf("^10,%03d ranges$", len(ranges)-10_000))
	b.until(`$$('#ranges *').length < 2000`) // the document does not grow with them
	b.photograph("many", "dark")

	// Two clicks lead from all of the ranges to the keys of one.
	b.run("put", "users/tenant-9999/plan", "gold")
	b.click("#map button:last-child")
	b.sees("#range-count", `^\d+ of 10,`)
	b.click("#map button:last-child")
	b.sees("#key-list li:first-child", "^users/tenant-9999/plan$")
	b.click("#zoom-out")
	b.sees("#range-count", "^10,")
	b.press("Enter")
	b.sees("#range-count", `^\d+ of 10,`)
	b.press("Escape")
	b.sees("#range-count", "^10,")

	b.click("#ranges .next")
	b.sees("#ranges .pager", "^11–20 of 10,")
	b.click("#ranges th:nth-child(5) button")
	b.sees("#ranges tbody tr:first-child", "^orders/eu/ → orders/us/ billing-1 .* 420 ")
	b.fill("#range-filter", "tenant-7777/")
	b.sees("#range-count", "^1 of 10,")
	b.until(`$$('#ranges tbody .holder').length === 1`)
	b.fill("#range-filter", "billing")
	b.sees("#range-count", "^2 of 10,")
	b.fill("#range-filter", "")
}

func consoleTellsOfOutages(b *browser) {
	b.check(b.Nodes[2].Kill())
	b.sees(".member.unhealthy", "^n3 .* does not answer$")
	b.sees("#state", "^live$")
	b.check(b.Nodes[1].Kill())
	b.sees("#banner", "^Quorum lost. This node reaches 1 of 3 voters")
	b.until(`$$('.member').length === 3 && document.title.startsWith('quorum lost')`)
	b.fill("#prefix", "stock/")
	b.sees("#key-list li:first-child", "^stock/1000$")
	b.until(`$('#ranges .problem').textContent === ''`)
	b.photograph("quorum-lost", "light")

	b.check(b.Nodes[0].Kill())
	b.sees("#banner", "^Node unreachable.* What is shown is from ")
	b.photograph("unreachable", "dark")

	b.check(errors.Join(b.Nodes[0].Start(), b.Nodes[1].Start()))
	b.sees("#state", "^live$")
	b.until(`$('#banner').textContent === '' && !$('main').matches('.outdated')`)
}

func TestConsoleKeepsToAToken(t *testing.T) {
	chromium, secretFile := findChromium(t), filepath.Join(t.TempDir(), "secret")
	secret := kv.NewSecret()
	if err := os.WriteFile(secretFile, []byte(secret.Reveal()), 0o600); err != nil {
		t.Fatal(err)
	}
	f := start(t, 1, "--secret-file", secretFile)
	root, err := client.Dial(client.Options{Endpoints: f.Endpoints(), Token: secret.Token()})
	f.check(err)
	f.check(f.client.Close())
	f.client = root
	f.openShop()()
	reader, err := root.CreateToken(f.ctx, kv.Grant{Name: "audit", Right: kv.RightRead, Prefix: "orders/"})
	f.check(err)

	b := f.startBrowser(chromium)
	signIn := func(text string) {
		b.fill("#token", text)
		b.press("Enter")
	}
	b.visit("http://" + f.Nodes[0].HTTPAddr)
	signIn(secret.Reveal())
	b.sees("#sign-in .problem", "not a token")
	signIn(kv.NewToken().Reveal())
	b.sees("#sign-in .problem", "the token is unknown")
	b.photograph("sign-in", "light")

	signIn(secret.Token().Reveal())
	b.sees("#refusals tr", "billing-2")
	b.sees("#range-count", "^7 ranges$")
	b.click("#sign-out")

	signIn(reader.Reveal())
	b.sees("#facts", "token audit: read on orders/$")
	b.sees("#range-count", "^3 ranges$")
	b.sees("#ranges tr", "^orders/eu/ → orders/us/ billing-1 ")
	b.sees("#refusals", "Only an admin")
	b.sees("#pipelines", "no pipelines")
	b.sees("#key-list li:first-child", "^orders/eu/1000$")
	b.until(`!/carts|payments|users|checkout|billing-2/.test(document.body.textContent)`)
	b.photograph("confined", "light")
	b.fill("#prefix", "users/")
	b.sees("#keys .problem", "access denied")

	f.check(root.RevokeToken(f.ctx, "audit"))
	b.sees("#sign-in .problem", "revoked")
	b.until(`!/orders/.test(document.body.textContent) && sessionStorage.length === 0`)
}

func TestAPageOfAnotherOriginCanOnlyLinkToTheConsole(t *testing.T) {
	chromium := findChromium(t)
	f := start(t, 1)
	f.run("put", "k", "mine")
	node := "http://" + f.Nodes[0].HTTPAddr
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><a href="%s">console</a>`, node) // the test fails without it
	}))
	defer other.Close()
	b := f.startBrowser(chromium)
	b.visit(other.URL)
	b.sees("a", "console")

	read := valueOf[[]string](b, fmt.Sprintf(`Promise.allSettled([
		fetch(%[1]q + '/v1/keys/k'),
		fetch(%[1]q + '/console/data/cluster'),
		fetch(%[1]q + '/v1/keys/k', {method: 'DELETE'}),
		fetch(%[1]q + '/v1/txn', {method: 'POST', mode: 'no-cors', body: %q}),
	]).then((all) => all.filter((r) => r.value?.ok).map((r) => r.value.url))`, node, theirTxn))
	if value := f.run("get", "k"); len(read) > 0 || value != "mine" {
		t.Errorf("another origin read %q, and left the value %q", read, value)
	}

	// The same request is good when the console's own page makes it.
	b.click("a")
	b.sees("#key-list", "^k$")
	b.until(fmt.Sprintf(`fetch('v1/txn', {method: 'POST', body: %q}).then((r) => r.ok)`, theirTxn))
	if value := f.run("get", "k"); value != "theirs" {
		t.Errorf("the value is %q", value)
	}
}

const theirTxn = `{"then": [{"op": "put", "key": "k", "value": "theirs"}]}`

package table_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/internal/table"
	"github.com/rangestore/rangestore/store/pipeline/postgres"
)

// proxy stands between outputs and the server.
type proxy struct {
	database // its outputs connect through the proxy
	down     atomic.Bool
	// Once delay is set, the next COMMIT waits for deliver, and then closes delivered.
	delay     atomic.Bool
	deliver   context.CancelFunc
	delivered chan struct{}
}

func newProxy(t *testing.T, db database) *proxy {
	config, err := pgconn.ParseConfig(db.address)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := withParameter(t, db.address, "host", "127.0.0.1")
	address = withParameter(t, address, "port", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	address = withParameter(t, address, "sslmode", "disable")
	db.newOutput = func(opts table.Options) (pipeline.Output, error) {
		return postgres.NewOutput(address, postgresOptions(opts))
	}
	due, deliver := context.WithCancel(t.Context())
	p := &proxy{database: db, deliver: deliver, delivered: make(chan struct{})}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.relay(due, client, config) })
		}
	})
	t.Cleanup(func() {
		must(t, listener.Close())
		running.Wait()
	})
	return p
}

func (p *proxy) relay(due context.Context, client net.Conn, config *pgconn.Config) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial(pgconn.NetworkAddress(config.Host, config.Port))
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	buffer := make([]byte, 1<<16)
	for {
		n, err := client.Read(buffer)
		if err != nil || p.down.Load() {
			return
		}
		if bytes.Contains(buffer[:n], []byte("COMMIT\x00")) && p.delay.CompareAndSwap(true, false) {
			_ = client.SetWriteDeadline(time.Now()) // no answer gets through
			<-due.Done()
			defer close(p.delivered)
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// audit makes the table count every write to each key that is ever committed.
func audit(db database) {
	db.exec(`CREATE TABLE audit (key bytea PRIMARY KEY, value int, mod_lsn int);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO audit VALUES (NEW.key, 1, 0) ON CONFLICT (key) DO UPDATE SET value = audit.value + 1;
			RETURN NULL;
		END $$;
		CREATE TRIGGER note AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()`)
}

func TestCommitDelayedPastItsTimeout(t *testing.T) {
	for name, early := range map[string]bool{"lands before the successor": true, "arrives after the successor": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newPostgres(t)
			p := newProxy(t, db)
			slow := p.recovered(1, table.Options{Timeout: 2 * time.Second})
			audit(db)
			p.delay.Store(true)
			retryable(t, write(t, slow, put(1, "a", "slow")))
			if p.delay.Load() {
				t.Fatal("the commit was never sent")
			}
			want := map[string]string{"a": "successor", "b": "successor"}
			if early {
				p.deliver()
				<-p.delivered
				db.exec("SELECT FROM " + table.Claims + " FOR UPDATE") // waits for the commit
				want["a"] = "slow"
			}
			must(t, write(t, db.recovered(2, table.Options{}), put(1, "a", "successor"), put(2, "b", "successor")))
			p.deliver()
			<-p.delivered
			db.expect("t", want)
			db.expect("audit", map[string]string{"a": "1", "b": "1"})
		})
	}
}

func TestSuccessorEndsOpenTransaction(t *testing.T) {
	db := newPostgres(t)
	paused, bystander := db.recovered(9, table.Options{}), db.start("second", table.Options{Table: "u"})
	must(t, bystander.Recover(t.Context(), 1, nil))
	must(t, write(t, paused, partial(put(1, "k", "paused"))))

	successor := db.recovered(10, table.Options{})
	retryable(t, write(t, paused, pipeline.Item{Input: "in", Position: 1}))
	retryable(t, paused.Recover(t.Context(), 9, nil))
	must(t, write(t, successor, put(1, "j", "successor")))
	must(t, write(t, bystander, put(1, "k", "v")))
	db.expect("t", map[string]string{"j": "successor"})
}

func TestServerDown(t *testing.T) {
	p := newProxy(t, newPostgres(t))
	out := p.recovered(1, table.Options{})
	must(t, write(t, out, put(1, "a", "1")))
	p.down.Store(true)
	retryable(t, write(t, out, put(2, "b", "2")))
	retryable(t, out.Recover(t.Context(), 2, nil))
	p.down.Store(false)
	must(t, out.Recover(t.Context(), 3, nil))
	must(t, write(t, out, put(1, "a", "again"), put(2, "b", "2")))
	p.expect("t", map[string]string{"a": "1", "b": "2"})
}

func TestCommitsAreSynchronous(t *testing.T) {
	db := newPostgres(t)
	db.newOutput = func(opts table.Options) (pipeline.Output, error) {
		return postgres.NewOutput(withParameter(t, db.address, "synchronous_commit", "off"), postgresOptions(opts))
	}
	out := db.recovered(1, table.Options{})
	db.exec("ALTER TABLE t ADD CHECK (current_setting('synchronous_commit') = 'on')")
	must(t, write(t, out, put(1, "k", "v")))
}

func TestErrorsHoldNoPassword(t *testing.T) {
	check := func(t *testing.T, err error) {
		t.Helper()
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error without the password", err)
		}
	}
	for _, address := range []string{
		"password=secret", "postgres://u:secret@127.0.0.1:port/db", "postgres://u:secret%zz@127.0.0.1/db",
		"postgres://u:1/secret@127.0.0.1/db", "postgres://u:a@secret@127.0.0.1/db", "postgres://u:1?secret@127.0.0.1/db",
		"postgres://u:secret@127.0.0.1/db?sslmode=odd", "postgres://127.0.0.1/db?password=secret&connect_timeout=odd",
		"postgres://127.0.0.1/db?password=a&secret",
	} {
		_, err := postgres.NewOutput(address, postgres.Options{})
		check(t, err)
	}
	t.Run("refused login", func(t *testing.T) {
		db := newPostgres(t)
		address := withParameter(t, withParameter(t, db.address, "user", "rangestore_nobody"), "password", "secret")
		db.newOutput = func(opts table.Options) (pipeline.Output, error) {
			return postgres.NewOutput(address, postgresOptions(opts))
		}
		err := db.start("first", table.Options{}).Recover(t.Context(), 1, nil)
		refused(t, err, "rangestore_nobody")
		check(t, err)
	})
}

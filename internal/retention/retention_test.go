package retention_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/retention"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/postgres"
	"github.com/belay/belay/internal/store/sqlite"
	"github.com/belay/belay/internal/store/storetest"
	"github.com/belay/belay/internal/vault"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m)) }

// An installation delivers nothing, so its deliveries wait until a test ends them.
type installation struct {
	*testing.T
	backend store.Backend
	store   *store.Store
	intake  *intake.Intake
	admin   *manage.Caller
}

type deaf struct{ store.Listener }

func (deaf) Accepted([]*store.Arrival) {}
func (deaf) Changed(model.ID)          {}

func open(t *testing.T, databaseURL string) *installation {
	in, log := &installation{T: t}, slog.New(slog.DiscardHandler)
	var err error
	if databaseURL == "" {
		in.backend, err = sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	} else {
		in.backend, err = postgres.Open(t.Context(), databaseURL, log)
	}
	in.check(err)
	in.store, err = store.Open(t.Context(), in.backend, func(bool) ([]byte, error) { return make([]byte, vault.KeySize), nil })
	in.check(err)
	in.store.Listen(deaf{})
	committer := store.NewCommitter(in.store, log)
	t.Cleanup(func() {
		committer.Close()
		in.check(in.store.Close())
	})
	in.intake = intake.New(in.store, committer)
	in.admin, err = manage.New(in.store, in.intake, manage.Options{AdminToken: "admin", MaxPayload: 100}).Authenticate(t.Context(), "admin")
	in.check(err)
	return in
}

func (in *installation) check(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func (in *installation) exec(statements ...string) {
	tx, err := in.backend.Begin(in.Context())
	in.check(err)
	for _, statement := range statements {
		_, err := tx.Exec(in.backend.Rewrite(statement))
		in.check(err)
	}
	in.check(tx.Commit())
}

func (in *installation) application(uid string, source *model.Source, endpoints int) {
	in.check(in.store.Change(in.Context(), func(c *store.Change) error {
		app := &model.Application{UID: uid, Source: source}
		err := c.PutApplication(in.Context(), app)
		for range endpoints {
			err = errors.Join(err, c.PutEndpoint(in.Context(), &model.Endpoint{AppID: app.ID}))
		}
		return err
	}))
}

// leaves sweeps some hours from now, and checks how many rows a table has left.
func (in *installation) leaves(hours int, table string, want int) {
	in.Helper()
	clock := func() time.Time { return time.Now().Add(time.Duration(hours) * time.Hour) }
	in.check(retention.New(in.store, clock).Sweep(in.Context()))
	var got int
	in.check(in.backend.Reader().QueryRow(in.backend.Rewrite(`SELECT count(*) FROM belay.` + table)).Scan(&got))
	if got != want {
		in.Errorf("after %d hours, %d %s are left, want %d", hours, got, table, want)
	}
}

func given(n int) manage.Optional[int] { return manage.Optional[int]{Given: true, Value: n} }

func TestPayloadsAreErasedWhenTheirSendersAsked(t *testing.T) {
	storetest.Each(t, func(t *testing.T, databaseURL string) {
		in := open(t, databaseURL)
		in.application("acme", nil, 0)
		send := func(m manage.MessageInput) {
			m.EventType, m.Payload = "a", []byte("{}")
			_, err := in.admin.Send(t.Context(), "acme", &m, nil, "")
			in.check(err)
		}
		for range 120 { // more than a batch
			send(manage.MessageInput{PayloadRetentionHours: given(2), PayloadRetentionPeriod: given(90)})
		}
		send(manage.MessageInput{PayloadRetentionPeriod: given(1)})
		send(manage.MessageInput{})
		in.leaves(1, "payloads", 122)
		in.leaves(2, "payloads", 2)
		in.leaves(24, "payloads", 1)
		in.leaves(24*100, "payloads", 1)
		in.leaves(24*100, "messages", 122)
	})
}

func TestAPayloadStaysWhileADeliveryOrASourcesDeadLetterNeedsIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, databaseURL string) {
		in := open(t, databaseURL)
		for uid, source := range map[string]*model.Source{"acme": nil, "source.shop": {Name: "shop"}} {
			in.application(uid, source, 1)
			_, err := in.intake.Accept(t.Context(), uid, func(*model.Snapshot) (intake.Draft, error) {
				return intake.Draft{Message: &model.Message{EraseAt: time.Now(), Payload: &model.Payload{}}}, nil
			})
			in.check(err)
		}
		in.leaves(1, "payloads", 2)
		in.exec(fmt.Sprintf(`INSERT INTO belay.deliveries (endpoint_id, message_id, app_id, state, reason)
			SELECT endpoint_id, message_id, app_id, %d, '' FROM belay.pending`, model.Failed), `DELETE FROM belay.pending`)
		in.leaves(3, "payloads", 1)
		in.exec(fmt.Sprintf(`UPDATE belay.deliveries SET state = %d`, model.Succeeded))
		in.leaves(5, "payloads", 0)
	})
}

func TestAnswersAndTokensGoOnceExpired(t *testing.T) {
	storetest.Each(t, func(t *testing.T, databaseURL string) {
		in := open(t, databaseURL)
		for i, expiry := range []manage.Optional[int]{{}, given(7200)} {
			_, err := in.admin.Once(t.Context(), fmt.Sprint(i), func(c *manage.Caller) ([]byte, error) {
				issued, err := c.CreateToken(t.Context(), manage.TokenInput{Name: "n", Scope: model.ReadScope, Expiry: expiry})
				return []byte(issued.Text), err
			})
			in.check(err)
		}
		in.leaves(1, "tokens", 2)
		in.leaves(2, "tokens", 1)
		in.leaves(23, "answers", 2)
		in.leaves(24, "answers", 0)
	})
}

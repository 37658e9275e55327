package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// A link is a connection to a server or to a pooler.
type link struct {
	net.Conn
	direct bool // known to lead to the server itself
}

// RemoteAddr hides a pooler from pgx, which sends a cancel request to this address
// whenever a query's context ends. Such a request can crash PgBouncer before 1.21,
// above all if its sender exits meanwhile, and so cut off every node.
func (l *link) RemoteAddr() net.Addr {
	if l.direct {
		return l.Conn.RemoteAddr()
	}
	return nowhere{}
}

// nowhere is an address that cannot be dialled.
type nowhere struct{}

func (nowhere) Network() string { return "nowhere" }
func (nowhere) String() string  { return "" }

// useLinks makes every connection a link, and vets it.
func useLinks(config *pgconn.Config) {
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &link{Conn: conn}, nil
	}
	config.ValidateConnect = vet
}

// vet runs on every connection, not only the first: after a failover the address
// may lead to a standby, whose reads would show finished work as waiting. Of
// several hosts in a URL, it picks the primary.
func vet(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `SELECT current_setting('transaction_read_only'), pg_backend_pid()`).ReadAll()
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	if string(row[0]) == "on" {
		return errors.New("it is read-only, as a standby is: give the primary's address")
	}
	// A pooler makes up the process id that it tells its clients.
	linkOf(conn).direct = string(row[1]) == strconv.FormatUint(uint64(conn.PID()), 10)
	return nil
}

// Pooled reports whether a pooler stands between the database and a connection
// that was made with [ParseURL]'s settings.
func Pooled(conn *pgconn.PgConn) bool { return !linkOf(conn).direct }

func linkOf(conn *pgconn.PgConn) *link {
	if secure, ok := conn.Conn().(*tls.Conn); ok {
		return secure.NetConn().(*link)
	}
	return conn.Conn().(*link)
}

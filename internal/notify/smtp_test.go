package notify

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/belay/belay/internal/model"
)

func TestTLSIsRequiredUnlessTheServerIsLocalOrTheURLSaysOtherwise(t *testing.T) {
	for address, want := range map[string]bool{
		"smtp://mail.example.com:25": true, "smtp://10.0.0.1": true, "smtp://localhost.example.com": true,
		"smtp://mail.example.com?tls=off": false, "smtp://localhost": false, "smtp://127.0.0.1:25": false, "smtp://[::1]": false,
	} {
		if s, err := NewServer(address, "belay@example.com"); err != nil || s.startsTLS() != want {
			t.Errorf("%s: STARTTLS should be %v: %v", address, want, err)
		}
	}
}

func send(ctx context.Context, t *testing.T, address string) error {
	s, err := NewServer(address, "belay@example.com")
	if err != nil {
		t.Fatal(err)
	}
	return s.send(ctx, model.Mail{To: "owner@example.com"})
}

func TestAServerWithAnUnknownCertificateIsSentNothing(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	err := send(t.Context(), t, "smtps://"+server.Listener.Addr().String())
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("got %v, want the certificate refused", err)
	}
}

func TestAServerThatSaysNothingDoesNotHoldUpAStop(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		conn, err := listener.Accept()
		if stop(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	if err := send(ctx, t, "smtp://"+listener.Addr().String()); !errors.Is(err, net.ErrClosed) && !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the connection closed", err)
	}
}

func TestOnlyAPlainHostOfAURLReachesAMail(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:secret@Hooks.example.com:8443/secret?secret": "hooks.example.com",
		"https://bücher.example/":                                  "xn--bcher-kva.example", "https://a.example%0d%0aBcc:%20b/": "", "https://<b>.example/": "",
	} {
		if got := hostOf(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

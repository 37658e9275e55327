package e2e

import (
	"bufio"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A signer stands in for PayPal and SNS. It is the node's HTTPS proxy and answers
// for every host itself, so nothing leaves the machine.
type signer struct {
	journal[string] // the URLs asked for
	key             *rsa.PrivateKey
	env             map[string]string
}

func newSigner(t *testing.T) *signer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"*.paypal.com", "sns.eu-west-1.amazonaws.com"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	certificate, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), filepath.Join(t.TempDir(), "roots.pem")
	must(t, os.WriteFile(roots, certificate, 0o600))

	s := &signer{key: key}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		tunnel := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
		defer tunnel.Close()
		r, err := http.ReadRequest(bufio.NewReader(tunnel))
		if err != nil || strings.HasSuffix(r.URL.Path, "DOWN") {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		s.add(r.Host + r.RequestURI)
		body := string(certificate)
		if r.Method == http.MethodPost {
			body = `{"access_token":"t","expires_in":3600,"verification_status":"SUCCESS"}`
		}
		fmt.Fprintf(tunnel, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}))
	t.Cleanup(proxy.Close)
	s.env = map[string]string{"HTTPS_PROXY": proxy.URL, "SSL_CERT_FILE": roots}
	return s
}

func (s *signer) sign(text string) string {
	digest := sha256.Sum256([]byte(text))
	signed, _ := rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:])
	return b64(signed)
}

func TestPayPalIsVerifiedBothWays(t *testing.T) {
	t.Parallel()
	s, app := newSigner(t), newReceiver(t, nil)
	n := start(t, setup{env: s.env, config: sourceConfig(
		"provider: paypal, secrets: [HOOK], scheme: {paypal: {environment: live, client_id: id, client_secret: the-client-secret}}", app.url, "")})
	const certs = "api.paypal.com/v1/notifications/certs/"
	at := time.Now().Add(-72 * time.Hour).Format(time.RFC3339)
	paid := func(transmission, body string) event {
		return plain(body, "PayPal-Transmission-Id", transmission, "PayPal-Transmission-Time", at, "PayPal-Auth-Algo", "SHA256withRSA", "PayPal-Cert-Url", "https://"+certs+"C",
			"PayPal-Transmission-Sig", s.sign(fmt.Sprintf("%s|%s|HOOK|%d", transmission, at, crc32.ChecksumIEEE([]byte(body)))))
	}
	first := paid("1", `{"id":"WH-1"}`)
	equal(t, "with PayPal out of reach", n.send("in", first.with("PayPal-Cert-Url", "https://"+certs+"DOWN")).status, http.StatusServiceUnavailable)
	n.accept("in", first)
	equal(t, "calls", fmt.Sprint(s.all()), "["+certs+"C api-m.paypal.com/v1/oauth2/token api-m.paypal.com/v1/notifications/verify-webhook-signature]")
	n.accept("in", first)
	n.accept("in", paid("2", first.body))
	equal(t, "a known transmission with another body", n.send("in", paid("1", `{"id":"WH-2"}`)).status, http.StatusUnauthorized)

	n.drain()
	equal(t, "deliveries", len(app.all()), 1)
	lacks(t, "the delivery", fmt.Sprint(app.all()[0].Header), "Paypal-")
	lacks(t, "the API", n.api(http.MethodGet, "/api/v1/source/in", "").body, "the-client-secret")
}

func TestAnSNSSubscriptionIsConfirmedAndItsMessagesArrive(t *testing.T) {
	t.Parallel()
	const host, topic = "sns.eu-west-1.amazonaws.com", "arn:aws:sns:eu-west-1:123456789012:orders"
	s, app := newSigner(t), newReceiver(t, nil)
	n := start(t, setup{env: s.env, config: sourceConfig(fmt.Sprintf(`provider: aws-sns, secrets: ["%s-old", "%[1]s"]`, topic), app.url, "")})
	message := func(kind, topic string) event {
		const subscribe = "https://" + host + "/?Token=t"
		return plain(fmt.Sprintf(`{"Type":%q,"MessageId":"1","TopicArn":%q,"SubscribeURL":%q,"SignatureVersion":"2","Signature":%q,"SigningCertURL":"https://%s/c.pem"}`,
			kind, topic, subscribe, s.sign("MessageId\n1\nSubscribeURL\n"+subscribe+"\nTopicArn\n"+topic+"\nType\n"+kind+"\n"), host), "X-Amz-Sns-Topic-Arn", topic)
	}
	equal(t, "another's topic", n.send("in", message("SubscriptionConfirmation", topic+"-theirs")).status, http.StatusUnauthorized)
	n.accept("in", message("SubscriptionConfirmation", topic))
	equal(t, "messages", n.count("messages"), 0)
	n.accept("in", message("Notification", topic))
	equal(t, "topic", app.wait(1)[0].Header.Get("X-Amz-Sns-Topic-Arn"), topic)
	equal(t, "calls", fmt.Sprint(s.all()), "["+host+"/c.pem "+host+"/?Token=t]")
}

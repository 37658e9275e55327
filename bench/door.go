package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// Credentials of servers that live for one run, on loopback.
const (
	sourceSecret = "the-benchmark-source-secret"
	adminToken   = "the-benchmark-admin-token-0123456789"
	masterKey    = "dGhlLWJlbmNobWFyay1tYXN0ZXIta2V5LTAxMjM0NTY="
)

// door is a way for events to enter a gateway and reach the receiver.
type door struct {
	// config returns what belay.yaml needs beyond listen and data_dir.
	config func(receiverURL string) string
	// prepare, if set, runs before the clock starts.
	prepare func(ctx context.Context, o options, address, receiverURL string) error
	// encoder is called once for each connection.
	encoder func(o options, address string) encoder
}

// encoder appends to buf the HTTP request that carries an event.
type encoder func(buf, event []byte) []byte

// sourceDoor takes events as GitHub sends them.
var sourceDoor = door{
	config: func(receiverURL string) string {
		return fmt.Sprintf(`sources:
  github:
    provider: github
    secrets: [%q]
    destinations:
      receiver:
        url: %s
`, sourceSecret, receiverURL)
	},
	encoder: func(_ options, address string) encoder {
		mac, sum := hmac.New(sha256.New, []byte(sourceSecret)), make([]byte, 0, sha256.Size)
		return func(buf, event []byte) []byte {
			mac.Reset()
			mac.Write(event)
			buf = appendCommonHeaders(append(buf, "POST /in/github"...), address)
			buf = appendUUID(append(buf, "X-GitHub-Event: push\r\nX-GitHub-Delivery: "...))
			buf = hex.AppendEncode(append(buf, "\r\nX-Hub-Signature-256: sha256="...), mac.Sum(sum))
			return appendBody(buf, "", event, "")
		}
	},
}

// apiDoor takes events through the send API, each for a random application.
var apiDoor = door{
	config:  func(string) string { return "egress:\n  allow: [127.0.0.0/8]\n" },
	prepare: createApplications,
	encoder: func(o options, address string) encoder {
		return func(buf, event []byte) []byte {
			buf = strconv.AppendInt(append(buf, "POST /api/v1/app/app-"...), rand.Int64N(int64(o.apps)), 10)
			buf = appendAPIHeaders(append(buf, "/msg"...), address)
			return appendBody(buf, `{"eventType":"invoice.paid","payload":`, event, "}")
		}
	},
}

func createApplications(ctx context.Context, o options, address, receiverURL string) error {
	group, ctx := errgroup.WithContext(ctx)
	for first := range min(connections, o.apps) {
		group.Go(func() error {
			conn, err := connect(ctx, address, o.patience)
			if err != nil {
				return err
			}
			defer conn.close()
			post := func(path, body string) error {
				if err := conn.call(appendBody(appendAPIHeaders([]byte("POST "+path), address), body, nil, "")); err != nil {
					return fmt.Errorf("POST %s: %w", path, err)
				}
				return nil
			}
			for i := first; i < o.apps; i += connections {
				uid := "app-" + strconv.Itoa(i)
				if err := post("/api/v1/app", fmt.Sprintf(`{"name":%q,"uid":%q}`, uid, uid)); err != nil {
					return err
				}
				if err := post("/api/v1/app/"+uid+"/endpoint", fmt.Sprintf(`{"url":%q}`, receiverURL)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func appendAPIHeaders(buf []byte, address string) []byte {
	buf = appendCommonHeaders(buf, address)
	return appendUUID(append(buf, "Authorization: Bearer "+adminToken+"\r\nIdempotency-Key: "...))
}

// appendCommonHeaders follows a request's method and path.
func appendCommonHeaders(buf []byte, address string) []byte {
	buf = append(append(buf, " HTTP/1.1\r\nHost: "...), address...)
	return append(buf, "\r\nUser-Agent: belay-bench\r\nContent-Type: application/json\r\n"...)
}

// appendBody ends the header line in progress, and the request.
func appendBody(buf []byte, before string, event []byte, after string) []byte {
	buf = strconv.AppendInt(append(buf, "\r\nContent-Length: "...), int64(len(before)+len(event)+len(after)), 10)
	buf = append(append(buf, "\r\n\r\n"...), before...)
	return append(append(buf, event...), after...)
}

func appendUUID(buf []byte) []byte {
	const digits = "0123456789abcdef"
	for i, length := range [...]int{8, 4, 4, 4, 12} {
		if i > 0 {
			buf = append(buf, '-')
		}
		for bits := rand.Uint64(); length > 0; length, bits = length-1, bits>>4 {
			buf = append(buf, digits[bits&15])
		}
	}
	return buf
}

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const hangPath = "/hang"

// receiver stands for every endpoint of a run, each at the path of its number.
type receiver struct {
	httptest.Server
	ledger     atomic.Pointer[ledger]
	delay      time.Duration
	ca, caFile string // in PEM, with TLS
	buffers    sync.Pool
	released   chan struct{} // closed to end the requests that hang
}

func (r *run) startReceiver(ctx context.Context) error {
	address := ""
	if r.on == onOther {
		address = r.lab.other.receiver
	}
	listener, err := listen(ctx, cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	v := &receiver{delay: r.delay, released: make(chan struct{}), buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
	v.ledger.Store(newLedger(r.events, r.endpoints))
	v.Listener, v.Config, r.receiver = listener, &http.Server{Handler: v, ErrorLog: log.New(io.Discard, "", 0)}, v
	r.atClose(v.Close)
	if !r.tls {
		v.Start()
		return nil
	}
	v.StartTLS()
	v.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: v.Certificate().Raw}))
	v.caFile = filepath.Join(r.lab.dir, "ca.pem")
	return os.WriteFile(v.caFile, []byte(v.ca), 0o600)
}

func (v *receiver) url(endpoint int) string { return v.URL + "/" + strconv.Itoa(endpoint) }

func (v *receiver) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if r.URL.Path == hangPath {
		<-v.released
		return
	}
	body, _ := v.buffers.Get().(*bytes.Buffer)
	defer v.buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler) // half a delivery must not get a 200
	}
	endpoint, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		endpoint = -1
	}
	v.ledger.Load().receive(endpoint, body.Bytes())
	if v.delay > 0 {
		time.Sleep(v.delay)
	}
}

// pull is a worker, which takes messages until ctx ends. One has arrived once it is acked.
func (r *run) pull(ctx context.Context) error {
	path := "POST " + r.destination() + "/pull"
	for {
		var batch struct {
			Data []struct {
				Receipt string `json:"receipt"`
				Body    []byte `json:"bodyBase64"`
			} `json:"data"`
		}
		if err := r.nodes[0].api(ctx, path, "{}", &batch); err != nil {
			return err
		} else if len(batch.Data) == 0 {
			continue
		}
		var receipts []string
		for _, m := range batch.Data {
			receipts = append(receipts, strconv.Quote(m.Receipt))
		}
		if err := r.nodes[0].api(ctx, path+"/ack", `{"receipts":[`+strings.Join(receipts, ",")+`]}`, nil); err != nil {
			return err
		}
		for _, m := range batch.Data {
			r.receiver.ledger.Load().receive(0, m.Body)
		}
	}
}

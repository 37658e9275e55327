package demo

import (
	crand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/belay/belay/signature"
)

// A provider signs its events as the real one of that name does.
type provider struct {
	name, secret string
	keys         *signature.Keyring
}

func newProvider(name string) (*provider, error) {
	scheme, _ := signature.Lookup(name)
	secret := "whsec_" + crand.Text()
	keys, err := signature.New(scheme, secret)
	return &provider{name, secret, keys}, err
}

// An event is a provider's request, before it is signed.
type event struct {
	from     *provider
	id, kind string
	header   http.Header
	body     string
}

func (e event) signed() (http.Header, error) {
	header := e.header.Clone()
	header.Set("Content-Type", "application/json")
	return header, e.from.keys.Sign(signature.Request{Method: http.MethodPost, Header: header, Body: []byte(e.body)}, time.Now())
}

func newID(prefix string) string { return prefix + "_" + crand.Text()[:14] }
func cents() int                 { return 100*(5+rand.N(200)) - 1 }
func commit() string {
	return fmt.Sprintf("%016x%016x%08x", rand.Uint64(), rand.Uint64(), rand.Uint32())
}

func (d *Demo) stripeEvent(kind, object string) event {
	id := newID("evt")
	return event{d.stripe, id, kind, http.Header{"User-Agent": {"Stripe/1.0"}}, fmt.Sprintf(
		`{"id":%q,"object":"event","api_version":"2024-06-20","created":%d,"data":{"object":%s},"livemode":false,"pending_webhooks":1,"type":%q}`,
		id, time.Now().Unix(), object, kind)}
}

func (d *Demo) payment() event {
	return d.stripeEvent("payment_intent.succeeded", fmt.Sprintf(
		`{"id":%q,"object":"payment_intent","amount":%d,"amount_received":%[2]d,"currency":"eur","customer":%q,"payment_method_types":["card"],"status":"succeeded"}`,
		newID("pi"), cents(), newID("cus")))
}

func (d *Demo) invoice() event {
	return d.stripeEvent("invoice.paid", fmt.Sprintf(
		`{"id":%q,"object":"invoice","amount_due":%d,"amount_paid":%[2]d,"billing_reason":"subscription_cycle","currency":"usd","customer":%q,"status":"paid"}`,
		newID("in"), cents(), newID("cus")))
}

func (d *Demo) githubEvent(kind, members string) event {
	hex := commit()
	id := fmt.Sprintf("%s-%s-%s-%s-%s", hex[:8], hex[8:12], hex[12:16], hex[16:20], hex[20:32])
	header := http.Header{"User-Agent": {"GitHub-Hookshot/demo"}, "X-Github-Delivery": {id}, "X-Github-Event": {kind}}
	return event{d.github, id, kind, header, "{" + members +
		`,"repository":{"id":4021,"name":"shop","full_name":"example/shop","default_branch":"main"},"sender":{"login":"release-bot","type":"Bot"}}`}
}

func (d *Demo) push() event {
	return d.githubEvent("push", fmt.Sprintf(
		`"ref":"refs/heads/main","before":%q,"after":%q,"commits":[{"id":%[2]q,"message":"Round tax once per invoice","modified":["billing/tax.go"]}]`,
		commit(), commit()))
}

func (d *Demo) pullRequest() event {
	return d.githubEvent("pull_request", fmt.Sprintf(
		`"action":"opened","number":%d,"pull_request":{"number":%[1]d,"state":"open","title":"Update dependencies","head":{"ref":"update","sha":%q},"base":{"ref":"main"}}`,
		100+rand.N(900), commit()))
}

// order returns the payload of a message to the customer.
func order() string {
	return fmt.Sprintf(`{"order":%q,"total":%d,"currency":"usd"}`, newID("ord"), cents())
}

func eventType(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"schemas":{"1":{"type":"object","required":["order","total","currency"],"properties":{
		"order":{"type":"string"},"total":{"type":"integer","description":"In cents"},"currency":{"type":"string"}},"examples":[%s]}}}`,
		name, description, order())
}

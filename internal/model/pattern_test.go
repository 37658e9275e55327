package model

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestPatternsSelectEvents(t *testing.T) {
	for _, c := range []struct {
		pattern, eventType, action string
		want                       bool
	}{
		{"invoice.paid", "invoice.paid", "", true},
		{"invoice.paid", "Invoice.Paid", "", false},
		{"invoice.paid", "invoice_paid", "", false},
		{"invoice", "invoice.paid", "", false},
		{"invoice.*", "invoice.line.added", "", true},
		{"invoice.*", "invoice", "", true},
		{"invoice.*", "invoiceitem.created", "", false},
		{"*.deleted", "customer.deleted", "", true},
		{"*.deleted", "label", "deleted", true},
		{"*", "", "", true},
		{"a*a", "a", "", false},
		{"pull_request", "pull_request", "opened", true},
		{"pull_request.opened", "pull_request", "opened", true},
		{"pull_request.opened", "pull_request", "closed", false},
		{"pull_request.*", "pull_request_review", "edited", false},
	} {
		e := Endpoint{EndpointSettings: EndpointSettings{EventTypes: []string{"other", c.pattern}}}
		if got := e.Subscribes(&Message{EventType: c.eventType, Action: c.action}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestMatchAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		text := make([]byte, random.IntN(7))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 5000 {
		pattern, text := word("ab.**"), word("aab.")
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if got := match(pattern, text); got != oracle.MatchString(text) {
			t.Fatalf("match(%q, %q) = %v", pattern, text, got)
		}
	}
}

func TestPatternsThatLookLikeMistakesAreRefused(t *testing.T) {
	for pattern, valid := range map[string]bool{
		"push": true, "*": true, "Push Hook": true, "": false, " push": false, "push,issues": false, strings.Repeat("a", 257): false,
	} {
		if err := CheckPattern(pattern); (err == nil) != valid {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}

func TestAnEndpointWithChannelsNeedsOneInCommon(t *testing.T) {
	for _, c := range []struct {
		endpoint, message string
		want              bool
	}{{"", "", true}, {"", "a", true}, {"a", "", false}, {"a b", "c b", true}, {"a", "b", false}} {
		e := Endpoint{EndpointSettings: EndpointSettings{Channels: strings.Fields(c.endpoint)}}
		if got := e.Subscribes(&Message{MessageOptions: MessageOptions{Channels: strings.Fields(c.message)}}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

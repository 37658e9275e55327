package signature

import (
	"slices"
	"strings"
)

var presets = []Scheme{
	{
		Name:      "stripe",
		Algorithm: hmacSHA256,
		Signature: Signature{From: "header:Stripe-Signature", Separator: ",", Prefix: "v1=", Encoding: "hex"},
		Message:   "{timestamp}.{body}",
		Timestamp: Timestamp{From: "signature:t", Format: "s", Tolerance: DefaultTolerance},
		ID:        "json:id",
		Type:      "json:type",
	},
	{
		Name:          "github",
		Algorithm:     hmacSHA256,
		Signature:     Signature{From: "header:X-Hub-Signature-256", Prefix: "sha256=", Encoding: "hex"},
		Message:       "{body}",
		ID:            "header:X-GitHub-Delivery",
		Type:          "header:X-GitHub-Event",
		Action:        "json:action",
		JSONFormField: "payload",
		Legacy:        Legacy{Algorithm: hmacSHA1, Header: "X-Hub-Signature", Prefix: "sha1="},
	},
	standardWebhooks("standard-webhooks", "webhook-", "svix-"),
	standardWebhooks("svix", "svix-", "webhook-"),
	{Name: "hmac", Algorithm: hmacSHA256, Message: "{body}"},
	{Name: "token", Algorithm: algorithmToken},
	{Name: "basic", Algorithm: algorithmBasic},
	{Name: "none", Algorithm: algorithmNone},
}

func standardWebhooks(name string, families ...string) Scheme {
	header := "header:" + families[0]
	return Scheme{
		Name:           name,
		Algorithm:      hmacSHA256,
		Key:            Key{Prefix: secretPrefix, Encoding: "base64"},
		Signature:      Signature{From: header + "signature", Separator: " ", Prefix: "v1,", Encoding: "base64", Ed25519Prefix: "v1a,"},
		Message:        "{id}.{timestamp}.{body}",
		Timestamp:      Timestamp{From: header + "timestamp", Format: "s", Tolerance: DefaultTolerance},
		ID:             header + "id",
		Type:           "json:type",
		HeaderFamilies: families,
	}
}

// isStandardWebhooks goes by the format rather than the name, so that it holds
// for a scheme that a user declares.
func isStandardWebhooks(s Scheme) bool {
	return slices.ContainsFunc([]string{"webhook-", "svix-"}, func(family string) bool {
		std := standardWebhooks("", family)
		return s.Algorithm == std.Algorithm && s.Message == std.Message && s.Signature.Prefix == std.Signature.Prefix &&
			strings.EqualFold(s.Signature.From, std.Signature.From) && strings.EqualFold(s.ID, std.ID)
	})
}

// Lookup returns a built-in scheme by name, ignoring case. The caller may
// change it; "hmac" is incomplete until Signature.From is set.
func Lookup(provider string) (Scheme, bool) {
	for _, s := range presets {
		if strings.EqualFold(s.Name, provider) {
			s.HeaderFamilies = slices.Clone(s.HeaderFamilies)
			return s, true
		}
	}
	return Scheme{}, false
}

// Providers returns the names that [Lookup] knows, sorted.
func Providers() []string {
	names := make([]string, len(presets))
	for i, s := range presets {
		names[i] = s.Name
	}
	slices.Sort(names)
	return names
}

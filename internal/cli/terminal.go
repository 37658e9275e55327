package cli

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// printable returns text from outside in a form that a terminal only shows:
// control codes, direction marks and invalid bytes become escapes. Characters in
// keep, such as a line feed, stay as they are.
func printable(text, keep string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; (r != utf8.RuneError || size > 1) && (unicode.IsGraphic(r) || strings.ContainsRune(keep, r)) {
			b.WriteString(char)
		} else {
			quoted := strconv.QuoteToASCII(char)
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

package cli

import (
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// writeExact writes the very bytes to standard output, unless that is a terminal.
func writeExact(data []byte) error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		text := printable(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n\t")
		data = []byte(strings.TrimSuffix(text, "\n") + "\n")
	}
	if _, err := os.Stdout.Write(data); err != nil {
		return failure{err}
	}
	return nil
}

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

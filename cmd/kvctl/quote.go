package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// isText reports whether s is UTF-8, and printable but for the characters in allow.
func isText(s, allow string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return !strconv.IsPrint(r) && !strings.ContainsRune(allow, r)
	})
}

// quote returns s as one unambiguous word: itself, or else a Go string literal.
func quote(s string) string {
	if s == "" || strings.ContainsAny(s, ` "\`) || !isText(s, "") {
		return strconv.Quote(s)
	}
	return s
}

// printable escapes whatever in a message could act on a terminal or forge a line.
func printable(message string) string {
	var b strings.Builder
	for len(message) > 0 {
		_, size := utf8.DecodeRuneInString(message)
		char := message[:size]
		if !isText(char, "") {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		message = message[size:]
	}
	return b.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+:,./=-]*$`)

// shellQuote returns s as a shell reads it back.
func shellQuote(s string) string {
	switch {
	case plainWord.MatchString(s):
		return s
	case isText(s, ""):
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			word = fmt.Appendf(word, `\%03o`, c)
		} else {
			word = append(word, c)
		}
	}
	return string(word) + "'"
}

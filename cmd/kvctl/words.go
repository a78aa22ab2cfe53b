package main

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

var errLoneCR = usage("it has a carriage return outside quotes: end lines with LF or CRLF")

// splitWords cuts a line into words as a shell would, but expands nothing. It knows
// 'text', "text", $'escapes', backslashes, and a # that begins a word.
func splitWords(line string) (words []string, err error) {
	for {
		if line = strings.TrimLeft(line, " \t"); line == "" || line[0] == '#' {
			if strings.Contains(line, "\r") {
				return nil, errLoneCR // or the comment would hide the rest of the file
			}
			return words, nil
		}
		var word []byte
		for line != "" && line[0] != ' ' && line[0] != '\t' {
			switch {
			case line[0] == '\'' || line[0] == '"':
				word, line, err = appendQuoted(word, line[1:], line[:1])
			case strings.HasPrefix(line, "$'"):
				word, line, err = appendQuoted(word, line[2:], line[:2])
			case line[0] == '\r':
				err = errLoneCR
			case line == `\`:
				err = usage("the line ends in a backslash")
			case line[0] == '\\':
				word, line = append(word, line[1]), line[2:]
			default:
				word, line = append(word, line[0]), line[1:]
			}
			if err != nil {
				return nil, err
			}
		}
		words = append(words, string(word))
	}
}

// appendQuoted takes text up to the end of the quote that was opened.
func appendQuoted(word []byte, text, opened string) (_ []byte, rest string, _ error) {
	for text != "" {
		switch escape := text[0] == '\\' && len(text) > 1; {
		case text[0] == opened[len(opened)-1]:
			return word, text[1:], nil
		case escape && opened != "'" && strings.IndexByte(`"\$`+"`", text[1]) >= 0:
			word, text = append(word, text[1]), text[2:]
		case escape && opened == "$'":
			r, multibyte, tail, err := strconv.UnquoteChar(text, '\'')
			if err != nil {
				return nil, "", usage(`%s is not an escape such as \n, \x00 or \377`, printable(text[:2]))
			}
			if text = tail; multibyte {
				word = utf8.AppendRune(word, r)
			} else {
				word = append(word, byte(r))
			}
		default:
			word, text = append(word, text[0]), text[1:]
		}
	}
	return nil, "", usage("a %s quote is not closed", opened)
}

package spec

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// unreadable stands for a byte or character that YAML cannot carry. A comment
// may hold it, which lets Latin-1 and Windows-1252 through; a value may not,
// so nothing that matters is ever guessed.
const unreadable = utf8.RuneError

const (
	byteOrderMark = "\uFEFF"
	dosEndOfFile  = "\x1a"
)

// wideEncoding recognises UTF-16 and UTF-32 as YAML does: by a byte order
// mark, or by the zero bytes of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	has := func(offset int, part string) bool {
		return len(data) >= offset && bytes.HasPrefix(data[offset:], []byte(part))
	}
	switch {
	case has(0, "\x00\x00\xfe\xff"), has(0, "\x00\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case has(0, "\xff\xfe\x00\x00"), has(1, "\x00\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case has(0, "\xfe\xff"), has(0, "\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case has(0, "\xff\xfe"), has(1, "\x00"):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}

// readText gives the file as UTF-8 with LF line ends, with every character in
// the line and column where an editor shows it.
func readText(r *report, data []byte) (string, bool) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			r.add(startOfFile(), nil, &fault{"the file is not valid " + fmt.Sprint(wide), "save it as UTF-8"})
			return "", false
		}
	}
	text := strings.TrimSuffix(string(data), dosEndOfFile)
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	// Files that were joined have a mark at the start of each part.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")

	var clean strings.Builder
	clean.Grow(len(text))
	for offset, c := range text {
		switch {
		case c < ' ' && c != '\n' && c != '\t':
			r.add(positionIn(text, offset), nil, &fault{
				fmt.Sprintf("the file holds the control character %U", c),
				"remove it, and make sure that this is a text file in one encoding",
			})
			return "", false
		// The parser refuses most of these, and takes the others for line ends, which editors do not.
		case c >= 0x7f && c <= 0x9f, c == '\u2028', c == '\u2029', c == 0xfffe, c == 0xffff:
			c = unreadable
		}
		clean.WriteRune(c)
	}
	return clean.String(), true
}

func positionIn(text string, offset int) position {
	before := text[:offset]
	lineStart := strings.LastIndexByte(before, '\n') + 1
	return position{strings.Count(before, "\n") + 1, utf8.RuneCountInString(before[lineStart:]) + 1}
}

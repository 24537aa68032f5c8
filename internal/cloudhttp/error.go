package cloudhttp

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

const longestMessage = 400

// Error is an answer that is no success.
type Error struct {
	Method, Path string
	Status       int
	// Message is the cloud's own words, on one line.
	Message string
	// FromAPI is set if the body is JSON. Anything else may come from a proxy on the way, and proves nothing.
	FromAPI    bool
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s %s: %d %s", e.Method, e.Path, e.Status, http.StatusText(e.Status)))
	if e.Message != "" {
		text += ": " + e.Message
	}
	if e.RetryAfter > 0 {
		text += "; it asks to be left alone for " + e.RetryAfter.Round(time.Second).String()
	}
	return text
}

// HasStatus reports whether the API itself answered with the status.
func HasStatus(err error, status int) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.FromAPI && answer.Status == status
}

var markup = regexp.MustCompile(`(?is)<(script|style|head)\b.*?</(script|style|head)>|<[^>]*>`)

// wordsOf finds the message in a body of any kind.
func wordsOf(body []byte, secrets []string) string {
	text := string(body)
	if !json.Valid(body) {
		text = html.UnescapeString(markup.ReplaceAllString(text, " "))
	} else if message := messageOf(body); message != "" {
		text = message
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[credential]")
		}
	}
	return Words(text)
}

// Words puts a cloud's text on one short line, and leaves nothing in it that could steer a terminal.
func Words(text string) string {
	text = strings.ToValidUTF8(text, " ")
	words := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }), " "))
	if len(words) > longestMessage {
		words = append(words[:longestMessage], '…')
	}
	return string(words)
}

// messageOf also looks one level down, where some APIs put it under the name of the fault.
func messageOf(body []byte) string {
	type usual struct{ Detail, Message, Faultstring string }
	var (
		flat   usual
		nested map[string]usual
	)
	if json.Unmarshal(body, &nested) == nil && len(nested) == 1 {
		flat = slices.Collect(maps.Values(nested))[0]
	} else if json.Unmarshal(body, &flat) != nil {
		return ""
	}
	return strings.TrimSpace(flat.Detail + " " + flat.Message + " " + flat.Faultstring)
}

// outcome says what a failed request may have done.
type outcome int

const (
	// refused will be refused again.
	refused outcome = iota
	// unheard had no effect, and may succeed later.
	unheard
	// unavailable most likely had none.
	unavailable
	// unclear may have had its effect, or may yet have it.
	unclear
)

// lostError is a request that got no whole answer.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func outcomeOf(err error) outcome {
	if answer, ok := errors.AsType[*Error](err); ok {
		switch {
		case answer.Status == http.StatusTooManyRequests:
			return unheard
		case answer.Status == http.StatusServiceUnavailable:
			return unavailable
		case answer.Status == http.StatusNotImplemented:
		case answer.Status >= http.StatusInternalServerError || answer.Status == http.StatusRequestTimeout:
			return unclear
		}
		return refused
	}
	if _, lost := errors.AsType[lostError](err); !lost {
		return refused
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return unheard
	}
	return unclear
}

package spec

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxNameLength   = 63
	maxDomainLength = 253

	dnsLabel  = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	labelWord = `[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?`
	labelRule = "letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
)

var (
	nameSyntax  = regexp.MustCompile(`^` + dnsLabel + `$`)
	labelSyntax = regexp.MustCompile(`^` + labelWord + `$`)
	// urlSyntax leaves out all that could end a word in a shell or an apt source.
	urlSyntax = regexp.MustCompile(`^https?://[-A-Za-z0-9._~:/%+=,@\[\]]+$`)
)

func isName(text string) bool { return len(text) <= maxNameLength && nameSyntax.MatchString(text) }

func isLabelWord(text string) bool {
	return len(text) <= maxNameLength && labelSyntax.MatchString(text)
}

func isDomain(text string) bool {
	if len(text) > maxDomainLength {
		return false
	}
	for part := range strings.SplitSeq(text, ".") {
		if !isName(part) {
			return false
		}
	}
	return true
}

func nameFault(noun, name string) *fault {
	if isName(name) {
		return nil
	}
	remedy := fmt.Sprintf("use 1 to %d lower-case letters, digits and hyphens, with no hyphen first or last", maxNameLength)
	if fixed := strings.NewReplacer("_", "-", ".", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(name))); isName(fixed) {
		remedy = "use lower-case letters, digits and hyphens, as in " + quote(fixed)
	}
	return &fault{quote(name) + " is not a valid " + noun, remedy}
}

func labelKeyFault(noun, key string) *fault {
	prefix, name, prefixed := strings.Cut(key, "/")
	if prefixed && isDomain(prefix) && isLabelWord(name) || isLabelWord(key) {
		return nil
	}
	return &fault{
		quote(key) + " is not a valid " + noun,
		fmt.Sprintf("use 1 to %d %s, after an optional lower-case prefix such as example.com/", maxNameLength, labelRule),
	}
}

func labelValueFault(noun, value string) *fault {
	if value == "" || isLabelWord(value) {
		return nil
	}
	return &fault{quote(value) + " is not a valid " + noun, fmt.Sprintf("use at most %d %s", maxNameLength, labelRule)}
}

// mirrorFault checks an optional base URL. It never quotes the text, which may hold a password or a token.
func mirrorFault(text string) *fault {
	if text == "" {
		return nil
	}
	parsed, err := url.Parse(text)
	if err == nil && parsed.User != nil {
		return &fault{"the URL holds a user name or password", "take them out: the spec is stored in the cluster and must hold no secret"}
	}
	if err != nil || !urlSyntax.MatchString(text) || parsed.Hostname() == "" || !isPort(parsed.Port()) {
		return &fault{
			"this is not a plain http or https URL",
			"write it as https://HOST[:PORT][/PATH], with no query or fragment and with special characters percent-encoded",
		}
	}
	return nil
}

func isPort(optional string) bool {
	port, err := strconv.ParseUint(optional, 10, 16)
	return optional == "" || err == nil && port > 0
}

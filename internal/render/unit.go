package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

const firewallUnit = "atoll-firewall"

// service is a long-running unit. Units are ordered but never require one
// another, so that restarting one leaves the rest alone.
type service struct {
	name        string
	description string
	after       []string
	// awaitAPI is the loopback port of an API to wait for. Without it the
	// program starts too early and sits out its own back-off.
	awaitAPI int
	command  []string
	// settings are further lines of the [Service] section.
	settings []string
	// reads lists the files that the unit reads but its command does not name.
	reads []string
}

func (b *builder) service(s service) {
	var text strings.Builder
	fmt.Fprintf(&text, "[Unit]\nDescription=%s\nAfter=network.target %s.service", s.description, firewallUnit)
	for _, name := range s.after {
		fmt.Fprintf(&text, " %s.service", name)
	}
	text.WriteString("\nStartLimitIntervalSec=0\n\n[Service]\n")
	if s.awaitAPI != 0 {
		fmt.Fprintf(&text, "ExecStartPre=-%s await-api %d\n", nodedoc.AgentPath, s.awaitAPI)
	}
	words := make([]string, len(s.command))
	for i, word := range s.command {
		words[i] = unitWord(word)
	}
	fmt.Fprintf(&text, "ExecStart=%s\nRestart=always\nRestartSec=1\n", strings.Join(words, " \\\n  "))
	for _, line := range s.settings {
		text.WriteString(line + "\n")
	}
	text.WriteString("\n[Install]\nWantedBy=multi-user.target\n")
	b.Document.Units = append(b.Document.Units, nodedoc.Unit{Name: s.name, Text: text.String(), Inputs: b.inputs(s)})
}

// inputs finds the document's files that a service runs, names in a flag, or reads.
func (b *builder) inputs(s service) []string {
	named := slices.Clone(s.reads)
	for _, word := range s.command {
		named = append(named, word[strings.IndexByte(word, '=')+1:])
	}
	var inputs []string
	for _, file := range b.Document.Files {
		if slices.Contains(named, file.Path) {
			inputs = append(inputs, file.Path)
		}
	}
	return inputs
}

// unitWord quotes one argument of ExecStart, so that systemd expands and splits nothing.
func unitWord(word string) string {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_=/.,:", r)
	}
	if word != "" && !strings.ContainsFunc(word, func(r rune) bool { return !plain(r) }) {
		return word
	}
	var quoted strings.Builder
	quoted.WriteByte('"')
	for _, c := range []byte(word) {
		switch {
		case c == '%' || c == '$':
			quoted.Write([]byte{c, c})
		case c == '"' || c == '\\' || c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\x%02x`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	return quoted.String() + `"`
}

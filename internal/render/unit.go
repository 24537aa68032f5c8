package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
)

const firewallUnit = "atoll-firewall"

// service is a long-running unit. Units are ordered but never require one
// another, so that restarting one leaves the rest alone.
type service struct {
	name        string
	description string
	after       []string
	// guarded keeps a program that opens a port from starting with no firewall, which not every cloud has.
	guarded bool
	// awaitAPI is the loopback port of an API to wait for. Without it the
	// program starts too early and sits out its own back-off.
	awaitAPI int
	command  []string
	// flags are the user's, and come last so that they win.
	flags  spec.FlagSet
	health string
	// settings are further lines of the [Service] section.
	settings []string
	// reads lists the files that the unit reads but its command does not name.
	reads []string
	// watches is a file that the program reads again by itself, so that its change restarts nothing.
	watches string
}

func (b *builder) service(s service) {
	var text strings.Builder
	text.Grow(1024)
	fmt.Fprintf(&text, "[Unit]\nDescription=%s\nAfter=network.target %s.service", s.description, firewallUnit)
	for _, name := range s.after {
		fmt.Fprintf(&text, " %s.service", name)
	}
	text.WriteString("\nStartLimitIntervalSec=0\n\n[Service]\n")
	if s.guarded {
		text.WriteString("ExecStartPre=/bin/sh -c 'exec /usr/sbin/nft --terse list chain inet atoll egress >/dev/null'\n")
	}
	if s.awaitAPI != 0 {
		fmt.Fprintf(&text, "ExecStartPre=-%s await-api %d\n", nodedoc.AgentPath, s.awaitAPI)
	}
	words := slices.Concat(s.command, s.flags.Arguments())
	for i, word := range words {
		words[i] = unitWord(word)
	}
	fmt.Fprintf(&text, "ExecStart=%s\nRestart=always\nRestartSec=1\n", strings.Join(words, " \\\n  "))
	for _, line := range s.settings {
		text.WriteString(line + "\n")
	}
	text.WriteString("\n[Install]\nWantedBy=multi-user.target\n")
	b.Document.Units = append(b.Document.Units, nodedoc.Unit{Name: s.name, Text: text.String(), Inputs: b.inputs(s), Health: s.health})
}

// inputs finds the document's files that a service runs, names in a flag, or reads.
func (b *builder) inputs(s service) []string {
	named := slices.Clone(s.reads)
	for _, word := range s.command {
		if value := word[strings.IndexByte(word, '=')+1:]; strings.HasPrefix(value, "/") {
			named = append(named, value)
		}
	}
	var inputs []string
	for _, file := range b.Document.Files {
		if slices.Contains(named, file.Path) && file.Path != s.watches {
			inputs = append(inputs, file.Path)
		}
	}
	return inputs
}

// unitWord quotes one argument of ExecStart, so that systemd expands and splits nothing.
func unitWord(word string) string {
	if word != "" && !strings.ContainsFunc(word, special) {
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

func special(r rune) bool {
	// The first range is , - . / and the digits, and ends with the colon.
	plain := r >= ',' && r <= ':' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r == '_' || r == '='
	return !plain
}

package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func understandsEscapes(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }

// palette colours text if it is true.
type palette bool

func paletteFor(file *os.File) palette {
	return palette(understandsEscapes(file) && os.Getenv("NO_COLOR") == "")
}

func (p palette) paint(code, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (p palette) bold(text string) string   { return p.paint("1", text) }
func (p palette) dim(text string) string    { return p.paint("2", text) }
func (p palette) red(text string) string    { return p.paint("31", text) }
func (p palette) green(text string) string  { return p.paint("32", text) }
func (p palette) yellow(text string) string { return p.paint("33", text) }

// printable keeps text from machines and clouds from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func indent(text, by string) string { return strings.ReplaceAll(printable(text), "\n", "\n"+by) }

func printTable(out io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, printable(strings.Join(row, "\t")))
	}
	table.Flush()
}

// confirm asks on a terminal, and refuses without one.
func (a *app) confirm(ctx context.Context, question string, accepted ...string) error {
	if !isTerminal(a.in) || !isTerminal(a.log) {
		return errors.New("there is no terminal to ask on, so nothing was changed; pass --yes to go ahead")
	}
	fmt.Fprint(a.log, "\n", question, " ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.in).ReadString('\n')
		answers <- strings.TrimSpace(line)
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.log)
	case answer := <-answers:
		for _, word := range accepted {
			if strings.EqualFold(answer, word) {
				return nil
			}
		}
	}
	return errors.New("not confirmed, so nothing was changed")
}

// askSecret reads a line that is not shown.
func (a *app) askSecret(prompt string) (string, error) {
	a.asking.Lock()
	defer a.asking.Unlock()
	fmt.Fprint(a.log, prompt)
	defer fmt.Fprintln(a.log)
	answer, err := term.ReadPassword(int(a.in.Fd()))
	return string(answer), err
}

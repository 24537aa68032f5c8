package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

const (
	redrawEvery = 100 * time.Millisecond
	// countEvery limits the plain lines that differ from the one before only in their numbers.
	countEvery = 5 * time.Second
)

type lineState int

const (
	working lineState = iota
	waiting
	done
	failed
)

type line struct {
	state lineState
	text  string
}

type row struct {
	name string
	line
	// printed is when the row was last written as a plain line.
	printed time.Time
}

// board shows progress: on a terminal a live line for each name, and otherwise a
// plain line for each change. It is safe for concurrent use.
type board struct {
	out     *os.File
	live    bool
	started time.Time
	stop    func()

	mu     sync.Mutex
	rows   []*row
	byName map[string]*row
	// drawn counts the lines on screen that the next drawing replaces.
	drawn int
}

func newBoard(out *os.File) *board {
	b := &board{out: out, live: understandsEscapes(out), started: time.Now(), byName: map[string]*row{}, stop: func() {}}
	if !b.live {
		return b
	}
	closing := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks := time.Tick(redrawEvery); ; {
			select {
			case <-ticks:
				b.draw()
			case <-closing:
				b.draw()
				return
			}
		}
	})
	b.stop = func() {
		close(closing)
		drawing.Wait()
	}
	return b
}

func (b *board) close() { b.stop() }

func (b *board) set(name string, l line) {
	l.text, _, _ = strings.Cut(printable(l.text), "\n")
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.byName[name]
	if r == nil {
		r = &row{name: name}
		b.rows, b.byName[name] = append(b.rows, r), r
	}
	before := r.line
	r.line = l
	if b.live || before == l || (withoutDigits(before.text) == withoutDigits(l.text) && time.Since(r.printed) < countEvery) {
		return
	}
	r.printed = time.Now()
	fmt.Fprintf(b.out, "[%5.1fs] %s: %s\n", time.Since(b.started).Seconds(), name, l.text)
}

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}

func (b *board) draw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	width, height, err := term.GetSize(int(b.out.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	// The cursor cannot go back to lines that have scrolled away, so what is unfinished comes first.
	rows, hidden := b.rows, 0
	if room := max(height-3, 1); len(rows) > room {
		rows = slices.Clone(rows)
		slices.SortStableFunc(rows, func(x, y *row) int { return boolToInt(x.state == done) - boolToInt(y.state == done) })
		rows, hidden = rows[:room], len(rows)-room
	}
	nameWidth := 0
	for _, r := range rows {
		nameWidth = max(nameWidth, len(r.name))
	}
	var screen strings.Builder
	if b.drawn > 0 {
		fmt.Fprintf(&screen, "\r\x1b[%dA", b.drawn)
	}
	for _, r := range rows {
		text := []rune(fmt.Sprintf("%-*s  %s", nameWidth, r.name, r.text))
		fmt.Fprintf(&screen, "%s %s\x1b[K\n", b.mark(r.state), string(text[:min(len(text), max(width-3, 1))]))
	}
	if b.drawn = len(rows); hidden > 0 {
		fmt.Fprintf(&screen, "  and %d more\x1b[K\n", hidden)
		b.drawn++
	}
	fmt.Fprint(b.out, screen.String(), "\x1b[J")
}

func (b *board) mark(state lineState) string {
	colours, spinner := paletteFor(b.out), []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	switch state {
	case done:
		return colours.green("✓")
	case failed:
		return colours.red("✗")
	case waiting:
		return colours.dim("…")
	}
	return colours.yellow(string(spinner[int(time.Since(b.started)/redrawEvery)%len(spinner)]))
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

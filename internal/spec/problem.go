package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is one thing that is wrong with a spec. Line and Column count
// characters from 1. Path is empty for a problem of the whole file.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	Path   string `json:"path"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// String is one line: file:line:column: path: cause; remedy.
func (p Problem) String() string {
	where := fmt.Sprintf("%s:%d:%d: ", p.File, p.Line, p.Column)
	if p.Path != "" {
		where += p.Path + ": "
	}
	return where + p.Cause + "; " + p.Remedy
}

// Problems is all that is wrong with a spec, sorted by position. After the
// first hundred, one last entry says that there are more.
type Problems []Problem

// Error has a line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// fault is a problem that has no position yet. A nil fault means that all is well.
type fault struct{ cause, remedy string }

func (f *fault) Error() string { return f.cause + "; " + f.remedy }

type position struct{ line, column int }

func startOfFile() position { return position{1, 1} }

func (p position) String() string { return fmt.Sprintf("line %d, column %d", p.line, p.column) }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.line, other.line), cmp.Compare(p.column, other.column))
}

const (
	maxShownProblems = 100
	// maxFoundProblems bounds the work that a hostile file can cause.
	maxFoundProblems = 2000
)

// report collects the problems of one file.
type report struct {
	file     string
	problems Problems
	found    int
	seen     map[finding]bool
}

// finding identifies a problem whatever its path, so that a mistake under an
// anchor is told once and not for every alias.
type finding struct {
	position
	cause string
}

func newReport(file string) *report { return &report{file: file, seen: map[finding]bool{}} }

func (r *report) full() bool { return r.found >= maxFoundProblems }

// add records wrong, if it is not nil. The place gives only the path, and may be nil.
func (r *report) add(where position, at *place, wrong *fault) {
	if wrong == nil || r.full() {
		return
	}
	r.found++
	if key := (finding{where, wrong.cause}); !r.seen[key] {
		r.seen[key] = true
		r.problems = append(r.problems, Problem{r.file, where.line, where.column, at.path(), wrong.cause, wrong.remedy})
	}
}

// refuse records wrong, if it is not nil, against a value that was usable so
// far, and marks the value so that nothing else is said about it.
func (r *report) refuse(at *place, wrong *fault) {
	if wrong != nil && at.usable() {
		r.add(at.value, at, wrong)
		at.failed = true
	}
}

func (r *report) sorted() Problems {
	problems := r.problems
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return position{a.Line, a.Column}.compare(position{b.Line, b.Column})
	})
	if len(problems) <= maxShownProblems && !r.full() {
		return problems
	}
	shown := min(len(problems), maxShownProblems)
	next := problems[min(shown, len(problems)-1)]
	return append(problems[:shown], Problem{
		File: r.file, Line: next.Line, Column: next.Column,
		Cause: "there are too many problems to list", Remedy: "fix those above and run the command again",
	})
}

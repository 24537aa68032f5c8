package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/atoll-project/atoll/internal/plan"
)

// printPlan groups the steps: the cluster's first, then each machine's, in the order of their first step.
func printPlan(out *os.File, p plan.Plan) {
	if p.Refused() {
		return
	}
	colours := paletteFor(out)
	defer func() {
		for _, warning := range p.Warnings {
			fmt.Fprintln(out, colours.red("Warning:"), warning+".")
		}
	}()
	if p.Empty() {
		fmt.Fprintln(out, "Nothing to do.")
		return
	}
	const cluster = "Cluster"
	titles, groups := []string{cluster}, map[string][]plan.Header{}
	for _, step := range p.Steps {
		title := cluster
		if step.Machine() != "" {
			if title = "Machine " + step.Name; groups[title] == nil {
				titles = append(titles, title)
			}
		}
		groups[title] = append(groups[title], step)
	}
	for _, title := range titles {
		if steps := groups[title]; len(steps) > 0 {
			fmt.Fprintln(out, colours.bold(title))
			printSteps(out, colours, steps)
		}
	}
	printHolds(out, p.Held)
	fmt.Fprintln(out, "\n"+summary(p))
}

func stepLabel(step plan.Header) string {
	if step.Machine() != "" {
		return string(step.Kind)
	}
	return string(step.Kind) + " " + step.Name
}

func printSteps(out *os.File, colours palette, steps []plan.Header) {
	width := len(plan.KindSoftware)
	for _, step := range steps {
		width = max(width, len(stepLabel(step)))
	}
	for _, step := range steps {
		label := fmt.Sprintf("%-*s", width, stepLabel(step))
		switch step.Action {
		case plan.Create:
			label = colours.green("+ " + label)
		case plan.Delete:
			label = colours.red("- " + label)
		default:
			label = colours.yellow("~ " + label)
		}
		fmt.Fprintf(out, "  %s  %s%s\n", label, printable(step.Reason), warning(colours, step))
		for _, detail := range details(step) {
			fmt.Fprintf(out, "    %*s  %s\n", width, "", colours.dim(printable(detail)))
		}
	}
}

func warning(colours palette, step plan.Header) string {
	switch {
	case step.Destructive:
		return " " + colours.red("[destructive]")
	case step.Disruption != plan.None:
		return " " + colours.yellow("["+string(step.Disruption)+"]")
	}
	return ""
}

// details shows a new machine in one line, and otherwise only what changes.
func details(step plan.Header) []string {
	var lines []string
	for _, c := range step.Changes {
		switch {
		case step.Action == plan.Create:
			lines = append(lines, c.Path+" "+c.To)
		case c.From == "":
			lines = append(lines, "+ "+c.Path+": "+c.To)
		case c.To == "":
			lines = append(lines, "- "+c.Path)
		default:
			lines = append(lines, "~ "+c.Path+": "+c.From+" → "+c.To)
		}
	}
	switch {
	case step.Action != plan.Create:
		return lines
	case step.Kind == plan.KindMachine:
		return []string{strings.Join(lines, ", ")}
	}
	return nil
}

func printHolds(out *os.File, holds []plan.Hold) {
	colours := paletteFor(out)
	if len(holds) > 0 {
		fmt.Fprintln(out, colours.bold("Held"))
	}
	for _, hold := range holds {
		fmt.Fprintf(out, "  %s  %s\n", colours.yellow("! "+string(hold.Kind)+" "+hold.Name), indent(hold.Reason, "      "))
	}
}

func summary(p plan.Plan) string {
	counts := map[plan.Action]int{}
	for _, step := range p.Steps {
		counts[step.Action]++
	}
	text := fmt.Sprintf("%d to create, %d to update, %d to delete", counts[plan.Create], counts[plan.Update], counts[plan.Delete])
	if len(p.Held) > 0 {
		text += fmt.Sprintf(", %d held", len(p.Held))
	}
	return text + "."
}

package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/atoll-project/atoll/internal/spec"
)

func TestEncodingsAndLineEndsKeepMeaningAndPositions(t *testing.T) {
	want := mustParse(t, base)
	for _, enc := range []encoding.Encoding{
		unicode.UTF8,
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	} {
		for _, mark := range []string{"", "\uFEFF"} {
			for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
				t.Run(fmt.Sprintf("%s %+q %q", enc, mark, lineEnd), func(t *testing.T) {
					save := func(text string) string {
						saved, err := enc.NewEncoder().String(mark + strings.ReplaceAll(text, "\n", lineEnd))
						if err != nil {
							t.Fatal(err)
						}
						return saved
					}
					if d := diff(want, mustParse(t, save("# Zürich 🏝\n"+base))); d != "" {
						t.Error(d)
					}
					runRefusals(t, refused("positions", save(edit("atoll/v1", "v1", "count: 2", "count: x")), "1:13: apiVersion|", "16:12: pools.workers.count|"))
				})
			}
		}
	}
}

func TestHarmlessOddities(t *testing.T) {
	want := mustParse(t, base)
	for name, text := range map[string]string{
		"Windows-1252 in comments":   "# Z\xfcrich \x93quoted\x94 \x85 name: x\n" + edit("demo", "demo # caf\xe9"),
		"lookalikes in comments":     "# “a”\u00a0b\u2028name: x\u0085kind: y\n" + base,
		"tabs as separators":         edit("name: demo", "name:\tdemo\t# a", "pools:", "pools:\t"),
		"tabs on blank lines":        edit("pools:", "\t\n\t# a comment\npools:\n\t"),
		"spaces and tabs when blank": edit("pools:", "  \t\npools:\n  \t# a comment", "count: 1", "count: 1\n  \t"),
		"no final line end":          strings.TrimSpace(base),
		"DOS end of file":            base + "\x1a",
		"empty documents":            "---\n---\n# a comment\n---\n" + base + "---\n# another\n...\n---\n",
		"end marker":                 base + "...\n",
		"joined files":               "\uFEFF# a header\n\uFEFF" + base,
		"YAML 1.2 directive":         "%YAML 1.2\n---\n" + base,
		"indented throughout":        "  " + strings.ReplaceAll(base, "\n", "\n  "),
		"exactly 1 MiB":              base + "#" + strings.Repeat(",", 1<<20-len(base)-1),
	} {
		t.Run(name, func(t *testing.T) {
			if d := diff(want, mustParse(t, text)); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestUnreadableInput(t *testing.T) {
	runRefusals(t,
		refused("empty", "", "1:1|atoll init"),
		refused("only comments", "# a\n---\n", "1:1|holds no spec"),
		refused("second document", edit("demo", "Demo")+"---\n"+base, "3:7: name|not a valid", "18:1|second YAML document"),
		refused("split document", edit("pools:", "---\npools:"), "10:1|second YAML document"),
		refused("control character", edit("demo", "dé\x07mo"), "3:9|U+0007"),
		refused("Latin-1 in a value", edit("demo", "d\xe9mo"), "3:8: name|save the file as UTF-8"),
		refused("tab", edit("  version", "\tversion"), "5:1|tab"),
		refused("tab after a value", edit("    count: 2", "  \tcount: 2"), "16:3|tab"),
		refused("no-break indentation", edit("  version", "\u00a0\u00a0version"), "5:1|U+00A0"),
		refused("no-break after a colon", edit("name: ", "name:\u00a0"), "3:6|U+00A0"),
		refused("no-break after a value", edit("count: 2", "count: 2\u00a0"), "16:13: pools.workers.count|plain space"),
		refused("no-break on the first line", edit("apiVersion: ", "apiVersion:\u00a0", "kind", "\nkind"), "1:12|U+00A0"),
		refused("full-width colon", edit("name: ", "name："), "3:5|plain :"),
		refused("code fence", "```yaml\n"+base+"```\n", "1:1|Markdown"),
		refused("zero width", edit("demo", "de\u200bmo"), "3:9: name|invisible"),
		refused("smart quotes", edit("1.34.3", "“1.34”"), "5:12: kubernetes.version|typographic quote"),
		refused("dash", edit("control-plane", "control–plane"), "12:18: pools.control.role|typographic dash"),
		refused("open quote", edit("demo", `"demo`), "3:7|never closed"),
		refused("open bracket", base+"    zones: [a, b\n    size: small\n", "17:12|[ is not closed"),
		refused("open brace", edit("local: {}", "local: {mtu: 1400"), "8:12|{ is not closed"),
		refused("no colon", edit("name: demo", "name demo"), "3:1|colon"),
		refused("indented too far", edit("    count: 2", "     count: 2"), "16:11|indentation"),
		refused("indented too little", edit("    count: 2", "   count: 2"), "16:4|starts at line 10, column 3"),
		refused("reserved character", edit("demo", "@demo"), "3:7|cannot start"),
		refused("bad escape", edit("demo", `"a\qb"`), "3:9|unknown escape"),
		refused("unknown anchor", edit("count: 2", "count: *two"), `16:12|"&two"`),
		refused("cycle", base+"x-a: &a [*a]\n", "17:10|contains it"),
		refused("merge cycle", edit("workers:", "workers: &w")+"    <<: *w\n", "17:9|contains it"),
	)
}

type hostile struct{ text, want string }

// hostileInputs fill up to 1 MiB with what makes YAML readers slow or large.
func hostileInputs() map[string]hostile {
	const size = 1<<20 - 1024
	fill := func(part string) string { return strings.Repeat(part, size/len(part)) }
	numbered := func(format string, count int) string {
		var out strings.Builder
		for i := 1; i <= count && out.Len() < size-200; i++ {
			out.WriteString(strings.NewReplacer("$i", fmt.Sprint(i), "$p", fmt.Sprint(i-1)).Replace(format))
		}
		return out.String()
	}
	const many, crowded = "keys and values", "too many problems"
	return map[string]hostile{
		"too large":              {base + fill("#") + fill("#"), "larger than 1 MiB"},
		"flow nesting":           {fill("["), many},
		"closed nesting":         {strings.Repeat("[", 9000) + strings.Repeat("]", 9000), "levels deep"},
		"parser's nesting":       {strings.Repeat("{a: ", 40000), "levels deep"},
		"block nesting":          {strings.Repeat("- ", 90000), "levels deep"},
		"repeated nesting":       {strings.Repeat("- "+strings.Repeat("[", 9000)+strings.Repeat("]", 9000)+"\n", 11), "levels deep"},
		"alias nesting":          {"x-0: &a0 {}\n" + numbered("x-$i: &a$i {<<: *a$p}\n", 100), "levels deep"},
		"long list":              {"[" + fill("a,") + "]", many},
		"bare keys":              {"{" + strings.Repeat("a,", 99000) + "}", many},
		"hidden list":            {"['\n#'," + fill("a,") + "]", many},
		"many keys":              {numbered("$i:\n", size), many},
		"unknown keys":           {numbered("kubernetes$i: 1\n", 49000), crowded},
		"duplicate keys":         {strings.Repeat("name: a\n", 49000), crowded},
		"empty pools":            {base + numbered("  p$i:\n", 4900), crowded},
		"too many pools":         {base + numbered("  p$i:\n", 49000), "more than 5000 entries"},
		"many providers":         {edit("pools:", numbered("  p$i: {local: }\n", 4900)+"pools:") + numbered("  p$i: {provider: q$i, count: 0}\n", 4900), crowded},
		"many valid pools":       {base + numbered("  p$i: {provider: here, count: 0}\n", 4900), "the pools need 4905"},
		"many zones":             {base + "    zones: [" + numbered("z$i,", 99000) + "z1]\n", "given twice"},
		"billion laughs":         {"x-0: &a0 [a]\n" + numbered("x-$i: &a$i [*a$p,*a$p,*a$p,*a$p,*a$p,*a$p,*a$p,*a$p,*a$p]\n", 30), "aliases expand"},
		"merge laughs":           {"x-0: &a0 {}\n" + numbered("x-$i: &a$i {<<: [*a$p,*a$p,*a$p,*a$p]}\n", 20), "aliases expand"},
		"long aliased":           {"x-a: &a " + strings.Repeat("a", size/2) + "\nx-b: [" + strings.Repeat("*a,", 90000) + "]", "aliases expand"},
		"long value":             {edit("demo", fill("a")), "not a valid cluster name"},
		"long number":            {edit("count: 2", "count: "+fill("9")), "too high"},
		"long key":               {base + "? " + fill("k.") + "\n", "unknown field"},
		"long pool name":         {base + "  ? " + strings.Repeat("k", size/2) + "\n  : {" + numbered("k$i,", 40000) + "}\n", crowded},
		"open quote":             {`a: "` + fill("a\n"), "never closed"},
		"comments":               {fill("#\n"), "holds no spec"},
		"spaced comments":        {"a:\n" + fill(" #\n\n#\n") + "b:\n", "unknown field"},
		"comments between":       {strings.Repeat("- a #\n#\n\n", 99000), "found a list"},
		"comments in flow":       {"[" + strings.Repeat("[a, #\n#\n\n", 9000), "invalid YAML"},
		"comments unroll":        {strings.Repeat("- ", 9000) + "a\n" + strings.Repeat(" #\n\n#\n\n", 140000) + "- b\n", "too many comments"},
		"comments unroll less":   {strings.Repeat("- ", 17) + "a\n" + strings.Repeat(" #\n\n#\n\n", 140000) + "- b\n", "found a list"},
		"comments after a block": {"- |\n a\n" + strings.Repeat("- ", 17) + "a\n" + strings.Repeat(" #\n\n#\n\n", 140000) + "- b\n", "found a list"},
		"blank lines":            {fill("\n"), "holds no spec"},
		"documents":              {fill("---\n"), "YAML documents"},
		"end markers":            {"a: 1\n" + fill("...\n"), "unknown field"},
		"anchors":                {fill("&a "), "invalid YAML"},
		"directives":             {numbered("%TAG !$i! a\n", size), "%TAG"},
		"invalid bytes":          {fill("\xe9"), "UTF-8"},
	}
}

func TestHostileInputIsRefusedBriefly(t *testing.T) {
	for name, input := range hostileInputs() {
		t.Run(name, func(t *testing.T) {
			problems := problemsOf(t, input.text)
			message := problems.Error()
			if !strings.Contains(message, input.want) || len(problems) > 101 || len(message) > 40_000 {
				t.Errorf("want %q; got %d problems in %d bytes:\n%.400s", input.want, len(problems), len(message), message)
			}
		})
	}
}

func BenchmarkHostileInput(b *testing.B) {
	for name, input := range hostileInputs() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := spec.Parse("c.yaml", []byte(input.text)); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

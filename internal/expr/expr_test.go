package expr

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

const sample = `{"ref":"main","n":3,"f":1.5,"nil":null,"s":"SECRET","a.b*":1,"\u00e9":"\u00e8","dup":1,"dup":2,
	"odd":9007199254740993,"even":9007199254740992,"max":18446744073709551615,"min":-9223372036854775808,
	"huge":100000000000000000000,"huge2":100000000000000000001,"inf":1e999,"nul":"a\u0000","empty":[],
	"list":[1,"x",{"k":[true]}],"o":{"b":1,"a":2},"same":{"a":2.0,"b":1},"type":"inner"}`

func message(body string, headers ...string) *Input {
	return &Input{Type: "push", Body: []byte(body), Headers: func(yield func(string, string) bool) {
		for i := 0; i < len(headers); i += 2 {
			if !yield(headers[i], headers[i+1]) {
				return
			}
		}
	}}
}

func wantError(t *testing.T, text string, err error, part string) {
	t.Helper()
	if err == nil {
		t.Errorf("%.80s: no error, want %q", text, part)
		return
	}
	got := err.Error()
	if !strings.Contains(got, part) {
		t.Errorf("%.80s: error %q lacks %q", text, got, part)
	}
	if len(got) > 300 || !utf8.ValidString(got) || strings.ContainsAny(got, "\x00\n") {
		t.Errorf("%.80s: error %q is not one short line", text, got)
	}
}

func TestFiltersGiveTheirAnswerAndItsNegation(t *testing.T) {
	in := message(sample, "X-Event", "a", "X-Event", "b")
	for _, text := range []string{
		`type != "push" || body.ref == "main"`,
		`type.startsWith("pu") && body.type == "inner" && type(type) == string`,
		`type(body.n) == int && type(body.o) == map && type(body.list) == list && type(body.huge) != int`,
		`[1].all(type, type == 1) && optional.of(1).optMap(type, type + 1).value() == 2`,
		`headers["x-EVENT"] == "a, b" && "X-Event" in headers && !headers[?"no"].hasValue()`,
		`has(body.nil) && body.nil == null && !has(body.no) && has(body.huge)`,
		`body.?no.?more.orValue(7) == 7 && body.?nil.?x.orValue(7) == 7 && body.?no.or(body.?n).value() == 3`,
		`body["a.b*"] == 1 && body["é"] == "è" && body.dup == 2`,
		`body.n > 2.5 && body.f < 2 && body.n == 3.0 && 1 < 1.5`,
		`body.odd != body.even && body.odd > body.even && body.odd == 9007199254740993`,
		`body.odd in [9007199254740993] && !(body.odd in [body.even, 9007199254740992.0])`,
		`body.odd in {9007199254740993: 1} && !(body.odd in {9007199254740992: 1})`,
		`body.odd > 9007199254740992.0 && 9007199254740992.0 < body.odd && body.even == 9007199254740992.0`,
		`body.max == 18446744073709551615u && body.max > body.odd && body.min == -9223372036854775808`,
		`body.huge != body.huge2 && body.huge == body.huge && body.huge == 1e20 && body.huge2 != 1e20`,
		`body.o == body.same && body.o == {"a": 2, "b": 1} && body.o != {"a": 2} && body.o != body.list`,
		`body.list[2].k[0] && "x" in body.list && size(body.list + [1]) == 4 && body.list[body.o.b] == "x"`,
		`body.o.map(k, k) == ["a", "b"] && body.o.exists_one(k, body.o[k] == 1) && body.empty.all(x, false)`,
		`body.ref.matches("^m") && !matches(body.ref, "x") && {true: true}[body.ref.matches("n$")]`,
		`body.ref.matches("(?i)^[A-Zぁ-ん]{2,9}$") && body.ref.matches(r"^x|\Qain") && !body.ref.matches("^ain")`,
		`body.ref.upperAscii().replace("A", "-").split("-").join("+") == "M+IN" && "%s".format([body.o]) == "{a: 2, b: 1}"`,
		`timestamp(body.n).getHours("+01:00") == 1 && (body.n > 1 ? body.o : body.list).a == 2`,
	} {
		for text, want := range map[string]bool{text: true, "!(" + text + ")": false} {
			if err := CheckFilter(text); err != nil {
				t.Errorf("%s: %v", text, err)
			} else if got, err := Filter(text, in); got != want || err != nil {
				t.Errorf("%s = %v, %v", text, got, err)
			}
		}
	}
}

func TestErrorsNameTheCauseAndQuoteNothingFromTheBody(t *testing.T) {
	for text, part := range map[string]string{
		`body.o.gone == 1`:                  `no field "gone"; guard it with has() or ?.`,
		`body.nil.id == 1`:                  `no field "id"`,
		`headers["X-No"] == ""`:             `no field "X-No"`,
		`body.o[body.s] == 1`:               "no field or item under the key",
		`body.list[body.n] == 1`:            "no item at that index",
		`body.list[body.s] == 1`:            "wrong type",
		`body.s`:                            "gave string",
		`body.s && true`:                    "wrong type",
		`body.s.all(x, true)`:               "need a list or a map",
		`body.s > 1`:                        "operator > does not apply to (string, int)",
		`body.nil.startsWith("a")`:          "startsWith() does not apply to (null, string)",
		`int(body.s) == 1`:                  "int() failed on (string)",
		`timestamp(body.s) > timestamp(0)`:  "timestamp() failed",
		`timestamp(0).getHours(body.s) > 0`: "getHours() failed",
		`body.n / 0 == 1`:                   "division by zero",
		`body.odd * body.odd > 0`:           "integer overflow",
		`body.huge + 1 > 0`:                 "64 bits",
		`double(body.inf) > 0`:              "64 bits",
	} {
		_, err := Filter(text, message(sample))
		wantError(t, text, err, part)
		if strings.Contains(fmt.Sprint(err), "SECRET") {
			t.Errorf("%s: %v quotes the body", text, err)
		}
	}
}

func TestChecksGiveThePlaceAndTheCure(t *testing.T) {
	for text, part := range map[string]string{
		" ":                           "empty",
		`type = "push"`:               "column 6: Syntax error",
		`type == push`:                "column 9: undeclared reference to 'push'; the variables are",
		"true &&\r\n  bdy.x":          "line 2, column 3",
		`body[nope]`:                  "column 6",
		`type == 1`:                   "matching types",
		`type`:                        "true or false, not string",
		`body.?a`:                     "true or false",
		`type.matches("(")`:           "column 14: error parsing regexp",
		`type.matches(body.p)`:        "one quoted string",
		`duration("x") > body.d`:      "column 10",
		"\x00\xff":                    "column 1",
		strings.Repeat("é", 4097):     "longer than 4096",
		strings.Repeat("(", 99) + "1": "deeper than 32",
		`[1]` + strings.Repeat(".map(a, [[[a]]])", 25):                      "deeper than 12",
		`type.matches("` + strings.Repeat("a{999}", 11) + `")`:              "too large",
		`type.matches("(?si)[` + strings.Repeat("B-\U0001E942", 21) + `]")`: "wide ranges",
		`type.matches(r"` + strings.Repeat(`(?i:[B-\x{1E942}])`, 21) + `")`: "wide ranges",
		`type.matches("*a")`: "error parsing regexp",
	} {
		wantError(t, text, CheckFilter(text), part)
	}
	for _, text := range []string{`headers`, `{"a": 1}`, `[[1]]`, `b"x"`, `optional.of({})`} {
		wantError(t, text, CheckKey(text), "string, number or bool")
	}
}

func TestKeysAreCanonical(t *testing.T) {
	for text, want := range map[string]string{
		`type`: "push", `body.odd`: "9007199254740993", `body.max`: "18446744073709551615",
		`body.huge2`: "100000000000000000001", `body.f`: "1.5", `body.same.a`: "2", `-0.0`: "0", `true`: "true",
		`body.nil`: "", `""`: "", `null`: "", `body.?no`: "", `body.?n`: "3", `body.nul`: `"a\x00"`,
		`["a,b"]`: `["a,b"]`, `["a", "b"]`: `["a","b"]`, `'["a","b"]'`: `"[\"a\",\"b\"]"`,
		`[body.n, body.?no, "null"]`: `["3",null,"null"]`, `body.empty`: "[]",
	} {
		if err := CheckKey(text); err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got, err := Key(text, message(sample)); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`body.o`, `body.list`} {
		_, err := Key(text, message(sample))
		wantError(t, text, err, "map")
	}
	long := `"` + strings.Repeat("x", 999)
	a, _ := Key(`body`, message(long+`a"`))
	b, _ := Key(`body`, message(long+`b"`))
	if a == b || len(a) > maxKeyBytes {
		t.Errorf("long keys became %q and %q", a, b)
	}
}

func TestBodiesAreReadAsJSONOrForms(t *testing.T) {
	const form = "Application/x-www-form-urlencoded; charset=utf-8"
	for _, c := range []struct{ body, contentType, field, wantErr string }{
		{body: "\ufeff \r\n{\"a\":\"x y\"}\r\n"},
		{body: `{"a":"x y"}`, contentType: form},
		{body: `a=x+y&a=z`, contentType: form},
		{body: `a=x+y`},
		{body: `a=x+y`, contentType: form, field: "payload"},
		{body: `payload=%7B%22a%22%3A%22x+y%22%7D`, contentType: form, field: "payload"},
		{body: `payload=%7B`, contentType: form, field: "payload", wantErr: "not valid JSON"},
		{body: `a=%zz`, contentType: form, wantErr: "form"},
		{body: `a=x+y`, contentType: "text/plain", wantErr: "not valid JSON"},
		{body: `{"a":"x y","b=`, contentType: form, wantErr: "not valid JSON"},
		{body: ``, wantErr: "not valid JSON"},
		{body: strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20), wantErr: "deeper"},
	} {
		in := &Input{Body: []byte(c.body)}
		if c.contentType != "" {
			in = message(c.body, "Content-Type", c.contentType)
		}
		in.FormField = c.field
		if pass, err := Filter(`type != "x" || body.a == 1`, in); !pass || err != nil || in.body != nil || in.bodyErr != nil {
			t.Errorf("%.40q was parsed without need: %v, %v", c.body, pass, err)
		}
		if pass, err := Filter(`body.a == "x y"`, in); c.wantErr != "" {
			wantError(t, c.body, err, c.wantErr)
		} else if !pass || err != nil {
			t.Errorf("%q: %v, %v", c.body, pass, err)
		}
	}
}

func TestCostIsBoundedWhateverWasParsedBefore(t *testing.T) {
	in := message(fmt.Sprintf(`{"s":%q,"l":[%s"a"],"deep":%s%q%s,"wide":[%s0]}`,
		strings.Repeat("a", 1<<20), strings.Repeat(`"a",`, 20_000),
		strings.Repeat("[", 9000), strings.Repeat("a", 1<<20), strings.Repeat("]", 9000), strings.Repeat("0,", 1<<20)))
	for _, text := range []string{
		`body.l.all(a, body.l.filter(b, false) == []) || true`,
		`body.l.all(a, !("b" in body.l))`,
		`body.l.all(a, !body.s.contains("b"))`,
		`body.l.all(a, !body[?body.s].hasValue())`,
		`body.l.all(a, !has(headers.` + strings.Repeat("A", 4000) + `))`,
		`body.s.matches("a{1000}b")`,
		`body.s.replace("a", body.s) == ""`,
		`body.l.join(body.s) == ""`,
		`"%s".format([body.l.map(a, body.s)]) == ""`,
		`body.s.indexOf(body.s.substring(500000) + "b") > 0`,
		`[body.s]` + strings.Repeat(`.map(a, a + a)`, 10) + ` == []`,
		`[body.l]` + strings.Repeat(`.map(a, a + a)`, 10) + ` == []`,
		`body.deep == body.deep`,
		`size(body.wide) > 0`,
		`size(body.wide) > 1`,
	} {
		_, err := Filter(text, in)
		wantError(t, text, err, "too costly")
	}
	_, err := Key(`body.l.map(a, body.s)`, in)
	wantError(t, "a list of long strings", err, "too costly")
	if pass, err := Filter(`body.l.map(a, a + "b").all(a, a == "ab" && size(body.l) > 1)`, in); !pass || err != nil {
		t.Errorf("a linear loop: %v, %v", pass, err)
	}
}

func TestFieldsOfTheLargestBodyAreWithinBudget(t *testing.T) {
	in := message(`{"data":{"object":{"pad":"` + strings.Repeat("a", 32<<20) + `","id":7}}}`)
	if pass, err := Filter(strings.Repeat(`body.data.object.id == 7 && `, 50)+"true", in); !pass || err != nil {
		t.Errorf("got %v, %v", pass, err)
	}
}

func TestAPatternTakesNoMoreMemoryThanTheCacheCounts(t *testing.T) {
	if err := CheckFilter(`type.matches("a")`); err != nil { // sets the language up
		t.Fatal(err)
	}
	for _, re := range []string{`^\pL{900}$`, `^(){300}\pL$`, strings.Repeat(`\pL`, 300), "[" + strings.Repeat(`\pL`, 100) + "]", "(" + strings.Repeat("a", 3000) + "){1000}"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p, err := compile(`type.matches(r"` + re + `")`)
		runtime.ReadMemStats(&after)
		most := 2 << 20
		if err == nil {
			most += 2000 * p.weight
		}
		if took := int(after.TotalAlloc - before.TotalAlloc); took > most {
			t.Errorf("%.20s took %d bytes, want at most %d", re, took, most)
		}
	}
}

func TestCacheIsBoundedAndSharesPrograms(t *testing.T) {
	c := cache{limit: 500}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 40 {
				p, err := c.get(fmt.Sprintf("body.all(n, n == %d)", i))
				if err != nil {
					t.Error(err)
					return
				}
				in := message(fmt.Sprintf("[%d]", i))
				in.meter.reset()
				if v, _, err := p.plan.Eval((*variables)(in)); err != nil || v.Value() != true {
					t.Errorf("program %d: %v, %v", i, v, err)
				}
			}
		})
	}
	wg.Wait()
	first, _ := c.get("true")
	if second, _ := c.get("true"); first != second || len(c.byText) > 10 {
		t.Errorf("reused: %v, programs held: %d", first == second, len(c.byText))
	}
}

func TestExamplesInTheDocsHold(t *testing.T) {
	page, err := os.ReadFile("../../docs/filters.md")
	if err != nil {
		t.Fatal(err)
	}
	parts := regexp.MustCompile("(?s)filter: (.*?)\n.*?order_by: (.*?)\n.*```json(.*?)```.*## Filters(.*)## Ordering keys(.*)## Limits").FindStringSubmatch(string(page))
	in := message(parts[3], "X-Github-Event", "push")
	filter := func(text string, in *Input) (string, error) {
		pass, err := Filter(text, in)
		return strconv.FormatBool(pass), err
	}
	run := func(table string, check func(string) error, eval func(string, *Input) (string, error)) {
		rows := regexp.MustCompile("(?m)^\\| `(.*)` \\| (`.*`|error|unordered) \\|$").FindAllStringSubmatch(table, -1)
		if want := strings.Count(table, "\n| ") - 1; len(rows) != want {
			t.Fatalf("understood %d of %d examples", len(rows), want)
		}
		for _, row := range rows {
			got, err := eval(row[1], in)
			if err != nil {
				got = "error"
			} else if got == "" {
				got = "unordered"
			}
			if got != strings.Trim(row[2], "`") || check(row[1]) != nil {
				t.Errorf("%s = %s, %v; the docs say %s", row[1], got, err, row[2])
			}
		}
	}
	run(parts[4]+"\n| `"+parts[1]+"` | `true` |", CheckFilter, filter)
	run(parts[5]+"\n| `"+parts[2]+"` | `9007199254740993` |", CheckKey, Key)
}

func FuzzResultsAndErrorsAreStorable(f *testing.F) {
	for _, text := range []string{`body.list[2].k`, `body[body.nul]`, `body.o.map(k, k + type)`, `"%d".format([body.huge])`, `body.s.matches("a+")`} {
		f.Add(text, sample)
		f.Add(text, "s=%ff&nul=%00")
	}
	f.Fuzz(func(t *testing.T, text, body string) {
		in := message(body)
		_, filterErr := Filter(text, in)
		key, keyErr := Key(text, in)
		for _, err := range []error{CheckFilter(text), CheckKey(text), filterErr, keyErr} {
			if err != nil {
				wantError(t, text, err, " ")
			}
		}
		if len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.Contains(key, "\x00") {
			t.Errorf("key %q cannot be stored", key)
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	const item = `{"id":1234567,"name":"a thing"},`
	for _, c := range []struct {
		name, text string
		size       int
		reuse      bool
	}{
		{"type", `type == "push"`, 1 << 20, false},
		{"field/1KiB", `body.ref == "main"`, 1 << 10, false},
		{"field/1MiB", `body.ref == "main"`, 1 << 20, false},
		{"field/1MiB/next-endpoint", `body.ref == "main"`, 1 << 20, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			body := []byte(`{"items":[` + strings.Repeat(item, c.size/len(item)) + `0],"ref":"main"}`)
			var in *Input
			b.ReportAllocs()
			for b.Loop() {
				if in == nil || !c.reuse {
					in = &Input{Type: "push", Body: body}
				}
				if pass, err := Filter(c.text, in); !pass || err != nil {
					b.Fatal(pass, err)
				}
			}
		})
	}
}

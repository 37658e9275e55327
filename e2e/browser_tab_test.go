package e2e

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

//go:embed browser/tab.js
var tabScript string

// A tab is one person's window, with cookies of its own. Its test fails if a page
// opens a dialog, throws, breaks its security policy or asks another origin for anything.
type tab struct {
	t       *testing.T
	ctx     context.Context
	origins []string
	faults  journal[string]
	// document is the latest one of the first origin, which may be in a frame.
	document atomic.Int64
	// refusal is in the one security error that is expected, if any is.
	refusal string
}

// open returns a tab that drives the pages of the first origin, and may load the others.
func (b *browser) open(t *testing.T, origins ...string) *tab {
	ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithNewBrowserContext())
	p := &tab{t: t, ctx: ctx, origins: origins}
	t.Cleanup(func() {
		closeTab()
		for _, fault := range p.faults.all() {
			if p.refusal == "" || !strings.Contains(fault, p.refusal) {
				t.Error(fault)
			}
		}
	})
	must(t, chromedp.Listen(ctx, p.observe))
	p.did(chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: tabScript}))
	p.did(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))
	p.did(chromedp.Call(ctx, network.SetCookieControls, network.SetCookieControlsParams{EnableThirdPartyCookieRestriction: true}))
	p.do(chromedp.EmulateViewport(1200, 800))
	return p
}

func (p *tab) observe(event any) {
	switch e := event.(type) {
	case *runtime.EventExecutionContextCreated:
		if e.Context.Origin == p.origins[0] && e.Context.Name == "" {
			p.document.Store(int64(e.Context.ID))
		}
	case *network.EventRequestWillBeSent:
		url := e.Request.URL
		if !strings.HasPrefix(url, "data:") && !slices.ContainsFunc(p.origins, func(origin string) bool { return strings.HasPrefix(url, origin+"/") }) {
			p.faults.add("a request left the origin: " + url)
		}
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			p.faults.add("a security error: " + e.Entry.Text)
		}
	case *runtime.EventExceptionThrown:
		p.faults.add(fmt.Sprint("a script threw: ", &chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}))
	case *page.EventJavascriptDialogOpening:
		p.faults.add("a dialog opened: " + e.Message)
		go func() { _, _ = chromedp.Call(p.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{}) }()
	}
}

func (p *tab) did(_ any, err error) { p.t.Helper(); must(p.t, err) }

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	must(p.t, chromedp.Do(ctx, steps...))
}

// try evaluates JavaScript, which fails while one document gives way to the next.
func try[T any](p *tab, script string) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise, func(params *runtime.EvaluateParams) {
		params.ContextID = runtime.ExecutionContextID(p.document.Load())
	}))
}

func evaluate[T any](p *tab, script string) T {
	p.t.Helper()
	value, err := try[T](p, script)
	must(p.t, err)
	return value
}

// await returns the value of a script once it has one that is not null or false.
func await[T any](p *tab, script string) T {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		value, err := try[*T](p, "("+script+") || null")
		if err == nil && value != nil {
			return *value
		}
		if time.Now().After(deadline) {
			shown, _ := try[string](p, "location.pathname + '\\n' + document.body.innerText")
			p.t.Fatalf("gave up waiting for %s (%v) at %.2000s", script, err, shown)
		}
	}
}

func (p *tab) visit(url string) *tab {
	p.t.Helper()
	p.do(chromedp.Navigate(url))
	return p
}

// sees waits until the page shows each text, which a live part may bring.
func (p *tab) sees(texts ...string) *tab {
	p.t.Helper()
	for _, text := range texts {
		await[bool](p, fmt.Sprintf("tab.settled() && document.body.innerText.includes(%q)", text))
	}
	return p
}

func (p *tab) text(selector string) string {
	p.t.Helper()
	return await[string](p, fmt.Sprintf("tab.settled() && document.querySelector(%q)?.textContent", selector))
}

// follow clicks on each link or button in turn, and waits for the page that it leads to.
func (p *tab) follow(texts ...string) *tab {
	p.t.Helper()
	for _, text := range texts {
		p.press(text, true)
		await[bool](p, "tab.settled()")
	}
	return p
}

// click is for a control that stays on the page.
func (p *tab) click(text string) *tab { p.t.Helper(); p.press(text, false); return p }

func (p *tab) press(text string, leaves bool) {
	p.t.Helper()
	eventually(p.t, "a click on "+text, func() bool {
		at := await[[2]float64](p, fmt.Sprintf("tab.aim(%q, %t)", text, leaves))
		p.do(chromedp.MouseClickXY(at[0], at[1]))
		missed, _ := try[bool](p, "tab.hit === false") // a document that has gone was hit
		return !missed
	})
}

// fill clicks on a field's label, and types over what it holds.
func (p *tab) fill(label, text string) *tab {
	p.t.Helper()
	p.click(label)
	evaluate[chromedp.Void](p, "document.activeElement.select()")
	p.did(chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text}))
	return p
}

// enter submits a form from the keyboard.
func (p *tab) enter() *tab {
	p.t.Helper()
	evaluate[bool](p, "document.body.left = true")
	p.do(chromedp.KeyEvent("\r"))
	await[bool](p, "tab.settled()")
	return p
}

func (p *tab) signIn(n *node) *tab {
	p.t.Helper()
	return p.visit(n.url+"/ui/").fill("Token", adminToken).enter().sees("Sign out")
}

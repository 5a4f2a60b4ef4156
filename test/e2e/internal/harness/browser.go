package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
)

// Browser is one tab of a headless Chromium.
type Browser struct {
	tab context.Context

	mu      sync.Mutex
	console []string
}

// NewBrowser starts one that ends with the test. Without Chromium the test is skipped, or in CI fails.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	program := Sandbox().Bin("chromium")
	requireTool(t, program, "Chromium is not installed: put it on PATH and run make test-tools")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WSURLReadTimeout(Timeout), chromedp.WindowSize(1280, 800), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		// Chromium does not start as root otherwise.
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	tab, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	Must(t, chromedp.Do(tab))

	b, messages := &Browser{tab: tab}, chromedp.Console(tab)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, fmt.Sprint(message))
			b.mu.Unlock()
		}
	}()
	return b
}

// Console returns what the pages have logged, with their exceptions and what the browser has refused them.
func (b *Browser) Console() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append([]string(nil), b.console...)
}

func (b *Browser) do(t testing.TB, steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, Timeout)
	defer cancel()
	Must(t, chromedp.Do(ctx, steps...))
}

// Open loads a page.
func (b *Browser) Open(t testing.TB, address string) {
	t.Helper()
	b.do(t, chromedp.Navigate(address))
}

// Resize sets the window's width.
func (b *Browser) Resize(t testing.TB, width int64) {
	t.Helper()
	b.do(t, chromedp.EmulateViewport(width, 800))
}

// Type sends keys to whatever has the focus.
func (b *Browser) Type(t testing.TB, keys string) {
	t.Helper()
	b.do(t, chromedp.KeyEvent(keys))
}

// Press waits for a link or a button, gives it the focus and presses Enter. So only what the keyboard can reach works.
func (b *Browser) Press(t testing.TB, selector string) {
	t.Helper()
	b.focus(t, selector)
	b.Type(t, "\r")
}

// Follow is Press for what leads to another page, and returns once that has loaded.
func (b *Browser) Follow(t testing.TB, selector string) {
	t.Helper()
	b.focus(t, selector)
	b.Submit(t, "")
}

// Submit types some text and Enter, and returns once the page that this leads to has loaded.
func (b *Browser) Submit(t testing.TB, text string) {
	t.Helper()
	b.Evaluate(t, "window.isLeft = true")
	b.Type(t, text+"\r")
	b.WaitUntil(t, `!window.isLeft && document.readyState === "complete"`)
}

func (b *Browser) focus(t testing.TB, selector string) {
	t.Helper()
	b.WaitUntil(t, fmt.Sprintf(`(e => e && e.tabIndex >= 0 && (e.focus(), document.activeElement === e))(document.querySelector(%q))`, selector))
}

// Evaluate returns the value of a JavaScript expression, as a string.
func (b *Browser) Evaluate(t testing.TB, expression string) string {
	t.Helper()
	value, err := b.tryEvaluate(expression)
	Must(t, err)
	return value
}

// tryEvaluate fails while one page gives way to the next.
func (b *Browser) tryEvaluate(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(b.tab, Timeout)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b *Browser) describe() string {
	text, err := b.tryEvaluate(`location.href + "\n" + document.body.innerText`)
	return fmt.Sprintf("the page (%v):\n%s\nits console: %q", err, text, b.Console())
}

// WaitUntil waits for a JavaScript expression to be true.
func (b *Browser) WaitUntil(t testing.TB, expression string) {
	t.Helper()
	Eventually(t, expression, func() error {
		if value, err := b.tryEvaluate(expression); value != "true" {
			return errors.Join(fmt.Errorf("it is %s", value), err)
		}
		return nil
	}, b.describe)
}

// WaitForText waits until an element shows each phrase, however that is laid out.
func (b *Browser) WaitForText(t testing.TB, selector string, phrases ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to show %q", selector, phrases), func() error {
		text, err := b.tryEvaluate(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
		for _, phrase := range phrases {
			if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
				return errors.Join(fmt.Errorf("it lacks %q", phrase), err)
			}
		}
		return nil
	}, b.describe)
}

// Dashboard runs kubectl kcp workload dashboard, and returns its address, which ends in a slash.
func (s Session) Dashboard(t testing.TB) string {
	t.Helper()
	running := s.BeginPlugin(t, "dashboard", "--open=false")
	running.WaitFor(t, "until you press Ctrl-C")
	address, _ := running.Output()
	return strings.TrimSpace(address)
}

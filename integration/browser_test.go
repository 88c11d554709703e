package integration

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// pagePatience is how long a page gets to show what a test waits for.
const pagePatience = 45 * time.Second

// browser is one tab of a headless Chromium, driven through the DevTools protocol
// on a pipe. The few commands used here are not worth a library's build time.
type browser struct {
	*fixture
	commands *os.File
	messages *bufio.Reader
	sent     int
	session  string
	// complaints are uncaught exceptions, and breaches of a page's policy.
	complaints []string
}

// params are those of a command.
type params map[string]any

// findChromium skips the test if there is none, unless one was asked for.
func findChromium(t *testing.T) string {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	asked := os.Getenv("RANGESTORE_TEST_CHROMIUM")
	path, err := exec.LookPath(cmp.Or(asked, "chromium"))
	if err != nil && asked == "" {
		t.Skip("needs chromium on the PATH, or RANGESTORE_TEST_CHROMIUM to name it")
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

func (f *fixture) startBrowser(chromium string) *browser {
	home := filepath.Join(f.dir, "chromium")
	cmd := procs.Command(f.ctx, chromium, "--headless", "--remote-debugging-pipe", "--user-data-dir="+home,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--disable-dev-shm-usage", "--hide-scrollbars")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // or it refuses to start
	}
	theirCommands, commands, err := os.Pipe()
	f.check(err)
	messages, theirMessages, err := os.Pipe()
	f.check(err)
	var log bytes.Buffer // as a pipe, it makes Wait wait for Chromium's children too
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, "HOME="+home), []*os.File{theirCommands, theirMessages}
	cmd.Stderr, cmd.WaitDelay = &log, 10*time.Second
	f.check(cmd.Start())
	deadline, _ := f.ctx.Deadline()
	f.check(errors.Join(theirCommands.Close(), theirMessages.Close(), messages.SetReadDeadline(deadline)))

	b := &browser{fixture: f, commands: commands, messages: bufio.NewReader(messages)}
	f.t.Cleanup(func() {
		f.check(errors.Join(commands.Close(), messages.Close()))
		_ = cmd.Wait() // it was killed when the test's context ended
		if f.t.Failed() {
			f.check(os.WriteFile(filepath.Join(f.dir, "chromium.log"), log.Bytes(), 0o600))
		}
		if len(b.complaints) > 0 {
			f.t.Errorf("the browser complained:\n%s", strings.Join(b.complaints, "\n"))
		}
	})
	target := b.call("Target.createTarget", params{"url": "about:blank"})
	b.session = b.call("Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true}).SessionID
	b.call("Runtime.enable", nil)
	b.call("Log.enable", nil)
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	b.resize(1280, 900)
	return b
}

// reply has the fields of every command's result that the tests read.
type reply struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
}

// try sends a command, and reads events until its reply comes.
func (b *browser) try(method string, with params) (reply, error) {
	b.t.Helper()
	b.sent++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.sent, b.session, method, with})
	b.check(err)
	_, err = b.commands.Write(append(command, 0))
	b.check(err)
	for {
		text, err := b.messages.ReadBytes(0)
		b.check(err)
		var message struct {
			ID            int
			Method        string
			Result        reply
			Params, Error json.RawMessage
		}
		b.check(json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.Method == "Runtime.exceptionThrown",
			message.Method == "Log.entryAdded" && bytes.Contains(message.Params, []byte(`"source":"security"`)):
			b.complaints = append(b.complaints, string(message.Params))
		case message.ID != b.sent:
		case message.Error != nil || message.Result.ExceptionDetails != nil:
			return reply{}, fmt.Errorf("%s: %s%s", method, message.Error, message.Result.ExceptionDetails)
		default:
			return message.Result, nil
		}
	}
}

func (b *browser) call(method string, with params) reply {
	b.t.Helper()
	r, err := b.try(method, with)
	b.check(err)
	return r
}

// evaluate returns a script's result as JSON. The script may use $ and $$, which
// give the first and all of the elements that a selector finds.
func (b *browser) evaluate(script string) (json.RawMessage, error) {
	b.t.Helper()
	const prelude = `const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];`
	r, err := b.try("Runtime.evaluate", params{"expression": "{" + prelude + script + "}", "returnByValue": true, "awaitPromise": true})
	return r.Result.Value, err
}

// valueOf returns the result of a script that must not fail.
func valueOf[Value any](b *browser, script string) (value Value) {
	b.t.Helper()
	text, err := b.evaluate(script)
	b.check(err)
	b.check(json.Unmarshal(text, &value))
	return value
}

// until waits for a script to give true. It may fail meanwhile, as while a page loads.
func (b *browser) until(script string) {
	b.t.Helper()
	for began := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		value, err := b.evaluate(script)
		if string(value) == "true" {
			return
		}
		if time.Since(began) > pagePatience {
			b.t.Fatalf("gave up waiting for\n\t%s\nwhich gave %s, %v. The page says:\n%.4000s", script, value, err, valueOf[string](b, "document.body.innerText"))
		}
	}
}

// sees waits for a visible element whose text matches a regular expression, once
// each run of white space has become one space.
func (b *browser) sees(selector, pattern string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`$$(%q).some((e) => e.checkVisibility() && new RegExp(%q).test(e.innerText.replace(/\s+/g, ' ').trim()))`, selector, pattern))
}

func (b *browser) visit(url string) { b.call("Page.navigate", params{"url": url}) }

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

// click presses the mouse where the element is, and so misses one that is covered.
// Wait first for whatever is about to move it.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`$(%q).checkVisibility()`, selector))
	box := valueOf[struct{ X, Y, Width, Height float64 }](b,
		fmt.Sprintf(`$(%q).scrollIntoView({block: 'center'}); $(%[1]q).getBoundingClientRect().toJSON()`, selector))
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", params{"type": kind, "x": box.X + box.Width/2, "y": box.Y + box.Height/2, "button": "left", "clickCount": 1})
	}
}

func (b *browser) press(keys ...string) {
	codes := map[string]int{"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "ArrowLeft": 37}
	for _, key := range keys {
		down := params{"type": "keyDown", "key": key, "windowsVirtualKeyCode": codes[key]}
		if key == "Enter" {
			down["text"] = "\r"
		}
		b.call("Input.dispatchKeyEvent", down)
		b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key, "windowsVirtualKeyCode": codes[key]})
	}
}

// fill types over what an input holds.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`$(%q).focus(); $(%[1]q).select(); document.activeElement === $(%[1]q)`, selector))
	if text == "" {
		b.press("Backspace")
	} else {
		b.call("Input.insertText", params{"text": text})
	}
}

// photograph keeps a picture of the whole page, if RANGESTORE_TEST_PICTURES names
// a directory for it.
func (b *browser) photograph(name, scheme string) {
	dir := os.Getenv("RANGESTORE_TEST_PICTURES")
	if dir == "" {
		return
	}
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
	size := valueOf[[2]int](b, `scrollTo(0, 0); [innerWidth, document.documentElement.scrollHeight]`)
	picture := b.call("Page.captureScreenshot", params{
		"captureBeyondViewport": true, "clip": params{"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1},
	})
	b.check(os.WriteFile(filepath.Join(dir, name+".png"), picture.Data, 0o600))
}

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestCompletionFollowsTheGrammar(t *testing.T) {
	for line, want := range map[string]string{
		"ex":                            "export",
		"--endpoints put lease re":      "renew release revoke",
		"--json lease run a/ --no":      "--no-wait",
		"lease run a/ -- ls -":          ":files",
		"get ":                          "",
		"get --t":                       "--timeout --token-file",
		"inspect --":                    "--help --json",
		"import ":                       ":files",
		"import - ":                     "",
		"import --fence ":               "",
		"follow a/ --dir=":              ":files",
		"token create --right=r":        "read",
		"token create x --right ":       "read write admin",
		"token list --s":                "--secret-file",
		"pipe ":                         "run list remove",
		"pipe orders --on":              "--once",
		"pipe list --on":                "",
		"completion ":                   "bash zsh fish",
		"nonsense --nonsense=1 --json=": "",
	} {
		var out bytes.Buffer
		code := run(t.Context(), strings.Split(completeCommand+" "+line, " "), nil, &out, &out)
		got := strings.Join(strings.Fields(regexp.MustCompile("\t.*").ReplaceAllString(out.String(), "")), " ")
		if code != 0 || got != want {
			t.Errorf("%q completes to %q with exit code %d, want %q", line, got, code, want)
		}
	}
}

// Lines are typed into an interactive bash, tabs and all. Ctrl-A then puts echo
// before each, to show what has become of it.
func TestCompletionInBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil || testing.Short() {
		t.Skip("needs bash, and starts processes")
	}
	t.Parallel()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "some orders.jsonl"), nil, 0o600))
	stories := map[string]string{
		"imp\tso\t": "import some orders.jsonl",
		"get so\t":  "get so",
		"--endpoints 127.0.0.1:1 lease acq\ta/ --wa\t": "--endpoints 127.0.0.1:1 lease acquire a/ --wait",
		"dev --log-level=de\t":                         "dev --log-level=debug",
		"token create 'a b' --right=\ta\t":             "token create a b --right=admin",
		"get --ca=so\t":                                "get --ca=some orders.jsonl",
	}
	typed := `eval "$(rangestore completion bash)"` + "\n"
	for keys := range stories {
		typed += "rangestore " + keys + "\x01echo \n"
	}
	bash := exec.CommandContext(t.Context(), "bash", "--norc", "-i")
	bash.Dir, bash.Stdin = dir, strings.NewReader(typed)
	bash.Env = append(os.Environ(), "HISTFILE=", "INPUTRC="+os.DevNull, "TERM=dumb")
	bash.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // or it would take over the terminal of the tests
	out, err := bash.Output()
	check(t, err)
	for _, want := range stories {
		contains(t, string(out), "rangestore "+want+"\n")
	}
}

package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

type versionCmd struct{}

type versionForm struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Run prints what the linker or the go command recorded.
func (*versionCmd) Run(a *app) error {
	form := versionForm{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		form.Version = cmp.Or(form.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				form.Commit = setting.Value
			}
		}
	}
	form.Version = cmp.Or(form.Version, "(devel)")
	return a.report(form, "rangestore %s %s %s", form.Version, form.Go, form.Platform)
}

package main

import "syscall"

// dieWithParent keeps a job from outliving a `lease run` that was killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

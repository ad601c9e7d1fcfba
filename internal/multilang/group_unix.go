//go:build unix

package multilang

import (
	"os/exec"
	"syscall"
)

// watchdog leads the child's process group, and kills it at the end of its input. That
// comes when this process dies, in whatever way.
const watchdog = `trap '' HUP INT TERM; read -r line; kill -s KILL 0`

// startGroup starts a command in a process group of its own, so that an interrupt from
// the terminal leaves it to us to shut it down. kill ends the whole group, and may be called once.
func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	leader := exec.Command("/bin/sh", "-c", watchdog)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if leader.Start() != nil {
		// A system without a shell has no wrapper scripts either, and the child sees its input end.
		return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, cmd.Start()
	}
	kill = func() {
		_ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL)
		_ = leader.Wait()
	}
	cmd.SysProcAttr.Pgid = leader.Process.Pid
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}

//go:build linux

package agent

import (
	"context"
	"os"
	"slices"
	"strings"
)

func (p *pass) modules(context.Context) ([]repair, error) {
	var repairs []repair
	for _, name := range p.state.Modules {
		// A file system that is built into the kernel may have no entry in /sys/module.
		if exists(p.path("/sys/module", name)) || slices.Contains(strings.Fields(readText(p.path("/proc/filesystems"))), name) {
			continue
		}
		repairs = append(repairs, repair{"kernel module " + name + " is not loaded", func(ctx context.Context) error {
			_, err := output(ctx, "/sbin/modprobe", "--", name)
			return err
		}})
	}
	return repairs, nil
}

func (a *Agent) sysctlPath(name string) string {
	return a.path("/proc/sys", strings.ReplaceAll(name, ".", "/"))
}

// sysctls need no file in /etc, since the agent's first pass after a boot sets them.
func (p *pass) sysctls(context.Context) ([]repair, error) {
	var repairs []repair
	for _, s := range p.state.Sysctls {
		path := p.sysctlPath(s.Name)
		if !slices.Equal(strings.Fields(readText(path)), strings.Fields(s.Value)) {
			repairs = append(repairs, repair{"sysctl " + s.Name + " is not " + s.Value, func(context.Context) error {
				if former := p.path(formerSysctls, s.Name); !exists(former) {
					if err := mark(former, readText(path)); err != nil {
						return err
					}
				}
				return os.WriteFile(path, []byte(s.Value), 0o644)
			}})
		}
	}
	return repairs, nil
}

//go:build linux

package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// haproxyLimit is far longer than a working HAProxy takes to answer, on a busy machine too.
const haproxyLimit = 5 * time.Second

func (a *Agent) commandHAProxy(ctx context.Context, command string) (string, error) {
	conn, err := (&net.Dialer{Timeout: haproxyLimit}).DialContext(ctx, "unix", a.path(nodedoc.HAProxySocket))
	if err != nil {
		return "", errors.New("it is not running")
	}
	defer conn.Close()
	_, err = io.WriteString(conn, command+"\n")
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(haproxyLimit))); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// askHAProxy lists the backends that have passed a check. A backend that has had none yet also counts as UP there.
func (a *Agent) askHAProxy(ctx context.Context, description string) (map[string][]string, error) {
	answer, err := a.commandHAProxy(ctx, "show info; show stat")
	if err != nil {
		return nil, err
	}
	if field(answer, "description:") != description {
		return nil, errors.New("it still has the configuration before")
	}
	_, table, _ := strings.Cut(answer, "\n# ")
	rows := strings.Split(table, "\n")
	columns := strings.Split(rows[0], ",")
	status, checked := slices.Index(columns, "status"), slices.Index(columns, "check_status")
	up := map[string][]string{}
	for _, row := range rows[1:] {
		cells := strings.Split(row, ",")
		if min(status, checked) > 1 && len(cells) > max(status, checked) && strings.HasPrefix(cells[status], "UP") && strings.Contains(cells[checked], "OK") {
			up[cells[0]] = append(up[cells[0]], cells[1])
		}
	}
	return up, nil
}

// endHungHAProxy makes an HAProxy that no longer answers die, so that its addresses move and systemd starts another.
func (a *Agent) endHungHAProxy(ctx context.Context) error {
	if !exists(a.path(nodedoc.HAProxyConfig)) {
		return nil
	}
	if _, err := a.commandHAProxy(ctx, "show info"); !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	manager, err := connectSystemd(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	a.logf("HAProxy has not answered for %s, and is ended", haproxyLimit)
	return manager.KillUnitWithTarget(ctx, service(nodedoc.HAProxyUnit), dbus.All, int32(syscall.SIGKILL))
}

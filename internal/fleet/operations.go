package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	rebootLimit = 9 * time.Minute
	// glanceLimit keeps a connection from before the reboot from using up the wait.
	glanceLimit = 10 * time.Second
)

// Reboot ends one boot of a machine, and returns the report of the next.
func (f *Fleet) Reboot(ctx context.Context, server world.Server, bootID string, progress func(string)) (world.Report, error) {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return world.Report{}, err
	}
	line := fmt.Sprintf(`[ "$(cat /proc/sys/kernel/random/boot_id)" != %s ] || systemctl --no-block reboot`, remote.Quote(bootID))
	// The connection may break before the answer comes, so only a refusal counts.
	_, err = call(ctx, client, line, nil, nil)
	if _, refused := errors.AsType[remote.ExitError](err); refused {
		return world.Report{}, err
	}
	progress("waiting for it to come back")
	var report world.Report
	err = wait.For(ctx, "the machine to come back", rebootLimit, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, glanceLimit)
		defer cancel()
		if report, err = f.mustReport(ctx, server); err == nil && report.BootID == bootID {
			return errors.New("it has not gone down yet")
		}
		return err
	})
	return report, err
}

// RestartKubelet returns the report that follows the restart.
func (f *Fleet) RestartKubelet(ctx context.Context, server world.Server) (world.Report, error) {
	client, err := f.Connect(ctx, server)
	if err == nil {
		_, err = call(ctx, client, "systemctl --no-block restart "+nodedoc.KubeletUnit, nil, nil)
	}
	if err != nil {
		return world.Report{}, err
	}
	return f.mustReport(ctx, server)
}

// ResetEtcd sets a stopped member's data aside, and founds etcd afresh if reset
// says so. snapshot is the content of reset.Blob, if it names one.
func (f *Fleet) ResetEtcd(ctx context.Context, server world.Server, reset nodedoc.EtcdReset, snapshot io.Reader) error {
	client, err := f.Connect(ctx, server)
	if err == nil && reset.Blob != "" {
		err = put(ctx, client, reset.Blob, snapshot)
	}
	if err != nil {
		return err
	}
	return tell(ctx, client, agent+" reset-etcd", reset, nil)
}

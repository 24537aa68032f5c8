package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/identity"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	firstSSHLimit = 8 * time.Minute
	// maxClockSkew is well inside the time by which certificates are backdated.
	maxClockSkew = 5 * time.Minute
	// controlPlaneMiB is what a machine sold as 2 GiB has left after its kernel.
	controlPlaneMiB = 1700
)

// installAgent takes the program on standard input.
const installAgent = `set -e
mkdir -p %[1]s "$(dirname %[3]s)"
new=$(mktemp %[1]s/partial-XXXXXX)
cat >"$new"
echo "%[2]s  $new" | sha256sum --check --quiet >&2
chmod 555 "$new"
mv "$new" %[1]s/%[2]s
ln -sfn %[1]s/%[2]s %[3]s`

// Enrol installs the agent and, on a machine that Atoll created, replaces the host key.
// Only a first enrolment trusts the key that the machine started with, and nothing secret travels on that connection.
func (f *Fleet) Enrol(ctx context.Context, server world.Server, first bool, progress func(string)) (world.Report, error) {
	var err error
	if server.SSH.IsValid() {
		err = f.enrolHost(ctx, server, progress)
	} else {
		err = f.enrolServer(ctx, server, first, progress)
	}
	if err != nil {
		return world.Report{}, err
	}
	report, err := f.mustReport(ctx, server)
	if err == nil && server.Tags.Role == string(spec.ControlPlane) && report.Host.MemoryMiB < controlPlaneMiB {
		err = fmt.Errorf("it has %d MiB of memory and a control plane needs 2 GiB; choose a larger size", report.Host.MemoryMiB)
	}
	return report, err
}

// enrolHost leaves the host's sshd as it is.
func (f *Fleet) enrolHost(ctx context.Context, server world.Server, progress func(string)) error {
	client, err := f.Connect(ctx, server)
	if err == nil {
		_, err = f.startAgent(ctx, client, "enrol-host", progress)
	}
	return err
}

func (f *Fleet) enrolServer(ctx context.Context, server world.Server, first bool, progress func(string)) error {
	keys, err := f.Keys()
	if err != nil {
		return err
	}
	var initial []ssh.PublicKey
	if first {
		if initial, err = f.initialKeys(ctx, keys, server, progress); err != nil {
			return err
		}
	}
	progress("waiting for SSH")
	var client *remote.Client
	// Early in a first boot sshd may answer before cloud-init has given it the keys, so every error is retried.
	if err := wait.For(ctx, "SSH at "+server.Reach().String(), firstSSHLimit, func(ctx context.Context) (err error) {
		client, err = f.dial(ctx, server, initial)
		return err
	}); err != nil {
		return fmt.Errorf("%w; check the server's console, and that port 22 is open to this host", err)
	}
	defer client.Close()
	enrolment, err := f.startAgent(ctx, client, "enrol", progress)
	if err != nil {
		return err
	}
	cert, err := keys.SSH.SignHostKey(enrolment.HostKey, server.ID)
	if err != nil {
		return err
	}
	if _, err := call(ctx, client, agent+" trust", strings.NewReader(cert), nil); err != nil {
		return err
	}
	return wait.For(ctx, "sshd to present the machine's own host key", time.Minute, func(ctx context.Context) error {
		_, err := f.Connect(ctx, server)
		return err
	})
}

// initialKeys returns the host keys that the cloud publishes, or else the throwaway one from the user data.
func (f *Fleet) initialKeys(ctx context.Context, keys identity.Keys, server world.Server, progress func(string)) (initial []ssh.PublicKey, err error) {
	published := f.Routes[server.Tags.Owner.Site].HostKeys
	if published == nil {
		_, throwaway, err := keys.SSH.ThrowawayHostKey(server.Tags.Machine)
		return []ssh.PublicKey{throwaway}, err
	}
	progress("waiting for its host keys")
	lines, err := published(ctx, server.Tags.Owner, server.ID)
	for _, line := range lines {
		// A key of a type that cannot be read is one that no handshake would agree on.
		if key, _, _, _, unreadable := ssh.ParseAuthorizedKey([]byte(line)); unreadable == nil {
			initial = append(initial, key)
		}
	}
	return initial, err
}

func (f *Fleet) startAgent(ctx context.Context, client *remote.Client, command string, progress func(string)) (nodedoc.Enrolment, error) {
	progress("installing the agent")
	if err := f.install(ctx, client); err != nil {
		return nodedoc.Enrolment{}, fmt.Errorf("install the agent: %w", err)
	}
	enrolment, err := ask[nodedoc.Enrolment](ctx, client, agent+" "+command)
	if skew := time.Since(enrolment.Clock).Abs(); err == nil && skew > maxClockSkew {
		err = fmt.Errorf("its clock is %s away from this host's, so certificates would be refused; set both clocks", skew.Round(time.Second))
	}
	return enrolment, err
}

func (f *Fleet) install(ctx context.Context, client *remote.Client) error {
	out, err := call(ctx, client, "dpkg --print-architecture", nil, nil)
	if err != nil {
		return errors.Join(err, errors.New("the machine must run Debian 12 or 13, or Ubuntu 24.04"))
	}
	program, err := f.Agent(strings.TrimSpace(string(out)))
	if err != nil {
		return err
	}
	file, err := os.Open(program.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = call(ctx, client, fmt.Sprintf(installAgent, nodedoc.BlobDir, program.SHA256, agent), file, nil)
	return err
}

// UserData is the cloud-config for a new machine.
func (f *Fleet) UserData(tags world.ServerTags) ([]byte, error) {
	keys, err := f.Keys()
	if err != nil {
		return nil, err
	}
	userCA, err := keys.SSH.UserCA()
	if err != nil {
		return nil, err
	}
	if f.Routes[tags.Owner.Site].HostKeys != nil {
		return render.UserData(render.SSHAccess{UserCA: userCA}), nil
	}
	private, public, err := keys.SSH.ThrowawayHostKey(tags.Machine)
	if err != nil {
		return nil, err
	}
	return render.UserData(render.SSHAccess{UserCA: userCA, HostKey: private, HostPublicKey: string(ssh.MarshalAuthorizedKey(public))}), nil
}

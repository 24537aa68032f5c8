package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/spec"
)

// handover is what the provider needs to work from inside a machine.
type handover struct {
	api.Access
	Project string `json:"project"`
	Cache   string `json:"cache"`
}

// Export returns what Inside takes. The cloud must have a network.
func (p *Provider) Export(ctx context.Context) (string, error) {
	access, err := p.cloud.Access(ctx)
	project, _ := p.Project(ctx)
	text, _ := json.Marshal(handover{access, project, p.cache}) // Plain data always marshals.
	return string(text), err
}

// Inside is New for a process on a machine. own is that machine's address, if it is a local one.
func Inside(site string, settings spec.Local, exported string, own netip.Addr) (*Provider, error) {
	var h handover
	if json.Unmarshal([]byte(exported), &h) != nil {
		return nil, errors.New("the controller's access to the local cloud cannot be read; run atoll apply")
	}
	if own.Is4() {
		h.Gateway = api.GatewayOf(own)
	}
	return &Provider{site: site, settings: networkSettings(settings), project: h.Project, cache: h.Cache, cloud: client.Inside(h.Access)}, nil
}

func networkSettings(s spec.Local) api.NetworkSettings {
	return api.NetworkSettings{MTU: cmp.Or(s.MTU, defaultMTU), Internet: s.Internet, PackageMirror: s.PackageMirror}
}

package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/identity"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// Configure sends a machine its document, with the content that its last report shows it to lack.
func (f *Fleet) Configure(ctx context.Context, d engine.Delivery, progress func(string)) (world.Report, error) {
	client, err := f.Connect(ctx, d.Server)
	if err != nil {
		return world.Report{}, err
	}
	blobs, err := f.supply(ctx, &d, progress)
	if err != nil {
		return world.Report{}, err
	}
	if err := f.upload(ctx, client, blobs, d.Donors, progress); err != nil {
		return world.Report{}, err
	}
	// The document is read by the agent that it installs, which may be newer than the running one.
	reader, err := f.Agent(d.Last.Host.Arch)
	if err != nil {
		return world.Report{}, err
	}
	progress("applying its document")
	if err := tell(ctx, client, nodedoc.BlobDir+"/"+reader.SHA256+" apply", d.Node.Document, progress); err != nil {
		return world.Report{}, err
	}
	return f.mustReport(ctx, d.Server)
}

// supply fills in the document, and returns the blobs that it now refers to.
func (f *Fleet) supply(ctx context.Context, d *engine.Delivery, progress func(string)) ([]artifact.File, error) {
	keys, err := f.Keys()
	if err != nil {
		return nil, err
	}
	node, last := &d.Node, d.Last
	manifest := node.Document.Manifest()
	var blobs []artifact.File
	fill := func(item, origin string, blob *string, secret *[]byte) error {
		_, isCertificate := node.Supplies[origin].(render.Certificate)
		held := last.Manifest[item] == manifest[item] && !slices.Contains(last.Lost, item)
		if origin == "" || (held && (!isCertificate || !d.Renew)) {
			return nil
		}
		file, isBlob, err := f.blob(ctx, origin, node.Supplies[origin], last.Host.Arch, progress)
		if isBlob {
			*blob, blobs = file.SHA256, append(blobs, file)
			return err
		}
		var text string
		if name, handed := node.Supplies[origin].(render.Secret); handed {
			text, err = f.handed(ctx, string(name), d.Donors)
		} else if node.Supplies[origin] == render.AllKeys {
			text, err = f.Identity()
		} else {
			text, err = secretOf(keys, node.Supplies[origin])
		}
		*secret = []byte(text)
		return err
	}
	for i := range node.Document.Files {
		file := &node.Document.Files[i]
		if err := fill(nodedoc.FileItem(file.Path), file.Origin, &file.Blob, &file.Secret); err != nil {
			return nil, err
		}
	}
	for i := range node.Document.Images {
		image := &node.Document.Images[i]
		if err := fill(nodedoc.ImageItem(*image), image.Origin, &image.Blob, new([]byte)); err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// blob gives a file with no Path for a loaded image that is not in this host's cache.
func (f *Fleet) blob(ctx context.Context, origin string, supply render.Supply, arch string, progress func(string)) (file artifact.File, isBlob bool, err error) {
	switch supply := supply.(type) {
	case render.Download:
		if f.Installed != nil {
			if file, found := f.Installed(origin, arch); found {
				return file, true, nil
			}
		}
		file, err = f.Store.Get(ctx, release.Artifact(supply), arch, func(e artifact.Event) { progress("fetching " + e.Name) })
	case render.Agent:
		file, err = f.Agent(arch)
	case render.Atoll:
		file, err = f.Atoll(arch)
	case render.LoadedImage:
		file, _ = f.Store.Blob(supply.SHA256)
		file.SHA256 = supply.SHA256
	default:
		return file, false, nil
	}
	return file, true, err
}

// handed copies a secret that this host cannot read from a machine that has it.
func (f *Fleet) handed(ctx context.Context, name string, donors []world.Server) (string, error) {
	text, err := f.Secret(ctx, name)
	for _, donor := range donors {
		if err == nil {
			break
		}
		if client, unreachable := f.Connect(ctx, donor); unreachable == nil {
			if copied, missing := call(ctx, client, "cat "+nodedoc.SecretPath(name), nil, nil); missing == nil {
				return string(copied), nil
			}
		}
	}
	if err != nil {
		return "", fmt.Errorf("the controller's copy of a secret: %w", err)
	}
	return text, nil
}

func secretOf(keys identity.Keys, supply render.Supply) (string, error) {
	authorities := map[render.Authority]pki.Pair{render.KubernetesCA: keys.Kubernetes, render.EtcdCA: keys.Etcd, render.FrontProxyCA: keys.FrontProxy}
	switch supply := supply.(type) {
	case render.Authority:
		return authorities[supply].Cert, nil
	case render.Certificate:
		pair, err := authorities[supply.Authority].Issue(supply.Profile, time.Now(), supply.Lifetime)
		return pair.Cert + pair.Key, err
	case render.Key:
		switch supply {
		case render.KubernetesCAKey:
			return keys.Kubernetes.Key, nil
		case render.ServiceAccountKey:
			return keys.ServiceAccount, nil
		case render.EncryptionKey:
			return render.EncryptionConfig(keys.Epoch, keys.Encryption), nil
		}
	}
	return "", fmt.Errorf("the document asks for %T, which nothing supplies; this is a fault in Atoll, please report it", supply)
}

//go:build linux

package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// importedDir notes, for each archive, the names that it was imported for. A name
// alone does not tell an archive from the one that had the name before.
const importedDir = nodedoc.StateDir + "/imported"

func ctrImages(ctx context.Context, args ...string) (string, error) {
	return output(ctx, append([]string{nodedoc.CtrPath, "--namespace=k8s.io", "images"}, args...)...)
}

func (p *pass) images(ctx context.Context) ([]repair, error) {
	if !p.thorough || len(p.state.Images) == 0 {
		return nil, nil
	}
	if p.attended {
		if err := p.systemd.awaitActive(ctx, nodedoc.ContainerdUnit); err != nil {
			return nil, err
		}
	}
	statuses, err := p.systemd.status(ctx, nodedoc.Unit{Name: nodedoc.ContainerdUnit})
	if err != nil || !statuses[nodedoc.ContainerdUnit].active() || !exists(p.path(nodedoc.CtrPath)) {
		return nil, err
	}
	list, err := ctrImages(ctx, "list", "--quiet")
	if err != nil {
		return nil, err
	}
	held := strings.Fields(list)
	var repairs []repair
	for _, image := range p.state.Images {
		names := strings.Join(image.References, " ")
		complete := readText(p.path(importedDir, image.Blob)) == names &&
			!slices.ContainsFunc(image.References, func(name string) bool { return !slices.Contains(held, name) })
		// An import can take a name from a later archive, so those follow it.
		if (!complete || len(repairs) > 0) && p.hasBlob(image.Blob) {
			repairs = append(repairs, repair{"image " + names + " is missing", func(ctx context.Context) error {
				p.logf("importing %s", names)
				return p.importImage(ctx, image, names)
			}})
		}
	}
	return repairs, nil
}

func (p *pass) importImage(ctx context.Context, image nodedoc.Image, names string) error {
	if _, err := ctrImages(ctx, "import", p.blobPath(image.Blob)); err != nil {
		return err
	}
	// The kubelet must not collect an image that no registry can give back.
	for _, name := range image.References {
		if _, err := ctrImages(ctx, "label", name, "io.cri-containerd.pinned=pinned"); err != nil {
			return err
		}
	}
	return mark(p.path(importedDir, image.Blob), names)
}

// Package gitops reads a spec from a Git repository.
package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-git/go-git/v5/storage/memory"
	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/login"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/spec"
)

const (
	askLimit   = 30 * time.Second
	cloneLimit = 5 * time.Minute
	// largestSpec is enough for the loader to refuse one that is too large.
	largestSpec = 1<<20 + 1
)

// Repository is one branch of one. Login gives its secrets and host key.
type Repository struct {
	spec.Git
	Login *login.Login
}

// Commit is a commit's spec, or the reason why it has none.
type Commit struct {
	ID    string
	Spec  *spec.Cluster
	Fault error
}

// byKey is go-git's own method with the host key's algorithms, without which a server may offer another key than the known one.
type byKey struct {
	*gitssh.PublicKeys
	target remote.Target
}

func (k byKey) ClientConfig() (*ssh.ClientConfig, error) {
	return &ssh.ClientConfig{
		User: k.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(k.Signer)}, HostKeyAlgorithms: k.target.HostKeyAlgorithms, Timeout: askLimit,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error { return k.target.CheckHostKey(key) },
	}, nil
}

func (r Repository) access() (auth transport.AuthMethod, ca []byte, err error) {
	read := func(ref *spec.Secret) (value string) {
		if ref != nil && err == nil {
			value, err = r.Login.Secrets(*ref)
		}
		return value
	}
	key, password, authority := read(r.Key), read(r.Password), read(r.CA)
	user, address := r.SSH()
	switch {
	case err != nil:
		return nil, nil, err
	case address != "":
		method := byKey{target: remote.Target{Address: address}}
		if method.PublicKeys, err = gitssh.NewPublicKeys(user, []byte(key+"\n"), ""); err != nil {
			return nil, nil, errors.New("its key is no private key in OpenSSH or PEM form, or has a passphrase; correct controller.git.key")
		}
		err = r.Login.VerifyBy(&method.target, r.HostKey)
		return method, nil, err
	case password != "":
		auth = &githttp.BasicAuth{Username: cmp.Or(r.User, "git"), Password: password}
	}
	return auth, []byte(authority), nil
}

// Head returns the branch's last commit. It fetches nothing if that is the known one.
func (r Repository) Head(ctx context.Context, known Commit) (Commit, error) {
	head, err := r.head(ctx, known)
	if err != nil {
		return known, fmt.Errorf("read branch %s of %s: %w; check controller.git", r.Branch, r.URL, err)
	}
	return head, nil
}

func (r Repository) head(ctx context.Context, known Commit) (Commit, error) {
	auth, ca, err := r.access()
	if err != nil {
		return known, err
	}
	branch := plumbing.NewBranchReferenceName(r.Branch)
	asking, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	refs, err := git.NewRemote(nil, &config.RemoteConfig{URLs: []string{r.URL}}).ListContext(asking, &git.ListOptions{Auth: auth, CABundle: ca})
	if err != nil || slices.ContainsFunc(refs, func(ref *plumbing.Reference) bool { return ref.Name() == branch && ref.Hash().String() == known.ID }) {
		return known, err
	}
	ctx, cancel = context.WithTimeout(ctx, cloneLimit)
	defer cancel()
	clone, err := git.CloneContext(ctx, memory.NewStorage(), nil, &git.CloneOptions{
		URL: r.URL, Auth: auth, CABundle: ca, ReferenceName: branch, SingleBranch: true, Depth: 1, Tags: git.NoTags,
	})
	if err != nil {
		return known, err
	}
	tip, err := clone.Head()
	if err != nil {
		return known, err
	}
	head := Commit{ID: tip.Hash().String()}
	head.Spec, head.Fault = r.specIn(clone, tip.Hash())
	return head, nil
}

func (r Repository) specIn(clone *git.Repository, id plumbing.Hash) (*spec.Cluster, error) {
	commit, err := clone.CommitObject(id)
	if err != nil {
		return nil, err
	}
	file, err := commit.File(path.Clean(r.Path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; push it, or correct controller.git.path", r.Path, err)
	}
	content, err := file.Reader()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, largestSpec))
	if err != nil {
		return nil, err
	}
	return spec.Parse(r.Path, text)
}

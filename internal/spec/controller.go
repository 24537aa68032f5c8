package spec

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"
)

// Controller configures the part of Atoll that runs inside the cluster.
type Controller struct {
	Enabled     bool     `json:"enabled" default:"true" doc:"Whether the controller runs on the control plane, which then holds the clouds' credentials."`
	RepairAfter Duration `json:"repairAfter" default:"5m" doc:"How long a machine may be unwell before it is rebooted, and then again before it is replaced."`
	ShrinkAfter Duration `json:"shrinkAfter" default:"10m" doc:"How long a machine of an autoscaled pool must be underused before it is removed."`
	Git         *Git     `json:"git,omitempty" doc:"A repository whose spec the controller applies."`
}

// Git is where the controller finds the spec.
type Git struct {
	URL         string   `json:"url" required:"true" example:"ssh://git@git.shop.example/infra.git" doc:"The repository, as an ssh or https URL or as USER@HOST:PATH."`
	Branch      string   `json:"branch" default:"main" doc:"The branch to follow."`
	Path        string   `json:"path" default:"cluster.yaml" doc:"The spec's path in the repository."`
	Every       Duration `json:"every" default:"30s" doc:"How often the repository is asked for new commits."`
	Destructive string   `json:"destructive" default:"hold" enum:"hold,allow" doc:"Whether the deletions and drains that a commit leads to wait for an operator's apply."`
	Key         *Secret  `json:"key,omitempty" example:"{file: deploy.key}" doc:"For SSH, the private key, with no passphrase."`
	HostKey     string   `json:"hostKey,omitempty" example:"SHA256:…" doc:"For SSH, the server's public key or its fingerprint. Left out, known_hosts of whoever applies has it."`
	User        string   `json:"user,omitempty" example:"atoll" doc:"For HTTPS, the user. The default is git."`
	Password    *Secret  `json:"password,omitempty" example:"{env: GIT_TOKEN}" doc:"For HTTPS, the password or token."`
	CA          *Secret  `json:"ca,omitempty" example:"{file: git-ca.pem}" doc:"For HTTPS, a private CA's certificate."`
}

var (
	scpForm      = regexp.MustCompile(`^([\w.-]+)@([\w.-]+):([^/].*|/[^/].*)$`)
	branchSyntax = regexp.MustCompile(`^[\w][-\w./]*$`)
)

// SSH returns the user and the HOST:PORT of a repository that is reached so, or else nothing.
func (g Git) SSH() (user, address string) {
	if parts := scpForm.FindStringSubmatch(g.URL); parts != nil {
		return parts[1], parts[2] + ":22"
	}
	parsed, err := url.Parse(g.URL)
	if err != nil || parsed.Scheme != "ssh" || parsed.Hostname() == "" {
		return "", ""
	}
	if user, address = parsed.User.Username(), parsed.Host; parsed.Port() == "" {
		address += ":22"
	}
	return cmp.Or(user, "git"), address
}

func checkController(r *report, c *Cluster, root *place) {
	at := root.at("controller")
	checkAtLeast(r, at.at("repairAfter"), c.Controller.RepairAfter, 10*time.Second)
	checkAtLeast(r, at.at("shrinkAfter"), c.Controller.ShrinkAfter, 10*time.Second)
	if c.Controller.Git != nil {
		checkGit(r, *c.Controller.Git, at.at("git"))
	}
	if c.Controller.Enabled || !at.at("enabled").usable() {
		return
	}
	needs := []*place{at.at("git"), root.at("services"), root.at("backups", "every")}
	for _, name := range sortedKeys(c.Pools) {
		if c.Pools[name].Max > 0 {
			needs = append(needs, root.at("pools", name, "count"))
		}
	}
	for _, needy := range needs {
		if needy.given {
			r.add(needy.key, needy, &fault{"only the controller acts on this, and it is not enabled", "remove this, or controller.enabled"})
		}
	}
}

func checkAtLeast(r *report, at *place, d Duration, least time.Duration) {
	if at.given && d.Duration < least {
		r.refuse(at, &fault{"this is too short", "use at least " + Duration{least}.String()})
	}
}

// checkGit does not quote the URL, which may hold a password.
func checkGit(r *report, g Git, at *place) {
	_, overSSH := g.SSH()
	parsed, err := url.Parse(g.URL)
	others, form := []string{"key", "hostKey"}, "SSH"
	if overSSH != "" {
		others, form = []string{"user", "password", "ca"}, "HTTPS"
	}
	switch {
	case overSSH == "" && (err != nil || parsed.Scheme != HTTPS || parsed.Host == ""):
		r.refuse(at.at("url"), &fault{"this is neither an SSH nor an HTTPS repository", "write it as ssh://git@HOST/PATH or https://HOST/PATH"})
		others = nil
	case err == nil && parsed.User != nil && (overSSH == "" || parsed.User.String() != parsed.User.Username()):
		r.refuse(at.at("url"), &fault{"the URL holds credentials, and the spec is no secret", "move them to user and password, or to key"})
	case overSSH != "" && g.Key == nil && at.at("url").usable():
		r.add(at.key, at, &fault{"the controller has no SSH key for the repository", "add one, as in `key: {file: deploy.key}`"})
	}
	for _, name := range others {
		if at.at(name).given {
			r.refuse(at.at(name), &fault{"this is only for a repository over " + form, "remove it"})
		}
	}
	for name, secret := range map[string]*Secret{"key": g.Key, "password": g.Password, "ca": g.CA} {
		if secret != nil {
			checkSecret(r, *secret, at.at(name))
		}
	}
	if !branchSyntax.MatchString(g.Branch) || strings.Contains(g.Branch, "..") {
		r.refuse(at.at("branch"), &fault{quote(g.Branch) + " is not the name of a branch", "write it as in main"})
	}
	if clean := path.Clean(g.Path); clean == "." || path.IsAbs(clean) || strings.HasPrefix(clean, "..") {
		r.refuse(at.at("path"), &fault{quote(g.Path) + " is not a file in the repository", "write its path from the repository's root"})
	}
	checkAtLeast(r, at.at("every"), g.Every, time.Second)
}

// Name is the same for all references to one secret.
func (s Secret) Name() string {
	if s.File != "" {
		return "file " + s.File
	}
	return "env " + s.Env
}

// ControllerSecrets lists those that the controller acts with.
func (c *Cluster) ControllerSecrets() (all []Secret) {
	add := func(secrets ...*Secret) {
		for _, s := range secrets {
			if s != nil {
				all = append(all, *s)
			}
		}
	}
	for _, p := range c.Providers {
		if p.Cloudscale != nil {
			add(&p.Cloudscale.Token)
		} else if p.Static != nil {
			add(p.Static.Key, p.Static.Passphrase)
		}
		if via := p.SSH.Via; via != nil {
			add(via.Key, via.Passphrase)
		}
	}
	for _, zone := range c.DNS {
		if zone.RFC2136 != nil {
			add(&zone.RFC2136.Secret)
		}
	}
	for _, target := range c.Backups.Targets {
		if target.S3 != nil {
			add(&target.S3.AccessKey, &target.S3.SecretKey)
		}
	}
	if git := c.Controller.Git; git != nil {
		add(git.Key, git.Password, git.CA)
	}
	return all
}
